// Package durability tests whole servers on real files: killed in the middle of
// their work, opening the data directories of earlier releases, and, with the build tag
// differential, exchanging data with Redis and Valkey.
package durability
