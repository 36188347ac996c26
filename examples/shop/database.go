package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite"
)

//go:embed schema.sql
var schema string

// openDatabase connects, and creates the tables that are missing.
func openDatabase(ctx context.Context, c config) (*sql.DB, error) {
	driver, source, tableOptions, connections := "mysql", c.mysql, " CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", 16
	if c.mysql == "" {
		if err := os.MkdirAll(c.data, 0o700); err != nil {
			return nil, err
		}
		// SQLite has one writer at a time. With one connection, the others queue for it.
		driver, tableOptions, connections = "sqlite", "", 1
		source = "file:" + url.PathEscape(filepath.Join(c.data, "shop.db")) + "?_pragma=journal_mode(WAL)"
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	for table := range strings.SplitSeq(strings.TrimRight(schema, ";\r\n"), ";") {
		if _, err := db.ExecContext(ctx, table+tableOptions); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

// transact commits what change does, unless it fails.
func transact(ctx context.Context, db *sql.DB, change func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// rowsChanged reports whether a statement changed any row.
func rowsChanged(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// A record lists its fields, in the order of its query's columns.
type record[T any] interface {
	*T
	fields() []any
}

// selectAll returns a query's rows.
func selectAll[T any, R record[T]](ctx context.Context, db *sql.DB, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	all := []T{}
	for rows.Next() {
		var one T
		if err := rows.Scan(R(&one).fields()...); err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}

// exists reports whether a query finds a row.
func (a *app) exists(ctx context.Context, query string, args ...any) (found bool, err error) {
	err = a.db.QueryRowContext(ctx, "SELECT EXISTS ("+query+")", args...).Scan(&found)
	return found, err
}

// buildInClause returns "(?,?,?)" for a list that is not empty, and its arguments.
func buildInClause[T any](values []T) (placeholders string, args []any) {
	for _, value := range values {
		args = append(args, value)
	}
	return "(?" + strings.Repeat(",?", len(values)-1) + ")", args
}
