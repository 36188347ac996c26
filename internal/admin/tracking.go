package admin

import (
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/engine"
	"github.com/redstart-db/redstart/internal/engine/command"
	"github.com/redstart-db/redstart/internal/engine/tracking"
)

func trackingSubcommands() []engine.Command {
	return []engine.Command{
		{Name: "TRACKING <ON|OFF> [REDIRECT <id>] [BCAST] [PREFIX <prefix>] ... [OPTIN|OPTOUT] [NOLOOP]",
			Arity: -3, Flags: noScript, Run: clientTracking,
			Since: "6.0.0", Summary: "Enables invalidation messages for when keys that the client may have cached change."},
		{Name: "CACHING <YES|NO>", Arity: 3, Flags: noScript, Run: clientCaching,
			Since: "6.0.0", Summary: "Sets whether the keys of the next command are to be tracked."},
		{Name: "GETREDIR", Arity: 2, Flags: noScript, Run: clientGetRedirect,
			Since: "6.0.0", Summary: "Returns the ID of the connection that gets this one's invalidations."},
		{Name: "TRACKINGINFO", Arity: 2, Flags: noScript, Run: clientTrackingInfo,
			Since: "6.2.0", Summary: "Returns the connection's tracking options."},
	}
}

func clientTracking(c *engine.Call) error {
	o, err := trackingOptions(c)
	switch {
	case err != nil:
		return err
	case c.Is(2, "off"):
		c.Client.StopTracking()
		return replyOK(c)
	case !c.Is(2, "on"):
		return command.ErrSyntax
	}
	if err := checkTracking(c.Client.Tracking(), &o); err != nil {
		return err
	}
	c.Client.Track(o)
	return replyOK(c)
}

func trackingOptions(c *engine.Call) (o tracking.Options, err error) {
	for i := 3; i < len(c.Args); i++ {
		switch more := i+1 < len(c.Args); {
		case c.Is(i, "redirect") && more:
			i++
			if o.Redirect != 0 {
				return o, command.Error("ERR A client can only redirect to a single other client")
			}
			if o.Redirect, err = c.Int(i); err != nil {
				return o, err
			}
			if c.Engine.Client(o.Redirect) == nil {
				return o, command.Error("ERR The client ID you want redirect to does not exist")
			}
		case c.Is(i, "prefix") && more:
			i++
			o.Prefixes = append(o.Prefixes, string(c.Args[i]))
		case c.Is(i, "bcast"):
			o.Broadcast = true
		case c.Is(i, "optin"):
			o.OptIn = true
		case c.Is(i, "optout"):
			o.OptOut = true
		case c.Is(i, "noloop"):
			o.NoLoop = true
		default:
			return o, command.ErrSyntax
		}
	}
	return o, nil
}

// maxPrefixes bounds a client's prefixes, since every write is checked against each.
const maxPrefixes = 4096

// checkTracking returns why o cannot follow old, which is nil if tracking is off.
func checkTracking(old, o *tracking.Options) error {
	const restart = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch {
	case !o.Broadcast && len(o.Prefixes) > 0:
		return command.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case old != nil && old.Broadcast != o.Broadcast:
		return command.Error("ERR You can't switch BCAST mode on/off" + restart)
	case o.Broadcast && (o.OptIn || o.OptOut):
		return command.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case o.OptIn && o.OptOut:
		return command.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case old != nil && (o.OptIn && old.OptOut || o.OptOut && old.OptIn):
		return command.Error("ERR You can't switch OPTIN/OPTOUT mode" + restart)
	}
	var existing []string
	if old != nil {
		existing = old.Prefixes
	}
	if len(existing)+len(o.Prefixes) > maxPrefixes {
		return command.Errorf("ERR A client may track at most %d prefixes", maxPrefixes)
	}
	return checkPrefixes(existing, o.Prefixes)
}

// checkPrefixes refuses two prefixes of which one begins with the other. In
// sorted order some such pair is adjacent, if there is any.
func checkPrefixes(existing, added []string) error {
	const overlap = "ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."
	all := slices.Concat(added, existing)
	sorted := slices.Sorted(slices.Values(all))
	for i := 1; i < len(sorted); i++ {
		a, b := sorted[i-1], sorted[i]
		if !strings.HasPrefix(b, a) {
			continue
		}
		if slices.Index(all, b) < slices.Index(all, a) {
			a, b = b, a
		}
		if slices.Contains(existing, b) {
			return command.Errorf(overlap, a, "an existing", b)
		}
		return command.Errorf(overlap, a, "another provided", b)
	}
	return nil
}

func clientCaching(c *engine.Call) error {
	t := c.Client.Tracking()
	switch yes, no := c.Is(2, "yes"), c.Is(2, "no"); {
	case t == nil:
		return command.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case yes && !t.OptIn:
		return command.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !t.OptOut:
		return command.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case !yes && !no:
		return command.ErrSyntax
	}
	t.Caching = true
	return replyOK(c)
}

func clientGetRedirect(c *engine.Call) error {
	if t := c.Client.Tracking(); t != nil {
		c.Reply.Int64(t.Redirect)
	} else {
		c.Reply.Int(-1)
	}
	return nil
}

func clientTrackingInfo(c *engine.Call) error {
	t, flags := c.Client.Tracking(), []string{"on"}
	if t == nil {
		t, flags = &tracking.Options{Redirect: -1}, []string{"off"}
	}
	add := func(set bool, name string) {
		if set {
			flags = append(flags, name)
		}
	}
	add(t.Broadcast, "bcast")
	add(t.OptIn, "optin")
	add(t.OptIn && t.Caching, "caching-yes")
	add(t.OptOut, "optout")
	add(t.OptOut && t.Caching, "caching-no")
	add(t.NoLoop, "noloop")
	add(t.Broken, "broken_redirect")
	replyFields(c, "flags", func() { replySet(c, flags) }, "redirect", t.Redirect, "prefixes", t.Prefixes)
	return nil
}
