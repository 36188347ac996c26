// Package harness runs server processes for tests, behind proxies that can partition them and
// intercept their traffic.
package harness
