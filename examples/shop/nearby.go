package main

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/redstart-db/redstart/kit"
)

// The kit has no part for this, which is a few plain commands on a GEO key.
func (a *app) mapKey() string { return a.client.Key("map", "shops") }

// onMap reports whether a GEO key can hold a position: it leaves out the poles.
func onMap(longitude, latitude float64) bool {
	return math.Abs(longitude) <= 180 && math.Abs(latitude) <= 85
}

type position struct {
	ID                  int64
	Longitude, Latitude float64
}

func (p *position) fields() []any { return []any{&p.ID, &p.Longitude, &p.Latitude} }

// buildGeoAdd returns the command that moves a shop to its position, or off the map.
func (a *app) buildGeoAdd(p position) rueidis.Completed {
	if !onMap(p.Longitude, p.Latitude) {
		return a.buildGeoRemove(kit.Int(p.ID))
	}
	return a.client.B().Geoadd().Key(a.mapKey()).LongitudeLatitudeMember().
		LongitudeLatitudeMember(p.Longitude, p.Latitude, kit.Int(p.ID)).Build()
}

func (a *app) buildGeoRemove(id string) rueidis.Completed {
	return a.client.B().Zrem().Key(a.mapKey()).Member(id).Build()
}

// rebuildMap makes the map equal to the database, and keeps it usable meanwhile.
func (a *app) rebuildMap(ctx context.Context) error {
	indexed, err := a.client.Retry(ctx, a.client.B().Zrange().Key(a.mapKey()).Min("0").Max("-1").Build()).AsStrSlice()
	if err != nil {
		return err
	}
	positions, err := selectAll[position](ctx, a.db, "SELECT id, longitude, latitude FROM shops")
	if err != nil {
		return err
	}
	var updates rueidis.Commands
	open := map[string]bool{}
	for _, p := range positions {
		updates, open[kit.Int(p.ID)] = append(updates, a.buildGeoAdd(p)), true
	}
	for _, id := range indexed {
		if !open[id] {
			updates = append(updates, a.buildGeoRemove(id))
		}
	}
	return a.sendAll(ctx, updates)
}

// sendAll pipelines idempotent commands.
func (a *app) sendAll(ctx context.Context, commands rueidis.Commands) error {
	for batch := range slices.Chunk(commands, 500) {
		for _, reply := range a.client.RetryAll(ctx, batch...) {
			if err := reply.Error(); err != nil {
				return err
			}
		}
	}
	return nil
}

type nearbyShop struct {
	shop
	Metres int `json:"metres"`
}

// getNearby lists the closest shops within 5 km.
func (a *app) getNearby(_ http.ResponseWriter, r *http.Request) (any, error) {
	longitude, err1 := strconv.ParseFloat(r.URL.Query().Get("longitude"), 64)
	latitude, err2 := strconv.ParseFloat(r.URL.Query().Get("latitude"), 64)
	if err1 != nil || err2 != nil || !onMap(longitude, latitude) {
		return nil, newAPIError(http.StatusBadRequest, "Give a longitude within ±180 and a latitude within ±85.")
	}
	locations, err := a.client.Retry(r.Context(), a.client.B().Geosearch().Key(a.mapKey()).
		Fromlonlat(longitude, latitude).Byradius(5000).M().Asc().Count(pageSize).Withdist().Build()).AsGeosearch()
	if err != nil {
		return nil, err
	}
	ids := make([]int64, len(locations))
	for i, place := range locations {
		ids[i], _ = strconv.ParseInt(place.Name, 10, 64)
	}
	shops, err := a.shops.GetMany(r.Context(), ids)
	nearby := []nearbyShop{}
	for i, place := range locations {
		if s, ok := shops[ids[i]]; ok {
			nearby = append(nearby, nearbyShop{s, int(math.Round(place.Dist))})
		}
	}
	return nearby, err
}
