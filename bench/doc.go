// Bench measures Redstart beside Redis and Valkey on one core and prints Markdown tables.
// docs/performance.md describes the method; -h lists the flags and -list the rows.
//
// Each rows_*.go file registers one group of rows. To add a group, add a file.
package main
