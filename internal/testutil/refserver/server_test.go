package refserver

import (
	"strings"
	"testing"
)

func TestInstallNamesTheMissingInstaller(t *testing.T) {
	t.Setenv("PEERS_DIR", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	_, err := Install(t.Context(), Redis)
	if err == nil || !strings.Contains(err.Error(), "install micromamba") {
		t.Fatalf("got %v, expected advice to install micromamba", err)
	}
}
