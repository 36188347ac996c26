package counter

import (
	"context"
	"database/sql"
	"fmt"
)

// SQL returns a Store that runs two statements in a transaction. The first takes a
// batch's ID, and must affect no row if it has had that ID before. The second takes
// an amount and an object, and runs for each of them:
//
//	INSERT INTO flushed (id) VALUES (?) ON CONFLICT DO NOTHING  -- MySQL: INSERT IGNORE
//	UPDATE posts SET views = views + ? WHERE id = ?
//
// An ID has at most 64 ASCII characters. Keep it for longer than a flusher could be
// paused or all flushers be down.
func SQL(db *sql.DB, record, add string) Store {
	if db == nil {
		return nil // which NewWriteBehind refuses
	}
	return func(ctx context.Context, id string, deltas []Delta) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails only after a commit, or along with an error that is returned
		recorded, err := tx.ExecContext(ctx, record, id)
		if err != nil {
			return fmt.Errorf("recording its ID: %w", err)
		}
		if rows, err := recorded.RowsAffected(); rows == 0 || err != nil {
			return err
		}
		statement, err := tx.PrepareContext(ctx, add) // closed with the transaction
		if err != nil {
			return err
		}
		for _, d := range deltas {
			if _, err := statement.ExecContext(ctx, d.N, d.Object); err != nil {
				return fmt.Errorf("adding to %q: %w", d.Object, err)
			}
		}
		return tx.Commit()
	}
}
