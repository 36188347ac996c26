package geo

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/zset"
	"github.com/redstart-db/redstart/internal/network/resp"
)

func addGeoCommands(m *engine.Module) {
	m.AddCommands("geo", []engine.Command{
		{Name: "geoadd", Arity: -5, Flags: command.GrowSlow, Keys: command.KeyUpdated, Member: 4, Run: geoadd,
			Since: "3.2.0", Summary: "Stores the positions of members in a sorted set."},
		{Name: "geopos", Arity: -2, Flags: command.ReadSlow, Keys: command.KeyRead, Member: 2, Run: geopos,
			Since: "3.2.0", Summary: "Returns the longitudes and latitudes of members."},
		{Name: "geohash", Arity: -2, Flags: command.ReadSlow, Keys: command.KeyRead, Member: 2, Run: geohash,
			Since: "3.2.0", Summary: "Returns the positions of members as geohashes."},
		{Name: "geodist", Arity: -4, Flags: command.ReadSlow | command.Brief, Keys: command.KeyRead, Member: 2, Run: geodist,
			Since: "3.2.0", Summary: "Returns the distance between two members."},
	})
}

// parsePoint reads the longitude at argument i and the latitude after it.
func parsePoint(c *engine.Call, i int) (p Point, err error) {
	if p.Longitude, err = c.Float(i); err != nil {
		return p, err
	}
	if p.Latitude, err = c.Float(i + 1); err != nil || p.Valid() {
		return p, err
	}
	pair := strings.NewReplacer("+Inf", "inf", "Inf", "inf").Replace(fmt.Sprintf("%f,%f", p.Longitude, p.Latitude))
	return p, command.Error("ERR invalid longitude,latitude pair " + pair)
}

// parseGeoUnit returns the metres in the unit that argument i names.
func parseGeoUnit(c *engine.Call, i int) (float64, error) {
	switch {
	case c.Is(i, "m"):
		return 1, nil
	case c.Is(i, "km"):
		return 1000, nil
	case c.Is(i, "ft"):
		return 0.3048, nil
	case c.Is(i, "mi"):
		return 1609.34, nil
	}
	return 0, command.Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

func geoadd(c *engine.Call) error {
	var o zset.AddOptions
	first := o.Parse(c, false)
	if argCount := len(c.Args) - first; argCount == 0 || argCount%3 != 0 || o.OnlyNew && o.OnlyExisting {
		return command.ErrSyntax
	}
	var scratch [16]float64
	scores := scratch[:0]
	for i := first; i < len(c.Args); i += 3 {
		p, err := parsePoint(c, i)
		if err != nil {
			return err
		}
		scores = append(scores, p.Score())
	}
	return o.Store(c, scores, 3)
}

func writePoint(w *resp.Writer, p Point) {
	w.Array(2)
	w.Float(p.Longitude)
	w.Float(p.Latitude)
}

// writeDistance writes four decimals. As in Redis, it is the scaled value that
// is rounded, and not the exact one.
func writeDistance(w *resp.Writer, distance float64) {
	const scale = 10000
	var scratch [24]byte
	n := int64(math.RoundToEven(distance * scale))
	text := strconv.AppendInt(scratch[:0], n/scale, 10)
	point := len(text)
	text = strconv.AppendInt(text, scale+n%scale, 10)
	text[point] = '.'
	w.Bulk(text)
}

// replyPositions writes an array with the position of each member named.
func replyPositions(c *engine.Call, write func(*resp.Writer, Point), missing func(*resp.Writer)) error {
	v, err := zset.Read(c, 1)
	if err != nil {
		return err
	}
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		if score, ok := v.Score(member); ok {
			write(c.Reply, FromScore(score))
		} else {
			missing(c.Reply)
		}
	}
	return nil
}

func geopos(c *engine.Call) error { return replyPositions(c, writePoint, (*resp.Writer).NullArray) }

func geohash(c *engine.Call) error {
	return replyPositions(c, func(w *resp.Writer, p Point) {
		text := p.Geohash()
		w.Bulk(text[:])
	}, (*resp.Writer).Null)
}

func geodist(c *engine.Call) (err error) {
	unit := 1.0
	if len(c.Args) > 5 {
		return command.ErrSyntax
	} else if len(c.Args) == 5 {
		if unit, err = parseGeoUnit(c, 4); err != nil {
			return err
		}
	}
	v, err := zset.Read(c, 1)
	if err != nil {
		return err
	}
	from, hasFrom := v.Score(c.Args[2])
	if to, hasTo := v.Score(c.Args[3]); hasFrom && hasTo {
		writeDistance(c.Reply, Distance(FromScore(from), FromScore(to))/unit)
	} else {
		c.Reply.Null()
	}
	return nil
}
