package lua_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/lua/luatest"
)

func BenchmarkPrograms(b *testing.B) {
	paths, _ := filepath.Glob("testdata/bench/*.lua")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(strings.TrimSuffix(filepath.Base(path), ".lua"), func(b *testing.B) {
			m := luatest.New()
			b.ReportAllocs()
			for b.Loop() {
				if got := m.Run(string(source)); strings.HasPrefix(got, "error") {
					b.Fatal(got)
				}
			}
		})
	}
}
