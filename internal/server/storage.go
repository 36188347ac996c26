package server

import (
	"io"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/module/generic"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/vfs"
)

// storage holds the data directory and its collaborators.
type storage struct {
	*datadir.Store
	migrator generic.Migrator
}

// openStorage loads the data, unless the server is stopped meanwhile.
func (s *Server) openStorage() error {
	s.Engine.AddPeriodicTask(func() { s.storage.migrator.CloseIdle(s.Engine.Clock.Elapsed()) })
	loaded := make(chan struct{})
	defer close(loaded)
	go func() {
		select {
		case <-loaded:
		case <-s.done:
			_ = s.Engine.Do(func() {
				if s.Engine.Loading() {
					s.Engine.Stop(command.ErrClosed)
				}
			})
		}
	}()
	return s.storage.Load(s.Engine)
}

// Check is datadir.Check with the server's commands for the replay.
func Check(fsys vfs.FS, c *config.Config, repair bool, out io.Writer) error {
	types, err := NewModules().NewTypes()
	if err != nil {
		return err
	}
	return datadir.Check(fsys, c, types, openScratchEngine, repair, out)
}

// openScratchEngine uses default settings and an in-memory file system, so that it
// opens no file or connection.
func openScratchEngine(settings *config.Config) (datadir.ScratchEngine, error) {
	c := config.Default()
	c.Save, c.Databases, c.Renames, c.ClusterEnabled = nil, settings.Databases, settings.Renames, settings.ClusterEnabled
	if !c.ClusterEnabled { // which requires both
		c.Dir, c.AppendOnly = "", false
	}
	s, err := Open(Options{Config: c, FS: vfs.NewMem(), scratch: true})
	if err != nil {
		return datadir.ScratchEngine{}, err
	}
	return datadir.ScratchEngine{
		Engine: s.Engine, Ownership: s.storage.Ownership, Close: func() { _ = s.Close() },
	}, nil
}

func (s *Server) closeStorage() error {
	s.storage.migrator.Close()
	return s.storage.Close()
}
