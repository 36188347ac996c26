package importer

import (
	"bytes"
	"context"
	"errors"

	"github.com/redstart-db/redstart/internal/network/resp"
	"github.com/redstart-db/redstart/internal/network/respclient"
)

// restoreCommandNames undoes the source's rename-command in writes. COMMAND INFO of a
// new name gives the original one. A name that the source does not resolve is unchanged.
func (f *shardSync) restoreCommandNames(ctx context.Context, writes []resp.Command) error {
	for _, w := range writes {
		if len(w.Args) == 0 {
			continue
		}
		name := bytes.ToLower(w.Args[0])
		if commandTable()[string(name)] != nil {
			continue
		}
		original, cached := f.originalNames[string(name)]
		if !cached {
			reply, err := f.copier.Do(ctx, "COMMAND", "INFO", string(name))
			if err != nil && !errors.As(err, new(respclient.ReplyError)) {
				return err
			}
			original = name
			if len(reply.Elems) == 1 && len(reply.Elems[0].Elems) > 0 {
				original = reply.Elems[0].Elems[0].Text
			}
			f.originalNames[string(name)] = original
		}
		w.Args[0] = original
	}
	return nil
}
