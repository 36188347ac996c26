package binlog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func expectError(tb testing.TB, err error, expected string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "secret") {
		tb.Errorf("got %v, expected an error with %q and no password", err, expected)
	}
}

const sample = `source:
  url: mysql://sync:secret@127.0.0.1:3306/app
target:
  url: redis://:secret@127.0.0.1:6379
rules:
  - table: items
    key: item:${id}
`

func TestRuleFileAcceptsBOMsCRLFAndUTF16(t *testing.T) {
	const expected = "sync \"default\" from 127.0.0.1:3306 to 127.0.0.1:6379, prefix \"\"\napp.items: invalidate \"item:${id}\"\n"
	for _, text := range []string{
		sample, "\uFEFF" + sample, strings.ReplaceAll(sample, "\n", "  \r\n"), "---\n" + sample + "---\n",
		"\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
	} {
		if c, err := parse("r", []byte(text)); err != nil || c.String() != expected {
			t.Errorf("%q gave %v, %v", text, c, err)
		}
	}
}

func TestBadRuleFileNamesTheLineAndTheFix(t *testing.T) {
	for _, c := range [][3]string{
		{"key:", "kye:", `r:7: a rule has no setting "kye": use one of`},
		{"    key: item:${id}\n", "", "r:6: a rule has no key"},
		{"item:${id}", "${id}", "r:7: the key \"${id}\" must begin with text"},
		{"${id}", "{id}", "write one as ${column}"},
		{"${id}", "${id", "r:7: the key \"item:${id\": it has a ${"},
		{"${id}", "${a}${b}", "put a colon"},
		{"${id}", "${id}\n    ttl: 1h", "r:8: ttl is only for the action json or hash"},
		{"${id}", "${id}\n    action: json\n    ttl: 60", "r:9: ttl must be a time with its unit"},
		{"${id}", "${id}\n    action: set", `r:8: there is no action "set"`},
		{"${id}", "${id}\n    table: b", "r:8: table is given twice"},
		{"${id}", "${id}\n  - {table: b, action: json, key: 'item:x${id}'}", "r:8: the key \"item:x${id}\" could be the same as that of the rule on line 6"},
		{"/app", "", "r:6: the table \"items\" has no database"},
		{"sync:secret", "sync:secret/#", "r:2: the url must look like"},
		{"url: mysql", "url:mysql", "r:2: source must be lines"},
		{"/app", "/app\n  password_env: HOME", "two passwords"},
		{"/app", "/app\n  tls_ca: ca.pem", "begin it with mysqls://"},
		{"  - table", "\t- table", "line 6"},
		{"rules:", "---\nrules:", "r:5: a second document"},
		{sample, "# nothing\n", "is empty"},
	} {
		_, err := parse("r", []byte(strings.Replace(sample, c[0], c[1], 1)))
		expectError(t, err, c[2])
	}
}

func TestPasswordsComeFromFilesAndTheEnvironment(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TARGET_PASSWORD", "b@/#")
	text := strings.NewReplacer(":secret@127.0.0.1:3306/app", "@h/app\n  password_file: pw", ":secret@127.0.0.1:6379", "h\n  password_env: TARGET_PASSWORD").Replace(sample)
	must(t, os.WriteFile(filepath.Join(dir, "pw"), []byte("a b\r\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "r"), []byte(text), 0o600))
	c, err := Load(filepath.Join(dir, "r"))
	must(t, err)
	if got := c.source.url.User.String() + " " + c.target.url.User.String(); got != "sync:a%20b :b%40%2F%23" {
		t.Error(got)
	}
}

func FuzzRuleFile(f *testing.F) {
	f.Add(sample)
	f.Add(sample + "  - &a {table: a.b, cache: c, key: '${x}', filter: {name: f, capacity: 1, false_positives: 0.1}}\n  - *a\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "_file") || strings.Contains(text, "tls_") {
			return // it would read whatever path the fuzzer made up
		}
		if c, err := parse("r", []byte(text)); err == nil && (len(c.rules) == 0 || c.String() == "") {
			t.Error("a file without rules is accepted")
		}
	})
}

func FuzzDifferentRowsHaveDifferentKeys(f *testing.F) {
	f.Add("k:${a}-${b}", "1-", "2", "1", "-2")
	f.Add("k:{${a}}:${b}", "}", "\xff{x}", "%7D", "\xff{x}")
	f.Fuzz(func(t *testing.T, source, a, b, c, d string) {
		tmpl, err := parseTemplate(strings.ToValidUTF8(source, "?"))
		if err != nil || len(tmpl.columns) != 2 {
			return
		}
		render := func(values ...string) string { return tmpl.render("p.", func(i int) string { return values[i] }) }
		key := render(a, b)
		if key == render(c, d) && (a != c || b != d) || !tmpl.matcher("p.").MatchString(key) || !tmpl.overlaps(tmpl) {
			t.Errorf("%q is shared, or not the template's", key)
		}
		if strings.Count(key, "{")+strings.Count(key, "}") != strings.Count(render("", ""), "{")+strings.Count(render("", ""), "}") {
			t.Errorf("a value put a brace in %q", key)
		}
	})
}
