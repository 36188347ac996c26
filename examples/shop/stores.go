package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/redstart-db/redstart"
	"github.com/redstart-db/redstart/kit"
)

// stores are where the shop keeps things. Processes that share both are one shop.
type stores struct {
	db     *sql.DB
	client *kit.Client
}

// withStores opens the stores for as long as use runs.
func withStores(ctx context.Context, c config, use func(stores) error) (err error) {
	if c.data == "" && (c.mysql == "" || c.server == "") {
		if c.mysql != "" || c.server != "" {
			return errors.New("one store would outlive the other: give both -mysql and -server, or add -data")
		}
		if c.data, err = os.MkdirTemp("", "shop-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(c.data)) }()
	}

	var s stores
	if s.db, err = openDatabase(ctx, c); err != nil {
		return fmt.Errorf("opening the database: %w", err)
	}
	defer func() { err = errors.Join(err, s.db.Close()) }()

	options := kit.Options{Prefix: "shop:"}
	if c.server != "" {
		s.client, err = kit.Open(ctx, c.server, options)
	} else {
		var server *redstart.Server
		if server, err = redstart.Open(redstart.Options{Dir: filepath.Join(c.data, "redstart")}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		s.client, err = kit.Embed(ctx, server, options)
	}
	if err != nil {
		return fmt.Errorf("connecting to the server: %w", err)
	}
	defer s.client.Close()
	return use(s)
}
