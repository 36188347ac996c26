package config

import (
	"strings"
	"testing"
)

func FuzzLoadErrorNamesTheFile(f *testing.F) {
	f.Add("port 7000\r\n# a comment\nSAVE 60 1\nsave \"\"\nmaxmemory 1GB\nrequirepass 'a b'\nuser ann on >x ~* +@all\n")
	f.Add("\ufeffclient-output-buffer-limit pubsub 1mb 1kb 3\rrename-command KEYS \"\"\ngroup a:1,b:2,c:3\nreplicaof a 1\nbind * -::*\n")
	for _, line := range Default().Get("*") {
		f.Add(line.Name + " " + line.Value)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if lower := strings.ToLower(text); strings.Contains(lower, "include") || strings.Contains(lower, `\x`) {
			return // It could name any file of the machine.
		}
		l := loader{c: Default()}
		if err := l.readFile(writeFile(t, dir, "redis.conf", text)); err != nil && !strings.Contains(err.Error(), "redis.conf") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
