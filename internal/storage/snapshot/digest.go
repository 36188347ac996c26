package snapshot

import (
	"github.com/zeebo/xxh3"

	"github.com/redstart-db/redstart/internal/keyspace"
	"github.com/redstart-db/redstart/internal/value"
)

// Digest returns a hash of the data that has not expired by now. It leaves out
// what two faithful copies may differ in: encodings, the order of unordered
// things, a stream's groups, and the bytes of a HyperLogLog.
func Digest(ks *keyspace.Keyspace, now int64) (sum uint64) {
	for db := range ks.Databases() {
		visit := func(k *keyspace.Key) {
			if digest := k.Type().Digest(k, now); digest != 0 && !value.IsExpired(k.ExpiresAt(), now) {
				sum += xxh3.HashSeed(k.Name, value.MixDigest(value.MixDigest(digest, uint64(k.ExpiresAt())), uint64(db)<<8|uint64(k.Kind())))
			}
		}
		for cursor := ks.DB(db).Scan(0, 1024, visit); cursor != 0; {
			cursor = ks.DB(db).Scan(cursor, 1024, visit)
		}
	}
	return sum
}
