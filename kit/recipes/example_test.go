package recipes_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"
)

func Example_tags() {
	ctx, c, done := connect()
	defer done()

	tag := func(post string, tags ...string) {
		tx := rueidis.Commands{c.B().Multi().Build(), c.B().Sadd().Key("{blog}:tags:" + post).Member(tags...).Build()}
		for _, t := range tags {
			tx = append(tx, c.B().Sadd().Key("{blog}:tagged:"+t).Member(post).Build())
		}
		for _, reply := range c.DoMulti(ctx, append(tx, c.B().Exec().Build())...) {
			check(reply.Error())
		}
	}
	tag("1", "go", "redis")
	tag("2", "go")
	tag("3", "go", "redis", "lua")

	both := must(c.Do(ctx, c.B().Sinter().Key("{blog}:tagged:go", "{blog}:tagged:redis").Build()).AsStrSlice())
	slices.Sort(both)
	fmt.Println(both)
	// Output: [1 3]
}

func Example_invertedIndex() {
	ctx, c, done := connect()
	defer done()

	for id, text := range map[string]string{"a": "hot tea hot soup", "b": "hot tea", "c": "iced tea"} {
		counts := map[string]float64{}
		for word := range strings.FieldsSeq(text) {
			counts[word]++
		}
		for word, n := range counts {
			check(c.Do(ctx, c.B().Zadd().Key("{index}:"+word).ScoreMember().ScoreMember(n, id).Build()).Error())
		}
	}

	hits := must(c.Do(ctx, c.B().Zinter().Numkeys(2).Key("{index}:hot", "{index}:tea").Withscores().Build()).AsZScores())
	slices.Reverse(hits)
	fmt.Println(hits)
	// Output: [{a 3} {b 2}]
}

func Example_lottery() {
	ctx, c, done := connect()
	defer done()

	check(c.Do(ctx, c.B().Sadd().Key("{draw}:entrants").Member("ann", "bob", "cy", "di", "ann").Build()).Error())

	draw := rueidis.NewLuaScript(`
		if redis.call('EXISTS', KEYS[2]) == 0 then
			for _, winner in ipairs(redis.call('SPOP', KEYS[1], ARGV[1])) do
				redis.call('RPUSH', KEYS[2], winner)
			end
		end
		return redis.call('LRANGE', KEYS[2], 0, -1)`)
	keys := []string{"{draw}:entrants", "{draw}:second-prize"}
	winners := must(draw.Exec(ctx, c, keys, []string{"2"}).AsStrSlice())
	again := must(draw.Exec(ctx, c, keys, []string{"2"}).AsStrSlice())
	fmt.Println(len(winners), slices.Equal(winners, again))
	// Output: 2 true
}

func Example_latest() {
	ctx, c, done := connect()
	defer done()

	for _, page := range []string{"tea", "cups", "tea", "pots", "trays"} {
		for _, reply := range c.DoMulti(ctx,
			c.B().Multi().Build(),
			c.B().Lrem().Key("viewed:ann").Count(0).Element(page).Build(),
			c.B().Lpush().Key("viewed:ann").Element(page).Build(),
			c.B().Ltrim().Key("viewed:ann").Start(0).Stop(2).Build(),
			c.B().Exec().Build(),
		) {
			check(reply.Error())
		}
	}
	fmt.Println(must(c.Do(ctx, c.B().Lrange().Key("viewed:ann").Start(0).Stop(-1).Build()).AsStrSlice()))
	// Output: [trays pots tea]
}

func Example_queueAndStack() {
	ctx, c, done := connect()
	defer done()

	check(c.Do(ctx, c.B().Rpush().Key("tasks").Element("first", "second", "third").Build()).Error())

	oldest := must(c.Do(ctx, c.B().Blpop().Key("tasks").Timeout(5).Build()).AsStrSlice())
	newest := must(c.Do(ctx, c.B().Brpop().Key("tasks").Timeout(5).Build()).AsStrSlice())
	fmt.Println("queue:", oldest[1], "stack:", newest[1])
	// Output: queue: first stack: third
}

func Example_broadcast() {
	ctx, c, done := connect()
	defer done()

	listener, release := c.Dedicate()
	defer release()
	heard := make(chan string, 1)
	listener.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { heard <- m.Message }})
	check(listener.Do(ctx, listener.B().Subscribe().Channel("settings").Build()).Error())

	listeners := must(c.Do(ctx, c.B().Publish().Channel("settings").Message("reload").Build()).AsInt64())
	fmt.Println(listeners, <-heard)
	// Output: 1 reload
}

func Example_nearby() {
	ctx, c, done := connect()
	defer done()

	check(c.Do(ctx, c.B().Geoadd().Key("shops:cafe").LongitudeLatitudeMember().
		LongitudeLatitudeMember(2.3376, 48.8606, "louvre").
		LongitudeLatitudeMember(2.3499, 48.8530, "notre-dame").
		LongitudeLatitudeMember(2.1204, 48.8049, "versailles").Build()).Error())

	near := must(c.Do(ctx, c.B().Geosearch().Key("shops:cafe").Fromlonlat(2.3522, 48.8566).
		Byradius(5).Km().Asc().Count(10).Withdist().Build()).AsGeosearch())
	for _, shop := range near {
		fmt.Printf("%s %.1f km\n", shop.Name, shop.Dist)
	}
	// Output:
	// notre-dame 0.4 km
	// louvre 1.2 km
}

func Example_uniqueVisitors() {
	ctx, c, done := connect()
	defer done()

	check(c.Do(ctx, c.B().Pfadd().Key("{visitors}:mon").Element("ann", "bob", "ann").Build()).Error())
	check(c.Do(ctx, c.B().Pfadd().Key("{visitors}:tue").Element("bob", "cy").Build()).Error())

	monday := must(c.Do(ctx, c.B().Pfcount().Key("{visitors}:mon").Build()).AsInt64())
	either := must(c.Do(ctx, c.B().Pfcount().Key("{visitors}:mon", "{visitors}:tue").Build()).AsInt64())
	fmt.Println(monday, either)
	// Output: 2 3
}

func Example_batching() {
	ctx, c, done := connect()
	defer done()

	var keys []string
	for i := range 1200 {
		keys = append(keys, fmt.Sprint("item:", i))
	}
	for chunk := range slices.Chunk(keys, 500) {
		var batch rueidis.Commands
		for _, key := range chunk {
			batch = append(batch, c.B().Set().Key(key).Value("in stock").ExSeconds(3600).Build())
		}
		for _, reply := range c.DoMulti(ctx, batch...) {
			check(reply.Error())
		}
	}

	found := must(rueidis.MGet(c, ctx, []string{"item:7", "item:1199"}))
	last := found["item:1199"]
	fmt.Println(must(last.ToString()))
	// Output: in stock
}

func Example_keyNaming() {
	ctx, c, done := connect()
	defer done()

	for _, key := range []string{"shop:user:{42}:profile", "shop:user:{42}:cart", "shop:user:{43}:cart"} {
		check(c.Do(ctx, c.B().Hset().Key(key).FieldValue().FieldValue("version", "1").Build()).Error())
	}

	scan := rueidis.NewScanner(func(cursor uint64) (rueidis.ScanEntry, error) {
		return c.Do(ctx, c.B().Scan().Cursor(cursor).Match("shop:user:{42}:*").Count(100).Build()).AsScanEntry()
	})
	keys := slices.Compact(slices.Sorted(scan.Iter()))
	check(scan.Err())
	fmt.Println(keys)
	// Output: [shop:user:{42}:cart shop:user:{42}:profile]
}
