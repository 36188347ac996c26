// Package limits checks a real server against docs/limits.md. It sends input past each limit,
// and worst-case input below them, while it caps the server's memory and CPU time.
package limits
