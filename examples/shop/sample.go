package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/redstart-db/redstart/kit/lock"
)

// The sample town lies around 0° N 0° E, in the sea.
var sampleShops = []shop{
	{ID: 1, Name: "Sample Bakery", About: "Bread, buns and a queue on Saturdays.", Longitude: 0.001, Latitude: 0.001},
	{ID: 2, Name: "Sample Noodle Bar", About: "Six stools and one very large pot.", Longitude: -0.003, Latitude: 0.002},
	{ID: 3, Name: "Sample Bookshop", About: "New downstairs, second-hand upstairs.", Longitude: 0.006, Latitude: -0.002},
	{ID: 4, Name: "Sample Tea House", About: "Forty teas, and a garden in summer.", Longitude: 0.011, Latitude: 0.008},
	{ID: 5, Name: "Sample Cycle Repair", About: "Punctures mended while you wait.", Longitude: -0.012, Latitude: -0.009},
	{ID: 6, Name: "Sample Fishmonger", About: "Whatever the boats brought in.", Longitude: 0.021, Latitude: -0.014},
}

var sampleUsers = []string{"sample_1", "sample_2", "sample_3"}

var sampleReviews = []string{
	"This is a sample review. Sign up to like it, comment on it or write your own.",
	"Another sample review. Follow its author, and their reviews appear in your feed.",
	"One more sample review. A review earns three points in the ranking, and a check-in one.",
}

// addSamples fills a database that has no shops. Of processes that start together,
// the lock lets one do so while the others wait.
func (a *app) addSamples(ctx context.Context) error {
	locker, err := lock.New(a.client, lock.Options{})
	if err != nil {
		return err
	}
	return locker.Do(ctx, "samples", func(ctx context.Context, _ int64) error {
		if found, err := a.exists(ctx, "SELECT 1 FROM shops"); found || err != nil {
			return err
		}
		if err := transact(ctx, a.db, func(tx *sql.Tx) error { return insertSamples(ctx, tx) }); err != nil {
			return err
		}
		for i, s := range sampleShops {
			for j, author := range sampleUsers[:len(sampleUsers)-i%3] {
				if _, err := a.publish(ctx, post{Shop: s.ID, Author: author, Stars: 5 - (i+j*j)%3, Body: sampleReviews[j]}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func insertSamples(ctx context.Context, tx *sql.Tx) (err error) {
	insert := func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
	}
	for _, name := range sampleUsers {
		insert("INSERT INTO users VALUES (?, '')", name) // no password has that hash
	}
	for _, s := range sampleShops {
		insert("INSERT INTO shops VALUES (?, ?, ?, ?, ?, 0, 0)", s.ID, s.Name, s.About, s.Longitude, s.Latitude)
	}
	opens, ends := time.Now().Add(-time.Hour).Unix(), time.Now().AddDate(0, 0, 7).Unix()
	for i, stock := range []int{100, 5} {
		insert("INSERT INTO coupons VALUES (?, ?, ?, ?, ?, ?)", i+1, "50% off: "+sampleShops[i].Name, opens, ends, stock, stock)
	}
	return err
}
