package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestProcessSettingsReachTheKernel(t *testing.T) {
	cmd := newCommand(t, makeTempDir(t), "--disable-thp", "yes", "--oom-score-adj", "absolute", "--oom-score-adj-values", "1000 0 0")
	startServer(t, cmd)
	for name, expected := range map[string]string{"status": "THP_enabled:\t0\n", "oom_score_adj": "1000\n"} {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, name))
		must(t, err)
		if !strings.Contains(string(content), expected) {
			t.Errorf("%s lacks %q:\n%s", name, expected, content)
		}
	}
}
