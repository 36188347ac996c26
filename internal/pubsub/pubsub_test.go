package pubsub

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestHubAgreesWithItsMembers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	names := []string{"a*", "*b", "ab", "c"}
	var hub Hub[int]
	var members [5]Member[int]
	var model [5][spaces][]string
	for range 5000 {
		subscriber, space, name := random.IntN(5), Space(random.IntN(3)), names[random.IntN(4)]
		has := &model[subscriber][space]
		switch op := random.IntN(20); {
		case op == 0:
			hub.UnsubscribeAll(&members[subscriber])
			model[subscriber] = [spaces][]string{}
		case op < 10:
			hub.Unsubscribe(&members[subscriber], space, name)
			*has = slices.DeleteFunc(*has, func(s string) bool { return s == name })
		default:
			hub.Subscribe(subscriber, &members[subscriber], space, name)
			if !slices.Contains(*has, name) {
				*has = append(*has, name)
			}
		}
		var subscribers, matched, gotMatched []int
		for i := range model {
			if slices.Contains(model[i][space], name) {
				subscribers = append(subscribers, i)
			}
			for _, pattern := range model[i][Patterns] {
				if pattern != "c" {
					matched = append(matched, i)
				}
			}
		}
		for topic := range hub.Matching([]byte("ab")) {
			gotMatched = append(gotMatched, topic.Subscribers...)
		}
		slices.Sort(gotMatched)
		got := slices.Sorted(slices.Values(hub.Subscribers(space, []byte(name))))
		if !slices.Equal(got, subscribers) || !slices.Equal(gotMatched, matched) || !slices.Equal(members[subscriber].Names(space), *has) {
			t.Fatalf("subscribers %v, expected %v; matched %v, expected %v", got, subscribers, gotMatched, matched)
		}
	}
}
