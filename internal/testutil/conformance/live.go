//go:build differential

package conformance

// live says whether Random compares with Redis.
const live = true
