package geo

import (
	"math"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/zset"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
)

func addSearchCommands(m *engine.Module) {
	around, aroundMember := searchSyntax{source: 1, options: 6}, searchSyntax{source: 1, options: 5}
	m.AddCommands("geo", []engine.Command{
		{Name: "geosearch", Arity: -7, Flags: command.ReadSlow, Keys: command.KeyRead, Run: searchSyntax{source: 1, options: 2, hasKeywords: true}.run,
			Since: "6.2.0", Summary: "Finds the members in a circle or a box."},
		{Name: "geosearchstore", Arity: -8, Flags: command.GrowSlow, Keys: command.KeysTargetAndSource,
			Run:   searchSyntax{source: 2, options: 3, hasKeywords: true}.run,
			Since: "6.2.0", Summary: "Stores the members in a circle or a box under a key."},
		{Name: "georadius", Arity: -6, Flags: command.GrowSlow, Keys: around.keys(), FindKeys: around.findKeys, Run: around.run,
			Since: "3.2.0", Summary: "Finds or stores the members near a position."},
		{Name: "georadius_ro", Arity: -6, Flags: command.ReadSlow, Keys: command.KeyRead, Run: around.run,
			Since: "3.2.10", Summary: "Finds the members near a position."},
		{Name: "georadiusbymember", Arity: -5, Flags: command.GrowSlow, Run: aroundMember.run,
			Keys: aroundMember.keys(), FindKeys: aroundMember.findKeys,
			Since: "3.2.0", Summary: "Finds or stores the members near another."},
		{Name: "georadiusbymember_ro", Arity: -5, Flags: command.ReadSlow, Keys: command.KeyRead, Run: aroundMember.run,
			Since: "3.2.10", Summary: "Finds the members near another."},
	})
}

// searchSyntax is the argument indexes of a search command.
type searchSyntax struct {
	source, options int
	// hasKeywords is set if options give the centre and the shape. Otherwise a
	// position or a member, a radius and a unit come before the options.
	hasKeywords bool
}

func (f searchSyntax) keys() []command.KeySpec {
	return append(command.KeyAt(1, command.RO|command.Access),
		command.KeySpec{Flags: command.OW | command.Update, Keyword: "STORE", Index: f.options, Step: 1},
		command.KeySpec{Flags: command.OW | command.Update, Keyword: "STOREDIST", Index: f.options, Step: 1})
}

// findKeys finds every target. The specs find only the first of each option,
// and it is the last that is written.
func (f searchSyntax) findKeys(args [][]byte, found []command.KeyArg) []command.KeyArg {
	found = append(found, command.KeyArg{Index: 1, Flags: command.RO | command.Access})
	for i := f.options; i+1 < len(args); i++ {
		if resp.Is(args[i], "store") || resp.Is(args[i], "storedist") {
			i++
			found = append(found, command.KeyArg{Index: i, Flags: command.OW | command.Update})
		}
	}
	return found
}

// geoSearch is one search.
type geoSearch struct {
	searchSyntax
	set zset.View

	centre                Point
	fromMember, fromPoint bool
	circle, box           bool
	width, height, unit   float64 // a circle's radius is its width

	sorted, descending, takeAny        bool
	count                              int64 // zero for all
	withDistance, withHash, withCoords bool
	target                             int // the index of the key to store in, or zero
	storeDistance                      bool
}

func (f searchSyntax) run(c *engine.Call) (err error) {
	s := geoSearch{searchSyntax: f, target: f.source - 1}
	if s.set, err = zset.Read(c, f.source); err != nil {
		return err
	}
	if err := s.parse(c); err != nil {
		return err
	}
	var scratch [32]Match
	matches := s.find(scratch[:0])
	if s.target != 0 {
		s.store(c, matches)
	} else {
		s.reply(c.Reply, matches)
	}
	return nil
}

func (s *geoSearch) parse(c *engine.Call) (err error) {
	const afterPoint = 6
	switch {
	case s.hasKeywords:
	case s.options == afterPoint:
		if s.centre, err = parsePoint(c, 2); err == nil {
			err = s.parseRadius(c, 4)
		}
	case s.set.Len() > 0:
		if err = s.parseMember(c, 2); err == nil {
			err = s.parseRadius(c, 3)
		}
	}
	for i := s.options; err == nil && i < len(c.Args); i++ {
		var argCount int
		argCount, err = s.parseOption(c, i)
		i += argCount
	}
	switch extras := s.withDistance || s.withHash || s.withCoords; {
	case err != nil:
		return err
	case s.target != 0 && extras && s.hasKeywords:
		return command.Error("ERR GEOSEARCHSTORE is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
	case s.target != 0 && extras:
		return command.Error("ERR STORE option in GEORADIUS is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
	case s.hasKeywords && !s.fromMember && !s.fromPoint:
		return command.Errorf("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for %s", c.Args[0])
	case s.hasKeywords && !s.circle && !s.box:
		return command.Errorf("ERR exactly one of BYRADIUS and BYBOX can be specified for %s", c.Args[0])
	case s.takeAny && s.count == 0:
		return command.Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

// parseOption reads the option at i, and returns how many arguments it has.
func (s *geoSearch) parseOption(c *engine.Call, i int) (argCount int, err error) {
	switch remaining, writes := len(c.Args)-1-i, c.Command.Flags&command.Write != 0; {
	case c.Is(i, "withdist"):
		s.withDistance = true
	case c.Is(i, "withhash"):
		s.withHash = true
	case c.Is(i, "withcoord"):
		s.withCoords = true
	case c.Is(i, "any"):
		s.takeAny = true
	case c.Is(i, "asc"), c.Is(i, "desc"):
		s.sorted, s.descending = true, c.Is(i, "desc")
	case remaining >= 1 && c.Is(i, "count"):
		if s.count, err = c.Int(i + 1); err == nil && s.count <= 0 {
			err = command.Error("ERR COUNT must be > 0")
		}
		return 1, err
	case writes && s.hasKeywords && c.Is(i, "storedist"):
		s.storeDistance = true
	case s.hasKeywords:
		return s.parseAreaOption(c, i, remaining)
	case writes && remaining >= 1 && (c.Is(i, "store") || c.Is(i, "storedist")):
		s.target, s.storeDistance = i+1, c.Is(i, "storedist")
		return 1, nil
	default:
		return 0, command.ErrSyntax
	}
	return 0, nil
}

func (s *geoSearch) parseAreaOption(c *engine.Call, i, remaining int) (argCount int, err error) {
	switch {
	case remaining >= 1 && !s.fromPoint && c.Is(i, "frommember"):
		s.fromMember = true
		return 1, s.parseMember(c, i+1)
	case remaining >= 2 && !s.fromMember && c.Is(i, "fromlonlat"):
		s.fromPoint = true
		s.centre, err = parsePoint(c, i+1)
		return 2, err
	case remaining >= 2 && !s.box && c.Is(i, "byradius"):
		return 2, s.parseRadius(c, i+1)
	case remaining >= 3 && !s.circle && c.Is(i, "bybox"):
		return 3, s.parseBox(c, i+1)
	}
	return 0, command.ErrSyntax
}

func (s *geoSearch) parseMember(c *engine.Call, i int) error {
	score, ok := s.set.Score(c.Args[i])
	if !ok && s.set.Len() > 0 {
		return command.Error("ERR could not decode requested zset member")
	}
	s.centre = FromScore(score)
	return nil
}

func (s *geoSearch) parseRadius(c *engine.Call, i int) (err error) {
	s.width, s.circle = resp.ParseFloat(c.Args[i])
	if !s.circle {
		return command.Error("ERR need numeric radius")
	}
	if s.width < 0 {
		return command.Error("ERR radius cannot be negative")
	}
	s.unit, err = parseGeoUnit(c, i+1)
	return err
}

func (s *geoSearch) parseBox(c *engine.Call, i int) (err error) {
	s.width, s.box = resp.ParseFloat(c.Args[i])
	if !s.box {
		return command.Error("ERR need numeric width")
	}
	s.height, s.box = resp.ParseFloat(c.Args[i+1])
	if !s.box {
		return command.Error("ERR need numeric height")
	}
	if s.width < 0 || s.height < 0 {
		return command.Error("ERR height or width cannot be negative")
	}
	s.unit, err = parseGeoUnit(c, i+2)
	return err
}

// find appends the members that the search selects, in the order of its reply.
func (s *geoSearch) find(matches []Match) []Match {
	area := Circle(s.centre, s.width, s.unit)
	if s.box {
		area = Box(s.centre, s.width, s.height, s.unit)
	}
	count := math.MaxInt
	if s.count > 0 {
		count = int(s.count)
	}
	needsMore := func() bool { return !s.takeAny || len(matches) < count }
	area.Cover(func(low, high float64) bool {
		span := s.set.ByScore(zset.ScoreBound{Score: low}, zset.ScoreBound{Score: high, Exclusive: true})
		s.set.Walk(span, false, func(item value.Item) bool {
			if metres, ok := area.Contains(FromScore(item.Score)); ok {
				matches = append(matches, Match{Member: item.Member, Score: item.Score, Distance: metres})
			}
			return needsMore()
		})
		return needsMore()
	})
	if s.sorted || s.count > 0 && !s.takeAny {
		Sort(matches, count, s.descending)
	}
	return matches[:min(count, len(matches))]
}

func (s *geoSearch) reply(w *resp.Writer, matches []Match) {
	fields := 1
	for _, with := range [...]bool{s.withDistance, s.withHash, s.withCoords} {
		if with {
			fields++
		}
	}
	w.Array(len(matches))
	for _, m := range matches {
		if fields > 1 {
			w.Array(fields)
		}
		w.Bulk(m.Member)
		if s.withDistance {
			writeDistance(w, m.Distance/s.unit)
		}
		if s.withHash {
			w.Int64(int64(m.Score))
		}
		if s.withCoords {
			writePoint(w, FromScore(m.Score))
		}
	}
}

// store is journaled verbatim, since package geo gives the same bits everywhere.
func (s *geoSearch) store(c *engine.Call, matches []Match) {
	a := members.NewAlgebra()
	defer a.Release()
	found := a.List(len(matches))
	for _, m := range matches {
		if s.storeDistance {
			m.Score = m.Distance / s.unit
		}
		found.Append(m.Member, m.Score)
	}
	found.Sort()
	result := c.Heap().Detached()
	zset.Store(result, found)
	if s.hasKeywords {
		zset.StoreResult(c, s.target, result, "geosearchstore")
	} else {
		zset.StoreResult(c, s.target, result, "georadiusstore")
	}
}
