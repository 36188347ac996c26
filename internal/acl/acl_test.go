package acl

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/config"
)

var testCommands = []Command{
	{"get", Read | String | Fast},
	{"set", Write | String | Slow},
	{"copy", Write | Keyspace | Slow},
	{"exists", Read | Keyspace | Fast},
	{"select", Connection | Fast},
	{"publish", PubSub | Fast},
	{"psubscribe", PubSub | Slow},
	{"config", Slow},
	{"config|get", Admin | Slow},
	{"config|set", Admin | Slow},
}

func newRequest(line string) *Request {
	req := &Request{}
	words := strings.Fields(line)
	for _, word := range words {
		req.Args = append(req.Args, []byte(word))
	}
	req.Command = slices.IndexFunc(testCommands, func(c Command) bool { return c.Name == words[0] })
	req.Keys = map[string][]Key{
		"get": {{1, ReadAccess}}, "set": {{1, WriteAccess}}, "exists": {{1, 0}}, "copy": {{1, ReadAccess}, {2, WriteAccess}},
	}[words[0]]
	if testCommands[req.Command].Categories&PubSub != 0 {
		req.FirstChannel, req.EndChannel, req.Patterns = 1, 2, words[0] == "psubscribe"
	}
	return req
}

func newUserWithRules(t *testing.T, rules string) (*Registry, *User) {
	t.Helper()
	r := NewRegistry(testCommands, CoreCategories())
	if err := r.SetUser("u", strings.Fields(rules)...); err != nil {
		t.Fatal(err)
	}
	return r, r.User("u")
}

func TestRulesAllowOrDenyRequests(t *testing.T) {
	allowed, command := Verdict{}, Verdict{Reason: DeniedCommand}
	for _, tc := range []struct {
		rules, line string
		expected    Verdict
	}{
		{"", "get k", command},
		{"+get", "get k", Verdict{DeniedKey, 1}},
		{"+GET ~k*", "get key", allowed},
		{"+get ~key*", "get ke", Verdict{DeniedKey, 1}},
		{"+get ~k?y*", "get keys", allowed},
		{`+get ~k\*`, "get key", Verdict{DeniedKey, 1}},
		{"+get ~ke?", "get keys", Verdict{DeniedKey, 1}},
		{"+@all -@string +get ~*", "get k", allowed},
		{"+@all +get -@string ~*", "get k", command},
		{"+@all %R~k", "set k", Verdict{DeniedKey, 1}},
		{"+@all %W~k", "exists k", allowed},
		{"+@all %R~a %W~b", "copy a b", allowed},
		{"+@all %R~a %W~b", "copy a a", Verdict{DeniedKey, 2}},
		{"(+@all %R~a) (+@all %W~b)", "copy a b", Verdict{DeniedKey, 2}},
		{"+set ~a (+get ~b)", "get a", Verdict{DeniedKey, 1}},
		{"(+get ~b) clearselectors", "get b", command},
		{"+config -config|set", "config|get x", allowed},
		{"+config -config|set", "config|set x", command},
		{"+config|get -config", "config|get x", command},
		{"+select|0", "select 0", allowed},
		{"+select|0", "select 1", command},
		{"+select|0 -@connection", "select 0", command},
		{"+@pubsub &news.*", "publish news.a", allowed},
		{"+@pubsub &news.*", "psubscribe news.*", allowed},
		{"+@pubsub &news.*", "psubscribe news.a*", Verdict{DeniedChannel, 1}},
		{"+@all ~* &* reset", "get k", command},
	} {
		_, u := newUserWithRules(t, tc.rules)
		if got := u.Check(newRequest(tc.line)); got != tc.expected {
			t.Errorf("%s: %s: got %v, expected %v", tc.rules, tc.line, got, tc.expected)
		}
	}
}

func TestUnrestrictedRequiresAllPermissions(t *testing.T) {
	for rules, expected := range map[string]bool{
		"+@all ~* &*": true, "(allcommands allkeys allchannels)": true,
		"+@all ~*": false, "+@all &* %R~*": false, "+@all ~* &* -config|set": false, "+@all (~* &*)": false,
	} {
		if _, u := newUserWithRules(t, rules); u.Unrestricted() != expected {
			t.Errorf("%s: unrestricted is %v", rules, !expected)
		}
	}
}

func TestPatternsOfSortNeedEveryKeyInOneSelector(t *testing.T) {
	for rules, expected := range map[string]bool{"+get ~k %R~*": true, "+get ~k %W~*": false, "+get ~k (~*)": false} {
		if _, u := newUserWithRules(t, rules); u.ReadsAnyKey(newRequest("get k")) != expected {
			t.Errorf("%s: got %v", rules, !expected)
		}
	}
}

func TestUsersAreDescribedAsRedisDoes(t *testing.T) {
	for rules, expected := range map[string]string{
		"": "off sanitize-payload resetchannels -@all",
		"on nopass %R~a %w~a %R~b &c +@READ (+get) ()": "on nopass sanitize-payload ~a %R~b resetchannels &c -@all +@read " +
			"(resetchannels -@all +get) (resetchannels -@all)",
		"+@all +select|0 -select +select|1 +get|a +get -cluster|reset": "off sanitize-payload resetchannels " +
			"+@all -select +select|1 +get -cluster|reset",
		">a >a &*": "off sanitize-payload #ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb &* -@all",
	} {
		if _, u := newUserWithRules(t, rules); u.String() != "user u "+expected {
			t.Errorf("%s:\n got %s\nexpected user u %s", rules, u, expected)
		}
	}
}

func TestInvalidRuleChangesNothing(t *testing.T) {
	r, u := newUserWithRules(t, "on >a +get ~* &*")
	before := u.String()
	for rule, expected := range map[string]ruleError{
		"what": errSyntax, "+get|": errSyntax, "+select|a b": errSyntax, "(on)": errSyntax, "(~a) +get)": errSyntax,
		"(%~a)": errSyntax, "+nope": errUnknownCommand, "+@nope": errUnknownCommand, "-select|0": errUnknownCommand,
		"+config|nope": errUnknownCommand, "+config|get|x": errSubcommandArg, "~a": errAfterAllKeys,
		"&a": errAfterAllChannels, "<b": errNoSuchPassword, "#ab": errBadHash,
	} {
		err := r.SetUser("u", "off", "-get", "+select|0", "<a", rule)
		if expected := "Error in ACL SETUSER modifier '" + rule + "': " + string(expected); err == nil || err.Error() != expected {
			t.Errorf("got %v, expected %s", err, expected)
		}
		if u.String() != before || u.Check(newRequest("get k")).Reason != Allowed {
			t.Fatalf("%s changed the user to %s", rule, u)
		}
	}
}

func TestLoginNeedsAnEnabledUserAndItsPassword(t *testing.T) {
	for rules, expected := range map[string]bool{
		"on >a": true, "on >b >a": true, "on nopass": true,
		"off >a": false, "on": false, "on >b": false, "on >a <a": false, "on nopass >b": false, "on nopass resetpass": false,
	} {
		r, _ := newUserWithRules(t, rules)
		if got := r.Authenticate([]byte("u"), []byte("a")) != nil; got != expected {
			t.Errorf("%s: login gave %v", rules, got)
		}
	}
}

func loadFile(t *testing.T, r *Registry, content string) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "users.acl")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	declared, err := ReadFile(path)
	if err != nil {
		return err
	}
	return r.Replace(declared, "required")
}

func TestFileLoadsWithAnyLineEndingAndWhitespace(t *testing.T) {
	sample, err := os.ReadFile("testdata/users.acl")
	if err != nil {
		t.Fatal(err)
	}
	plain := string(sample)
	for _, content := range []string{
		plain,
		"\ufeff# users\r\n\r\n" + strings.ReplaceAll(plain, "\n", " \r\n"),
		strings.NewReplacer(" ", "\t ", "user", "USER").Replace(plain),
	} {
		r := NewRegistry(testCommands, CoreCategories())
		if err := loadFile(t, r, content); err != nil {
			t.Fatal(err)
		}
		if r.Authenticate([]byte("reader"), []byte("sésame")) == nil || r.Default().NoPass() ||
			r.User("worker").Check(newRequest("set jobs:1")).Reason != Allowed {
			t.Errorf("misread as %q", r.Lines())
		}
	}
}

func TestLoadingChangesUsersInPlace(t *testing.T) {
	r, original := newUserWithRules(t, "on +@all ~* &*")
	if err := loadFile(t, r, "user u on +get ~k\n"); err != nil || r.User("u") != original || original.Unrestricted() {
		t.Fatalf("after a load (%v) a connection's user is %s", err, original)
	}
	if r.Default().NoPass() || r.Authenticate([]byte(DefaultName), []byte("required")) == nil {
		t.Error("a file without the default user dropped requirepass")
	}
	if err := loadFile(t, r, ""); err != nil || !original.Deleted() || original.Check(newRequest("get k")).Reason == Allowed {
		t.Errorf("a user removed from the file (%v) keeps its permissions", err)
	}
}

func TestInvalidFileIsRejectedAtomicallyWithoutShowingPasswords(t *testing.T) {
	for line, expected := range map[string]string{
		"user b +gte":          `users.acl:2: user "b": rule 1, "+gte": Unknown command`,
		"user b >open hunter2": `users.acl:2: user "b": rule 2, which is not shown because it may hold a password: Syntax error`,
		"user b <hunter2":      "users.acl:2",
		"user b (>hunter2":     "never closed",
		"user a":               "users.acl:2: Duplicate user 'a'",
		"requirepass hunter2":  "users.acl:2: a line should start with user",
	} {
		r := NewRegistry(testCommands, CoreCategories())
		err := loadFile(t, r, "user a on\n"+line)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") || r.User("a") != nil {
			t.Errorf("%s: got %v, expected %s", line, err, expected)
		}
	}
}

func TestLogGroupsRepeatsAndIsBounded(t *testing.T) {
	var log Log
	now := time.Unix(1000, 0)
	add := func(object string) { log.Add(Denial{Reason: DeniedKey, Object: object}, "", now, 3) }
	add("a")
	add("b")
	add("a")
	if e := log.Newest(9); len(e) != 2 || e[0].Object != "a" || e[0].Count != 2 || e[0].ID != 0 {
		t.Fatalf("newest is %+v of %d", e[0], len(e))
	}
	now = now.Add(2 * mergeWindow)
	add("a")
	if e := log.Newest(1)[0]; e.Count != 1 || e.ID != 2 {
		t.Errorf("an old entry was extended: %+v", e)
	}
	for i := range 5 {
		add(strconv.Itoa(i) + strings.Repeat("x", 2*maxLoggedText))
	}
	if e := log.Newest(9); len(e) != 3 || len(e[0].Object) != maxLoggedText || log.Denied[DeniedKey] != 9 {
		t.Errorf("%d entries, %d denials", len(e), log.Denied[DeniedKey])
	}
}

// A user that is saved and reloaded must have the same permissions, and the fast path must
// never allow more than Check.
func FuzzUserRulesRoundTrip(f *testing.F) {
	f.Add("on,>a,%RW~*,~a,+select|0,-@fast,+select|1")
	f.Add("(~k +get),(&c,+@pubsub),+config,-config|set,~(k)")
	f.Add("+get|k,-get,+@string,+get|k,%R~*,%W~*")
	f.Fuzz(func(t *testing.T, rules string) {
		r, reloaded := NewRegistry(testCommands, CoreCategories()), NewRegistry(testCommands, CoreCategories())
		if r.SetUser("u", strings.Split(rules, ",")...) != nil {
			return
		}
		u := r.User("u")
		if err := reloaded.Replace([]config.User{{Name: "u", Rules: splitWords(u.String())[2:]}}, ""); err != nil {
			t.Fatalf("%s: %v", u, err)
		}
		v := reloaded.User("u")
		for _, line := range []string{"get k", "set k", "copy a k", "select 0", "select 1", "publish c", "config|set x"} {
			if u.String() != v.String() || u.Check(newRequest(line)) != v.Check(newRequest(line)) {
				t.Fatalf("%s differs between\n%s\n%s", line, u, v)
			}
			if req := newRequest(line); len(req.Keys) == 1 && u.AllowsFast(req.Command, req.Args[1], req.Keys[0].Access) &&
				u.Check(req).Reason != Allowed {
				t.Fatalf("%s: AllowsFast allows %s and Check does not", u, line)
			}
		}
	})
}
