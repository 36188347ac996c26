package config_test

import (
	"flag"
	"os"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
)

var update = flag.Bool("update", false, "write docs/configuration.md again")

const referencePath = "../../docs/configuration.md"

func TestReferencePageIsCurrent(t *testing.T) {
	intro, err := os.ReadFile("testdata/reference-intro.md")
	if err != nil {
		t.Fatal(err)
	}
	c := config.Default()
	c.AddSettings(server.NewModules().Settings())
	expected := string(intro) + c.ReferenceTables()
	if *update {
		if err := os.WriteFile(referencePath, []byte(expected), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != expected {
		t.Fatalf("%s is out of date (%v): run go test ./internal/config -update", referencePath, err)
	}
}
