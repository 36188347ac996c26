package importer

// A replica expires nothing, but the target does. So a write that preceded an expiration at the
// source may find its key or field expired: PERSIST would fail, and INCR would count from zero.
// Every write that depends on what was there therefore runs in a transaction with a probe, and
// if that finds nothing the key is copied again. That includes new keys, which are small.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redstart-db/redstart/internal/cluster/slot"
	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/server"
	"github.com/redstart-db/redstart/internal/storage/rdb"
)

var commandTable = sync.OnceValue(func() map[string]*engine.Command {
	byName := map[string]*engine.Command{}
	for _, c := range server.NewModules().Commands() {
		if c.Group != "scripting" { // A script may write keys that it does not declare.
			byName[c.Name] = &c
		}
	}
	return byName
})

// translate appends the jobs for the write that ends at the current offset, or else makes its keys stale.
func (f *shardSync) translate(jobs []*job, args [][]byte) (_ []*job, err error) {
	if len(args) == 0 {
		return jobs, nil
	}
	name := strings.ToLower(string(args[0]))
	switch ours := f.db == f.im.db(); name {
	case "ping", "replconf", "multi", "exec", "publish", "spublish", "script":
		return jobs, nil
	case "function": // The supervisor copies them.
		f.im.changes.Add(1)
		return jobs, nil
	case "select":
		f.db, err = strconv.Atoi(string(args[len(args)-1]))
		return jobs, err
	case "flushall", "flushdb", "swapdb":
		if name == "flushdb" && !ours || name == "swapdb" && !containsWord(args[1:], strconv.Itoa(f.im.db())) {
			return jobs, nil
		}
		return nil, restartError{error: fmt.Errorf("the source ran %s", strings.ToUpper(name))}
	case "eval", "evalsha": // A script can write to keys that it does not declare.
		return nil, permanentError{errors.New("the source replicates scripts instead of their effects; " +
			"run CONFIG SET lua-replicate-commands yes on it, and import again")}
	case "restore-asking", "cluster", "trimslots", "sflush":
		return nil, errResharded
	case "move", "copy":
		if len(args) >= 3 && (name == "move" || containsWord(args[3:], "db")) {
			return jobs, f.crossDatabases(name, args)
		}
	}
	if f.db != f.im.db() {
		if f.im.DB == nil {
			return nil, otherDatabase(f.db)
		}
		return jobs, nil
	}
	if step := splittableCommands[name]; step > 0 && len(args) > 1+step {
		for part := range slices.Chunk(args[1:], step) {
			if jobs, err = f.translate(jobs, append([][]byte{args[0]}, part...)); err != nil {
				break
			}
		}
		return jobs, err
	}
	if name == "xadd" || name == "xtrim" {
		args = withoutLimit(args)
	}
	j, err := f.planReplay(name, args)
	if j != nil {
		jobs = append(jobs, j)
	} else {
		f.im.changes.Add(1)
	}
	return jobs, err
}

// splittableCommands gives the arguments for each key, of the commands that treat each alone
// and do not depend on what it held.
var splittableCommands = map[string]int{"del": 1, "unlink": 1, "mset": 2}

// withoutLimit drops the LIMIT that Redis leaves in a trim which it has made exact. A replica
// ignores that, but a client gets an error, and the stream would be copied again.
func withoutLimit(args [][]byte) [][]byte {
	for i := 2; i+1 < len(args); i++ {
		switch option := args[i : i+1]; {
		case containsWord(option, "limit"):
			return slices.Delete(args, i, i+2)
		case containsWord(option, "maxlen", "minid") && containsWord(args[i+1:i+2], "="), containsWord(option, "idmp"):
			i += 2
		case !containsWord(option, "nomkstream", "keepref", "delref", "acked"):
			return args
		}
	}
	return args
}

func (f *shardSync) crossDatabases(name string, args [][]byte) error {
	key, to := args[1], args[2]
	if name == "copy" {
		i := 3 + slices.IndexFunc(args[3:], func(arg []byte) bool { return resp.Is(arg, "db") })
		key, to = args[2], args[min(i+1, len(args)-1)]
	}
	if db := max(f.db, int(parseNumber(string(to)))); db != 0 && f.im.DB == nil {
		return otherDatabase(db)
	}
	f.im.changes.Add(1)
	f.markStale(string(key))
	return nil
}

// planReplay returns the job that replays a write, or nil if it must not be replayed.
func (f *shardSync) planReplay(name string, args [][]byte) (*job, error) {
	j, err := newJob(name, args)
	if err != nil {
		return nil, err
	}
	// SORT's patterns read keys that it does not name.
	replayable := f.at.Offset > f.forgottenOffset && name != "sort" && !hasRelativeTTL(name, args)
	for _, key := range j.keys {
		s := slot.Of([]byte(key))
		if !f.slots.Has(s) {
			return nil, errResharded
		}
		replayable = replayable && s == j.slot && !f.stale[key] && f.ahead[key] < f.at.Offset
	}
	if !replayable {
		for _, key := range j.keys[:j.written] {
			if f.ahead[key] < f.at.Offset {
				f.markStale(key)
			}
		}
		return nil, nil
	}
	if splittableCommands[name] > 0 || name == "set" && !containsWord(args[3:], "keepttl", "xx", "ifeq", "ifne", "ifdeq", "ifdne") {
		j.add(args...)
	} else {
		f.addProbedCommand(j, name, args)
	}
	return j, nil
}

// hasRelativeTTL reports whether a write sets a TTL that counts from when it ran, as Redis
// before version 7 propagates them. Replaying it would add the import's lag to the TTL.
func hasRelativeTTL(name string, args [][]byte) bool {
	switch name {
	case "setex", "psetex", "expire", "pexpire":
		return true
	case "set":
		return containsWord(args[3:], "ex", "px")
	case "getex":
		return containsWord(args[2:], "ex", "px")
	case "restore":
		return string(args[2]) != "0" && !containsWord(args[4:], "absttl")
	}
	return false
}

// newJob finds a command's keys.
func newJob(name string, args [][]byte) (*job, error) {
	c := commandTable()[name]
	if len(args) > 1 && c != nil && c.Run == nil {
		c = commandTable()[name+"|"+strings.ToLower(string(args[1]))]
	}
	var found []command.KeyArg
	if c != nil && c.Accepts(len(args)) {
		found, _ = c.KeysIn(args, nil)
	}
	if len(found) == 0 {
		return nil, permanentError{fmt.Errorf("the source ran %.100q, which Redstart cannot follow", args[0])}
	}
	j := &job{slot: slot.Of(args[found[0].Index]), deletes: name == "del" || name == "unlink" || name == "hdel"}
	for _, readOnly := range []bool{false, true} {
		j.written = len(j.keys)
		for _, k := range found {
			if (k.Flags&command.RO != 0) == readOnly {
				j.keys = append(j.keys, string(args[k.Index]))
			}
		}
	}
	return j, nil
}

// addProbedCommand adds the command to j in a transaction that first checks that its keys exist.
func (f *shardSync) addProbedCommand(j *job, name string, args [][]byte) {
	const noField = -2
	setsFieldTTL := strings.HasPrefix(name, "h") && (strings.Contains(name, "expire") || name == "hpersist")
	f.hasFieldTTLs = f.hasFieldTTLs || setsFieldTTL || name == "hgetex" || name == "hsetex" && !containsWord(args[2:3], "keepttl") ||
		name == "restore" && rdb.HasFieldTTLs(args[3])
	j.add([]byte("MULTI"))
	exists := [][]byte{[]byte("EXISTS")}
	for _, key := range j.keys {
		exists = append(exists, []byte(key))
	}
	j.add(exists...)
	fields := fieldsRead(name, args)
	if f.hasFieldTTLs && fields != nil {
		j.add(append([][]byte{[]byte("HPTTL"), args[1], []byte("FIELDS"), []byte(strconv.Itoa(len(fields)))}, fields...)...)
	}
	j.add(args...)
	j.add([]byte("EXEC"))
	probesFields := setsFieldTTL || f.hasFieldTTLs && fields != nil
	j.mayDiffer = func(exec resp.Value) bool {
		return len(exec.Elems) < 2 || exec.Elems[0].Int != int64(len(j.keys)) || slices.ContainsFunc(exec.Elems, resp.Value.IsError) ||
			probesFields && slices.ContainsFunc(exec.Elems[1].Elems, func(v resp.Value) bool { return v.Int == noField })
	}
}

// fieldsRead returns the fields of a hash on whose values or TTLs a write depends.
func fieldsRead(name string, args [][]byte) (fields [][]byte) {
	if name == "hincrby" || name == "hincrbyfloat" {
		return args[2:3]
	}
	if name != "hsetex" && name != "hgetex" {
		return nil
	}
	word := 2 + slices.IndexFunc(args[2:], func(arg []byte) bool { return resp.Is(arg, "fields") })
	if word < 2 || word+2 >= len(args) || name == "hsetex" && !containsWord(args[2:word], "keepttl", "fxx") {
		return nil
	}
	step := 1
	if name == "hsetex" {
		step = 2
	}
	for i := word + 2; i < len(args); i += step {
		fields = append(fields, args[i])
	}
	return fields
}

func containsWord(args [][]byte, words ...string) bool {
	return slices.ContainsFunc(args, func(arg []byte) bool {
		return slices.ContainsFunc(words, func(word string) bool { return resp.Is(arg, word) })
	})
}
