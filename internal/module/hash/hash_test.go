package hash

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/value"
	"github.com/redstart-db/redstart/internal/value/members"
	"github.com/redstart-db/redstart/internal/value/members/memberstest"
)

// modelTest applies the same changes to a hash and its model.
type modelTest struct {
	*testing.T
	*rand.Rand
	cell                 value.Cell
	model                memberstest.Model
	now                  int64
	size, maxValueLength int
}

func (r *modelTest) change(grow bool) {
	field := strings.Repeat("f", r.IntN(2)) + strconv.Itoa(r.IntN(r.size))
	old, existed := r.model[field]
	if item, found := Get(r.cell, []byte(field)); found != existed || string(item.Value) != old.Value || item.ExpiresAt != old.ExpiresAt {
		r.Fatalf("Get(%q) returned %+v, expected %+v", field, item, old)
	}
	expiresAt := []int64{0, 0, r.now + r.Int64N(int64(r.size)*50), members.MaxExpiresAt}[r.IntN(4)]
	switch op := r.IntN(10); {
	case op == 0 || grow && op < 6:
		entry := memberstest.Entry{Value: strings.Repeat(field[:1], r.IntN(r.maxValueLength)), ExpiresAt: expiresAt}
		if r.oneIn(3) {
			entry.ExpiresAt, expiresAt = old.ExpiresAt, KeepTTL
		}
		r.model[field] = entry
		if Set(r.cell, []byte(field), []byte(entry.Value), expiresAt) == existed {
			r.Fatalf("Set(%q) returned %v", field, existed)
		}
	case op == 6 && existed:
		r.model[field] = memberstest.Entry{Value: old.Value, ExpiresAt: expiresAt}
		SetExpiresAt(r.cell, []byte(field), expiresAt)
	case op == 7 && r.oneIn(r.size/20+1):
		r.now += r.Int64N(int64(r.size) * 5)
		r.deleteExpired()
	default:
		delete(r.model, field)
		if Delete(r.cell, []byte(field)) != existed {
			r.Fatalf("Delete(%q) returned %v", field, !existed)
		}
	}
}

func (r *modelTest) oneIn(n int) bool { return r.IntN(n) == 0 }

func (r *modelTest) deleteExpired() {
	for r.cell.SubkeyExpiry() != 0 && r.cell.SubkeyExpiry() < r.now {
		r.cell.SetSubkeyExpiry(DeleteExpired(r.cell, r.now, func(field []byte) {
			if expiresAt := r.model[string(field)].ExpiresAt; expiresAt == 0 || expiresAt >= r.now {
				r.Fatalf("%q, which expires at %d, was deleted at %d", field, expiresAt, r.now)
			}
			delete(r.model, string(field))
		}))
	}
	for field, entry := range r.model {
		if nextExpiry := r.cell.SubkeyExpiry(); entry.ExpiresAt != 0 && (nextExpiry == 0 || entry.ExpiresAt < nextExpiry) {
			r.Fatalf("%q expires at %d, but SubkeyExpiry is %d", field, entry.ExpiresAt, nextExpiry)
		}
	}
}

func TestHashBehavesLikeAMap(t *testing.T) {
	encodings := map[string]bool{}
	for seed := range uint64(48) {
		settings := config.Default()
		settings.HashMaxListpackValue = []int{64, 1000}[seed/12%2]
		r := &modelTest{
			T: t, Rand: rand.New(rand.NewPCG(seed, 0)), cell: memberstest.NewCell(t, settings), model: memberstest.Model{},
			now: 1 << 40, size: []int{1, 20, 200, 1500}[seed%4], maxValueLength: []int{4, 66, 300}[seed%3],
		}
		r.model.Exercise(t, r.cell, 100+r.size*8, func() members.View { return Of(r.cell) }, func(grow bool) {
			r.change(grow)
			if len(r.model) > 0 {
				encodings[Encoding(r.cell)] = true
			}
		})
	}
	if len(encodings) != 3 {
		t.Errorf("covered only the encodings %v", encodings)
	}
}

func concatFields(c value.Cell) (fields string) {
	for item := range Of(c).All {
		fields += string(item.Member)
	}
	return fields
}

func TestSmallHashKeepsItsOrderThroughLoad(t *testing.T) {
	c := memberstest.NewCell(t, config.Default())
	for _, field := range "zaybxa" {
		Set(c, []byte{byte(field)}, nil, 0)
	}
	if concatFields(c) != "zaybx" {
		t.Errorf("without TTLs the order is %s", concatFields(c))
	}
	SetExpiresAt(c, []byte("y"), 7)
	SetExpiresAt(c, []byte("x"), 7)
	SetExpiresAt(c, []byte("b"), 9)
	loaded := memberstest.NewCell(t, config.Default())
	for item := range Of(c).All {
		if !Load(loaded, item) || Load(loaded, item) {
			t.Errorf("%q was not loaded exactly once", item.Member)
		}
	}
	if concatFields(c) != "xybza" || concatFields(loaded) != "xybza" || loaded.SubkeyExpiry() != 7 {
		t.Errorf("the order is %s, and after Load %s with SubkeyExpiry %d", concatFields(c), concatFields(loaded), loaded.SubkeyExpiry())
	}
}

func TestLargeHashExpiresIncrementally(t *testing.T) {
	c := memberstest.NewCell(t, config.Default())
	for i := range 10000 {
		Set(c, []byte(strconv.Itoa(i)), nil, 5)
	}
	for c.SubkeyExpiry() != 0 {
		deletedCount := 0
		c.SetSubkeyExpiry(DeleteExpired(c, 6, func([]byte) { deletedCount++ }))
		if deletedCount > 600 {
			t.Fatalf("one step took %d fields", deletedCount)
		}
	}
	if c.Object() != nil {
		t.Errorf("%d fields are left", c.Object().Len())
	}
}
