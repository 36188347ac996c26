package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, args ...string) *Config {
	t.Helper()
	c, err := Load(args)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func mustChange(t *testing.T, c *Config, changes ...Pair) *Config {
	t.Helper()
	c, err := c.With(true, changes...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expect(t *testing.T, c *Config, expected ...Pair) {
	t.Helper()
	for _, pair := range expected {
		if got := c.Get(pair.Name); !slices.Equal(got, []Pair{pair}) {
			t.Errorf("got %q, expected %q", got, pair)
		}
	}
}

func TestDefaultsAreDurableAndLocal(t *testing.T) {
	expect(t, Default(), Pair{"bind", "127.0.0.1 -::1"}, Pair{"port", "6379"}, Pair{"appendonly", "yes"},
		Pair{"appendfsync", "always"}, Pair{"protected-mode", "yes"}, Pair{"enable-debug-command", "no"},
		Pair{"client-output-buffer-limit", "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60"})
}

func TestEverySettingReadsBackItsOwnValue(t *testing.T) {
	c := Default()
	for _, pair := range c.Get("*") {
		if err := c.Set(pair.Name, pair.Value); err != nil {
			t.Error(err)
		}
	}
	if !reflect.DeepEqual(c, Default()) {
		t.Errorf("setting each value to itself changed the Config: %+v", c)
	}
}

func TestNamesAreUnique(t *testing.T) {
	for _, s := range settings {
		for _, name := range s.names() {
			if settingByName[name] != s {
				t.Errorf("%s is declared twice", name)
			}
		}
	}
}

func TestCloneSharesNothing(t *testing.T) {
	c := mustLoad(t, "testdata/sample.conf", "--maxmemory-spare", "a", "--tls-protocols", "TLSv1.3")
	original, clone := reflect.ValueOf(*c), reflect.ValueOf(*c.Clone())
	for i := range original.NumField() {
		f := original.Field(i)
		if (f.Kind() == reflect.Slice || f.Kind() == reflect.Map) && f.Len() > 0 && f.Pointer() == clone.Field(i).Pointer() {
			t.Errorf("%s is shared", original.Type().Field(i).Name)
		}
	}
}

func TestFileLoadsWithAnyLineEndingAndWhitespace(t *testing.T) {
	sample, err := os.ReadFile("testdata/sample.conf")
	if err != nil {
		t.Fatal(err)
	}
	plain := string(sample)
	for name, content := range map[string]string{
		"plain":            plain,
		"CRLF and BOM":     "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"indented":         strings.ReplaceAll(plain, "\n", " \t\n\n  "),
		"capitals":         strings.NewReplacer("maxmemory", "MaxMemory", "2gb", "2GB", "lru", "LRU").Replace(plain),
		"no final newline": strings.TrimSpace(plain),
	} {
		t.Run(name, func(t *testing.T) {
			c := mustLoad(t, writeFile(t, t.TempDir(), "redis.conf", content))
			expect(t, c, Pair{"port", "7000"}, Pair{"maxmemory", "2147483648"}, Pair{"maxmemory-policy", "allkeys-lru"},
				Pair{"requirepass", "open sésame"}, Pair{"save", "900 1 300 10"}, Pair{"hz", "20"})
			if c.OutputLimits.PubSub != (OutputLimit{64 << 20, 16 << 20, 30}) || c.OutputLimits.Replica.Hard != 256<<20 {
				t.Errorf("output limits: %+v", c.OutputLimits)
			}
			if len(c.Users) != 1 || len(c.Users[0].Rules) != 4 || len(c.Renames) != 1 || !slices.Equal(c.Ignored, []string{"hz"}) {
				t.Errorf("users %v, renames %v, ignored %v", c.Users, c.Renames, c.Ignored)
			}
		})
	}
}

func TestOptionsOverrideTheFile(t *testing.T) {
	for _, tc := range []struct {
		args     []string
		expected Pair
	}{
		{[]string{"--port", "1"}, Pair{"port", "1"}},
		{[]string{"--port 1"}, Pair{"port", "1"}},
		{[]string{"--port=1"}, Pair{"port", "1"}},
		{[]string{"--bind", "*", "-::*"}, Pair{"bind", "* -::*"}},
		{[]string{"--save", ""}, Pair{"save", ""}},
		{[]string{"--save", "--port", "1"}, Pair{"save", ""}},
		{[]string{"--save", "5", "6"}, Pair{"save", "900 1 300 10 5 6"}},
		{[]string{"--requirepass", "--odd", "--port", "1"}, Pair{"requirepass", "--odd"}},
		{[]string{"--lua-time-limit", "7"}, Pair{"busy-reply-threshold", "7"}},
		{[]string{"--maxmemory", "3k"}, Pair{"maxmemory", "3000"}},
	} {
		expect(t, mustLoad(t, append([]string{"testdata/sample.conf"}, tc.args...)...), tc.expected)
	}
}

func TestErrorNamesTheLineAndHidesSecrets(t *testing.T) {
	for line, expected := range map[string]string{
		"maxmemroy 1gb":             `unknown directive "maxmemroy"; the nearest is "maxmemory"`,
		"requirpass hunter2":        `the nearest is "requirepass"`,
		"requirepass=hunter2":       `"requirepass" must be followed by a plain space`,
		"requirepass hunter2 more":  "requirepass: wrong number of arguments",
		`requirepass "hunter2`:      "unbalanced quotes",
		"port":                      "port: wrong number of arguments",
		"port 70000":                `port "70000": argument must be between 0 and 65535 inclusive`,
		"bind 127.0.0.1 # local":    "a comment must be on a line of its own",
		"maxmemory 1.5gb":           "argument must be a memory value",
		"maxmemory 99999999999gb":   "argument must be between",
		"appendonly true":           "argument must be 'yes' or 'no'",
		"dbfilename ../x":           "not a path",
		"hz fast":                   "couldn't be parsed into an integer",
		"import-mode yes":           "unsafe to ignore",
		"tls-key-file-pass hunter2": "unsafe to ignore",
		"loadmodule bloom.so":       "modules are not supported",
		"include missing.conf":      "missing.conf",
		"rename-command GET":        "wrong number of arguments",
		"user a on":                 `user "a" is declared twice`,
	} {
		_, err := Load([]string{writeFile(t, t.TempDir(), "redis.conf", "# comment\nuser a\n"+line+"\n")})
		if err == nil || !strings.Contains(err.Error(), "redis.conf:3: ") || !strings.Contains(err.Error(), expected) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, expected %s", line, err, expected)
		}
	}
}

func TestIncludesAreReadInPlace(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "1.inc", "port 1\ntimeout 1\n")
	writeFile(t, dir, "2.inc", "port 2\n")
	main := writeFile(t, dir, "redis.conf", formatLine("dir", dir)+"\nport 9\ninclude *.inc\ntimeout 9\n")
	expect(t, mustLoad(t, main), Pair{"port", "2"}, Pair{"timeout", "9"})

	writeFile(t, dir, "2.inc", "include redis.conf\n")
	if _, err := Load([]string{main}); err == nil || !strings.Contains(err.Error(), "includes itself") {
		t.Errorf("a cycle gave %v", err)
	}
}

func TestWithRefusesAsRedisDoesAndChangesNothing(t *testing.T) {
	const failed = "CONFIG SET failed (possibly related to argument "
	c := Default()
	for expected, change := range map[string]Pair{
		"Unknown option or number of arguments for CONFIG SET - 'foo'":             {"foo", "1"},
		failed + "'TIMEOUT') - duplicate parameter":                                {"TIMEOUT", "2"},
		failed + "'DATABASES') - can't set immutable config":                       {"DATABASES", "1"},
		failed + "'dir') - can't set protected config":                             {"dir", "/"},
		failed + "'dbfilename') - can't set protected config":                      {"dbfilename", "x"},
		failed + "'lua-time-limit') - argument couldn't be parsed into an integer": {"LUA-time-limit", "+1"},
		failed + "'save') - Invalid save parameters":                               {"save", "0 1"},
	} {
		if _, err := c.With(true, Pair{"timeout", "1"}, change); err == nil || err.Error() != expected {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
	if !reflect.DeepEqual(c, Default()) {
		t.Error("a refused change altered the Config")
	}
}

func TestGetMatchesEachNameOnce(t *testing.T) {
	got := Default().Get("TIMEOUT", "time*", "*of", "key-load-*")
	if expected := []Pair{{"TIMEOUT", "0"}, {"replicaof", ""}, {"slaveof", ""}}; !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestEventsAreListedInRedisOrder(t *testing.T) {
	for given, expected := range map[string]string{"": "", "KEA": "AKE", "Ex": "xE", "VmKcna$g": "g$ancKmV", "g$lshzxetdaE": "AE"} {
		expect(t, mustChange(t, Default(), Pair{"notify-keyspace-events", given}), Pair{"notify-keyspace-events", expected})
	}
}

func TestRewriteKeepsCommentsAndAddsOnlyChanges(t *testing.T) {
	path := writeFile(t, t.TempDir(), "redis.conf", "# mine\nlua-time-limit 1\n\nsave 1 1\nsave 2 2\nuser gone on\n")
	c := mustChange(t, mustLoad(t, path), Pair{"busy-reply-threshold", "2"}, Pair{"requirepass", "a \"b\"\n"})
	expected := "# mine\nbusy-reply-threshold 2\n\nsave 1 1 2 2\n" + rewriteHeading + "\n" +
		formatLine("dir", c.Dir) + "\n" + `requirepass "a \"b\"\n"` + "\nuser new on\n"
	for range 2 {
		if err := c.Rewrite([]User{{Name: "new", Rules: []string{"on"}}}); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != expected {
			t.Fatalf("got:\n%s\nexpected:\n%s", got, expected)
		}
	}
	if err := Default().Rewrite(nil); !errors.Is(err, ErrNoFile) {
		t.Errorf("without a file: %v", err)
	}
}

func TestRewriteOverridesIncludedFiles(t *testing.T) {
	dir := t.TempDir()
	included := writeFile(t, dir, "more.conf", "timeout 5\nmaxclients 5\nsave 5 5\nuser gone on nopass\n")
	path := writeFile(t, dir, "redis.conf", "maxclients 1\n"+formatLine("include", included)+"\n")
	changes := []Pair{{"timeout", "0"}, {"maxclients", "7"}, {"save", "7 7"}, {"maxmemory-spare", "a #b"}}
	if err := mustChange(t, mustLoad(t, path), changes...).Rewrite(nil); err != nil {
		t.Fatal(err)
	}
	c := mustLoad(t, path)
	expect(t, c, changes...)
	if !slices.Equal(c.Users[0].Rules, []string{"reset"}) {
		t.Errorf("a deleted user came back: %v", c.Users)
	}
}

// Whatever value a setting accepts must survive a rewrite and a restart.
func FuzzRewrittenValueLoadsBack(f *testing.F) {
	for _, value := range []string{"", "1", "yes", "a b", "#", "'", "\xff\n\\", "5 5", "Ano"} {
		for _, name := range []string{"requirepass", "save", "maxmemory-spare", "notify-keyspace-events", "hz"} {
			f.Add(name, value)
		}
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		c, l := Default(), loader{c: Default()}
		if c.Set(name, value) != nil {
			return
		}
		for _, line := range c.rewriteLines(nil, nil) {
			words, err := splitLine(line)
			if len(words) > 0 {
				err = l.apply(words, line)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		expect(t, l.c, c.Get(name)...)
	})
}
