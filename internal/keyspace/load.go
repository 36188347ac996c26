package keyspace

// Reserve prepares a new database for loading about count keys. In cluster
// mode it cannot know which tables they will be in.
func (db *DB) Reserve(count int) {
	if !db.ks.clustered {
		db.single.Reserve(count)
	}
}
