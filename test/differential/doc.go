// Package differential holds a generator of random commands for each command
// family. docs/testing.md says how to run them and how to add one.
package differential
