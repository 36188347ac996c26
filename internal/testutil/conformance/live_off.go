//go:build !differential

package conformance

// compareWithRedis says whether Random compares with Redis.
const compareWithRedis = false
