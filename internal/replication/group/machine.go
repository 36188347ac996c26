package group

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/replication/raft"
	"github.com/redstart-db/redstart/internal/storage/datadir"
	"github.com/redstart-db/redstart/internal/storage/journal"
)

const errNoPrimary command.Error = "MASTERDOWN This node is not in sync with a primary of its group"

// SyncingRole is the role of a node whose data may be far behind its group's.
var SyncingRole = engine.Role{Follows: true, WriteError: engine.ErrReadOnly, StaleError: errNoPrimary}

// stepDownGrace is how long a former primary keeps its connections, so that paused commands get READONLY,
// and their clients know that they did not run.
const stepDownGrace = 100 * time.Millisecond

// machine is the engine as Raft's state machine. Its fields are under the engine's lock.
type machine struct {
	*Group
	applier       *engine.Applier
	applied       uint64
	term          *raft.LeaderLog
	awaiters      []func() (done bool) // the clients in WAIT or WAITAOF
	storedIndexes map[uint64]uint64    // by member, as the awaiters last saw them
	stepDownTime  time.Time            // zero once the former term's connections are closed
}

func (m *machine) setState(s state) {
	role := SyncingRole
	switch s {
	case leading:
		role = engine.Role{}
	case following:
		role.StaleError = nil
	}
	m.Engine.SetRole(role)
	m.state.Store(s)
	m.notify()
}

func (m *machine) Restore() (index uint64, err error) {
	m.isRestoring.Store(true)
	defer m.notify()
	defer m.isRestoring.Store(false)
	engineErr := m.Engine.Do(func() {
		m.setState(syncing)
		index, err = m.Store.Restore()
		m.applied = index
	})
	return index, cmp.Or(engineErr, err)
}

// Apply takes the lock once for a run of small entries.
func (m *machine) Apply(effects [][]byte, index uint64) (err error) {
	engineErr := m.Engine.Do(func() {
		for _, entry := range effects {
			if err = m.applier.Entry(entry); err != nil {
				err = fmt.Errorf("cannot apply the group's log up to entry %d: %w", index, err)
				m.Engine.SetLoading(true) // Memory is no longer a prefix of the log.
				return
			}
		}
		m.applied = index
	})
	return cmp.Or(engineErr, err)
}

func (m *machine) BecomePrimary(t *raft.LeaderLog) error {
	return m.Engine.Do(func() {
		m.log.Info("This node is now the primary")
		m.term, m.stepDownTime = t, time.Time{}
		m.Engine.SetLog(t)
		m.setState(leading)
	})
}

func (m *machine) BecomeFollower(t *raft.LeaderLog) error {
	e := m.Engine
	return e.Do(func() {
		m.OnStepDown()
		e.SetLog(nil)
		m.term, m.applied, m.stepDownTime = nil, t.Position(), time.Now()
		if t.HasUncommittedWrites() {
			m.log.Warn("This node is no longer the primary. It had uncommitted writes, so it reloads its data")
			e.SetLoading(true)
			// Any unsent reply may reveal those writes.
			for _, cl := range e.Clients() {
				cl.Kill()
			}
		} else {
			m.log.Info("This node is no longer the primary")
		}
		m.setState(syncing)
		e.Unpause()
	})
}

// tick is the engine's periodic task.
func (m *machine) tick() {
	m.stalledTicks.Store(0)
	m.notifyAwaiters() // Some may have timed out.
	if !m.stepDownTime.IsZero() && time.Since(m.stepDownTime) >= stepDownGrace {
		m.stepDownTime = time.Time{}
		m.Engine.CloseClients()
	}
	if m.term != nil || !m.stepDownTime.IsZero() || m.Engine.Loading() {
		return
	}
	switch primary := m.primaryStatus(); {
	case m.state.Load() == syncing && primary != nil && m.applied >= primary.Applied:
		m.log.Info("This node follows the primary")
		m.setState(following)
	case m.state.Load() == following && primary == nil && !m.config().ReplicaServeStaleData:
		m.setState(syncing)
	}
}

// snapshotPosition describes the snapshot that is starting.
func (m *machine) snapshotPosition() datadir.SnapshotPoint {
	m.Engine.Effects.CloseEntry()
	node := m.member.Load()
	base, committed := node.BeginSnapshot(m.term, m.applied)
	return datadir.SnapshotPoint{Index: base.Index, GroupMetadata: encodeBase(base), WaitForCommit: committed, Compact: func() error { return node.Compact(base) }}
}

func (m *machine) OpenSnapshot() (io.ReadCloser, raft.SnapshotMetadata, error) {
	return m.openSnapshot(m.member.Load().group)
}

func (g *Group) openSnapshot(group journal.ID) (_ io.ReadCloser, base raft.SnapshotMetadata, err error) {
	file, err := g.Store.OpenSnapshot(group)
	if err != nil {
		return nil, base, err
	}
	if err := json.Unmarshal([]byte(file.GroupMetadata), &base); err != nil {
		return nil, base, errors.Join(fmt.Errorf("the snapshot's group metadata is corrupt: %w", err), file.Close())
	}
	return file, base, nil
}

func (m *machine) RequestSnapshot() { _ = m.Engine.Do(m.Store.RequestSnapshot) }

func (m *machine) Receive(file io.Reader, use func()) error { return m.Store.Receive(file, use) }

func (m *machine) Install() (err error) {
	engineErr := m.Engine.Do(func() { err = m.Store.Install() })
	return cmp.Or(engineErr, err)
}
