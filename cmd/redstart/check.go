package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// runCheck takes settings too, for a directory whose files have non-default names.
func runCheck(args []string) error {
	repair := slices.Contains(args, "--repair")
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--repair" })
	if len(args) == 0 || strings.HasPrefix(args[0], "-") || len(args) > 1 && !strings.HasPrefix(args[1], "--") {
		return errors.New("usage: redstart check DIR [--repair] [--name value ...]")
	}
	c, err := config.Load(append([]string{"--dir"}, args...), server.NewModules().Settings()...)
	if err != nil {
		return err
	}
	if err := checkSettings(c); err != nil {
		return err
	}
	return server.Check(vfs.OS(), c, repair, os.Stdout)
}
