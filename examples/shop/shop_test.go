package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redstart-db/redstart/test/kittest"
)

const review = `{"stars":1,"body":"Cold."}`

func TestSigningUpAndLoggingInAndOut(t *testing.T) {
	s := openSite(t, config{})
	tester := s.newMember("tester")
	kittest.Equal(t, call[profile](tester, "GET /api/me", "").Name, "tester")
	kittest.Equal(t, s.queryInt("SELECT COUNT(*) FROM users WHERE password_hash LIKE '$2a$%'"), 1)
	s.newGuest().expect(409, "POST /api/signup", credentialsJSON("tester"))

	tester.expect(200, "POST /api/logout", "")
	kittest.Equal(t, call[*profile](tester, "GET /api/me", ""), nil)
	tester.expect(401, "POST /api/login", `{"name":"tester","password":"not the one"}`)
	tester.expect(401, "POST /api/login", credentialsJSON("nobody"))
	tester.expect(401, "POST /api/login", credentialsJSON("sample_1"))
	tester.expect(200, "POST /api/login", credentialsJSON("tester"))
	tester.expect(200, "GET /api/feed", "")
}

func TestTheCookieIsSecureOverHTTPS(t *testing.T) {
	cookie := openSite(t, config{https: true}).newGuest().expect(200, "POST /api/signup", credentialsJSON("tester")).header.Get("Set-Cookie")
	kittest.Equal(t, strings.Contains(cookie, "HttpOnly; Secure"), true)
}

func TestLoginAttemptsAreLimitedByAnAddressThatOnlyAProxyMayName(t *testing.T) {
	for _, proxied := range []bool{false, true} {
		v := openSite(t, config{proxied: proxied}).newGuest()
		v.header.Set("X-Real-IP", "2001:db8::1")
		kittest.WaitUntil(t, "attempts are refused", func() bool { return v.send("POST /api/login", credentialsJSON("nobody")).status == 429 })
		v.header.Set("X-Real-IP", "192.0.2.1")
		refused := false
		for range 10 { // the bucket may gain a token between two, but not at each
			refused = refused || v.send("POST /api/login", credentialsJSON("nobody")).status == 429
		}
		kittest.Equal(t, refused, !proxied)
	}
}

func TestAShopIsCachedUntilAReviewChangesIt(t *testing.T) {
	s := openSite(t, config{})
	v := s.newMember("tester")
	before := call[shop](v, "GET /api/shops/1", "")
	kittest.Must(s.db.Exec("UPDATE shops SET name = 'Renamed' WHERE id = 1"))
	kittest.Equal(t, call[shop](v, "GET /api/shops/1", ""), before)

	v.expect(200, "POST /api/shops/1/posts", review)
	before.Name, before.Reviews, before.Stars = "Renamed", before.Reviews+1, before.Stars+1
	kittest.Equal(t, call[shop](v, "GET /api/shops/1", ""), before)
}

func listNearby(v *visitor, position string) (found []string) {
	for _, s := range call[[]nearbyShop](v, "GET /api/nearby?"+position, "") {
		found = append(found, fmt.Sprint(s.ID, " at ", s.Metres/100*100))
	}
	return found
}

func TestNearbyShopsComeClosestFirst(t *testing.T) {
	v := openSite(t, config{}).newGuest()
	kittest.Equal(t, listNearby(v, "longitude=0.05&latitude=-0.014"), []string{"6 at 3200", "4 at 4900"})
	kittest.Equal(t, listNearby(v, "longitude=90&latitude=0"), nil)
}

func TestTheMapFollowsTheSyncsStream(t *testing.T) {
	s := openSite(t, config{})
	v := s.newGuest()
	change := func(expected []string, fields ...string) {
		t.Helper()
		kittest.Check(t, s.client.Do(t.Context(), s.client.B().Arbitrary("XADD").Keys(s.changesKey()).Args("*").Args(fields...).Build()).Error())
		kittest.WaitUntil(t, fmt.Sprint("the map has ", expected), func() bool { return slices.Equal(listNearby(v, "longitude=9&latitude=9"), expected) })
	}
	at := func(id int, latitude float64) string {
		return fmt.Sprintf(`{"id":%d,"longitude":9,"latitude":%v}`, id, latitude)
	}
	change([]string{"1 at 0"}, "op", "insert", "after", at(1, 9))
	change([]string{"1 at 1100"}, "op", "update", "before", at(1, 9), "after", at(1, 9.01))
	change([]string{"2 at 1100"}, "op", "update", "before", at(1, 9.01), "after", at(2, 9.01))
	change(nil, "op", "update", "before", at(2, 9.01), "after", at(2, 90))
	change([]string{"3 at 0"}, "op", "insert", "after", at(3, 9))
	change(nil, "op", "delete", "before", at(3, 9))
	change([]string{"4 at 0"}, "op", "insert", "after", at(4, 9))
	kittest.Must(s.db.Exec("DELETE FROM shops WHERE id = 4; UPDATE shops SET longitude = 9, latitude = 9 WHERE id = 5"))
	change([]string{"5 at 0"}, "op", "gap", "reason", "the position was lost")
}

func TestCommentsAndLikesShowOnAPost(t *testing.T) {
	s := openSite(t, config{})
	author, reader := s.newMember("author"), s.newMember("reader")
	const text = `<b>'); DROP TABLE posts; -- 🍜`
	p := call[post](author, "POST /api/shops/2/posts", `{"stars":4,"body":`+string(kittest.Must(json.Marshal(text)))+`}`)
	path := fmt.Sprint("/api/posts/", p.ID)
	c := call[comment](reader, "POST "+path+"/comments", `{"body":"Agreed."}`)
	kittest.Equal(t, call[page[comment]](s.newGuest(), "GET "+path+"/comments", "").Items, []comment{{c.ID, "reader", "Agreed."}})
	reader.expect(200, "PUT "+path+"/like", "")
	reader.expect(200, "PUT "+path+"/like", "")

	newest := func(v *visitor) post { return call[page[post]](v, "GET /api/shops/2/posts", "").Items[0] }
	kittest.Equal(t, newest(reader), post{p.ID, 2, "Sample Noodle Bar", "author", 4, text, 1, p.At, 1, true})
	kittest.Equal(t, newest(s.newGuest()).Liked, false)
	reader.expect(200, "DELETE "+path+"/like", "")
	kittest.Equal(t, newest(reader).Likes, 0)
}

// scroll reads a whole list, and calls between after each page.
func scroll(v *visitor, path string, between func()) (ids []int64) {
	for cursor := ""; ; between() {
		p := call[page[post]](v, "GET "+path+"?cursor="+cursor, "")
		for _, item := range p.Items {
			ids = append(ids, item.ID)
		}
		if cursor = p.Next; cursor == "" {
			return ids
		}
	}
}

func TestListsScrollWithoutGapsOrRepeatsWhilePostsArrive(t *testing.T) {
	s := openSite(t, config{})
	reader := s.newMember("reader")
	s.newMember("author")
	kittest.Must(s.db.Exec("DELETE FROM posts"))
	var newestFirst []int64
	write := func() {
		p := kittest.Must(s.publish(t.Context(), post{Shop: 1, Author: "author", Stars: 3, Body: "Fine."}))
		newestFirst = slices.Insert(newestFirst, 0, p.ID)
	}
	for range 2*pageSize + 1 {
		write()
	}
	reader.expect(200, "PUT /api/following/author", "")
	kittest.Equal(t, call[profile](reader, "GET /api/me", "").Following, []string{"author"})
	for _, path := range []string{"/api/feed", "/api/shops/1/posts"} {
		expected := slices.Clone(newestFirst)
		kittest.Equal(t, scroll(reader, path, write), expected)
	}
	reader.expect(200, "DELETE /api/following/author", "")
	reader.expect(200, "PUT /api/following/sample_1", "") // whose posts have no rows now
	kittest.Equal(t, scroll(reader, "/api/feed", write), nil)
}

func TestPostsAndCommentsShareASpamLimit(t *testing.T) {
	s := openSite(t, config{})
	v := s.newMember("spammer")
	comments := fmt.Sprint("POST /api/posts/", call[post](v, "POST /api/shops/1/posts", review).ID, "/comments")
	for range 4 {
		v.expect(200, comments, review)
	}
	v.expect(429, comments, review)
	if v.expect(429, "POST /api/shops/1/posts", review).header.Get("Retry-After") == "" {
		t.Error("the response has no Retry-After header")
	}
	s.newMember("other").expect(200, comments, review)
}

func TestCheckingInEarnsOnePointADay(t *testing.T) {
	v := openSite(t, config{}).newMember("tester")
	var clicks sync.WaitGroup
	for range 8 {
		clicks.Go(func() { kittest.Equal(t, v.send("POST /api/checkin", "").status, 200) })
	}
	clicks.Wait()
	me := call[profile](v, "GET /api/me", "")
	kittest.Equal(t, me.Streak, 1)
	kittest.Equal(t, me.Week, []bool{6: true})
	kittest.Equal(t, call[[]standing](v, "GET /api/ranking", ""),
		[]standing{{1, "sample_1", 18}, {2, "sample_2", 12}, {3, "sample_3", 6}, {4, "tester", 1}})
}

func TestBadRequestsAreRefusedWithTheCause(t *testing.T) {
	s := openSite(t, config{})
	v := s.newMember("tester")
	for _, c := range []struct {
		status             int
		route, body, cause string
	}{
		{400, "POST /api/signup", `{"name":"Not a name","password":"long enough"}`, "A name has"},
		{400, "POST /api/signup", `{"name":"short","password":"short"}`, "A password has"},
		{400, "POST /api/login", `{"name":"long","password":"` + strings.Repeat("x", 73) + `"}`, "A password has"},
		{400, "POST /api/shops/1/posts", `{"stars":`, "JSON"},
		{400, "POST /api/shops/1/posts", `{"stars":6,"body":"x"}`, "stars"},
		{400, "POST /api/shops/1/posts", `{"stars":5,"body":" "}`, "characters"},
		{400, "POST /api/shops/1/posts", `{"stars":5,"body":"` + strings.Repeat("é", 1001) + `"}`, "characters"},
		{413, "POST /api/shops/1/posts", strings.Repeat(" ", 17<<10), "16384 bytes"},
		{404, "POST /api/shops/99/posts", review, "no such shop"},
		{404, "GET /api/shops/one", "", "no such shop"},
		{404, "POST /api/posts/1/comments", review, "no such post"},
		{404, "PUT /api/posts/1/like", "", "no such post"},
		{404, "PUT /api/following/nobody", "", "no such user"},
		{400, "PUT /api/following/tester", "", "yourself"},
		{400, "GET /api/feed?cursor=!", "", "cursor"},
		{400, "GET /api/shops/1/posts?cursor=!", "", "cursor"},
		{400, "GET /api/nearby?longitude=NaN&latitude=0", "", "longitude"},
		{400, "GET /api/nearby?longitude=0&latitude=89", "", "latitude"},
		{404, "POST /api/coupons/9/orders", "", "no such coupon"},
		{404, "DELETE /api/coupons/1/orders/x", "", "no such order"},
	} {
		if got := v.expect(c.status, c.route, c.body).body; !strings.Contains(got, c.cause) {
			t.Errorf("%s: %s lacks %q", c.route, got, c.cause)
		}
	}
	s.newGuest().expect(401, "POST /api/shops/1/posts", review)
	v.header.Set("Sec-Fetch-Site", "cross-site")
	v.expect(403, "POST /api/shops/1/posts", review)
	kittest.Equal(t, s.queryInt("SELECT COUNT(*) FROM posts WHERE author = 'tester'"), 0)
}

func TestDataDirectoryKeepsEverythingAcrossARestart(t *testing.T) {
	c := config{data: t.TempDir() + "/50% off #1"}
	s := openSite(t, c)
	v := s.newMember("tester")
	v.expect(200, "POST /api/coupons/2/orders", "")
	before := v.expect(200, "GET /api/shops/1/posts", "").body
	s.stop()

	v.site = openSite(t, c)
	kittest.Equal(t, v.expect(200, "GET /api/shops/1/posts", "").body, before)
	kittest.Equal(t, call[profile](v, "GET /api/me", "").Name, "tester")
	kittest.Equal(t, call[[]offer](v, "GET /api/coupons", "")[1].Left, 4)
}

func TestTemporaryStoreIsNotPairedWithAPersistentOne(t *testing.T) {
	err := withStores(t.Context(), config{server: "redis://127.0.0.1:0"}, nil)
	kittest.Equal(t, strings.Contains(fmt.Sprint(err), "add -data"), true)
}
