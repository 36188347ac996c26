package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/redstart-db/redstart/kit/cache"
)

// A shop is cached as the same JSON that the API sends, so that nginx can answer
// with what it finds on the server.
type shop struct {
	ID        int64   `json:"id"`
	Name      string  `json:"name"`
	About     string  `json:"about"`
	Longitude float64 `json:"longitude"`
	Latitude  float64 `json:"latitude"`
	Reviews   int64   `json:"reviews"`
	Stars     int64   `json:"stars"` // the sum over its reviews
}

func (s *shop) fields() []any {
	return []any{&s.ID, &s.Name, &s.About, &s.Longitude, &s.Latitude, &s.Reviews, &s.Stars}
}

// loadShops is the cache's loader. The cache remembers those left out as not found.
func (a *app) loadShops(ctx context.Context, ids []int64) (map[int64]shop, error) {
	placeholders, args := buildInClause(ids)
	rows, err := selectAll[shop](ctx, a.db,
		"SELECT id, name, about, longitude, latitude, reviews, stars FROM shops WHERE id IN "+placeholders, args...)
	shops := make(map[int64]shop, len(rows))
	for _, s := range rows {
		shops[s.ID] = s
	}
	return shops, err
}

func (a *app) findShop(r *http.Request) (shop, error) {
	s, err := a.shops.Get(r.Context(), pathID(r))
	if errors.Is(err, cache.ErrNotFound) {
		return s, notFound("shop")
	}
	return s, err
}

func (a *app) getShop(_ http.ResponseWriter, r *http.Request) (any, error) { return a.findShop(r) }
