//go:build linux

package daemon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/daemon/internal/access"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/protocol"
)

// How long a grant lasts, as in [protocol.Result.Granted].
const (
	grantedOnce   = "once"
	grantedForRun = "run"
	grantedAlways = "always"
)

// onceAtMost ends a grant for one use that no command has taken up.
const onceAtMost = 10 * time.Minute

// grant is access that the owner gave when the agent asked for it.
type grant struct {
	session.Grant
	lasts string
	// taken means that a command is having the one use.
	taken atomic.Bool
}

func (g *grant) source() string {
	if g.lasts == grantedForRun {
		return "granted for this run"
	}
	return "granted " + g.lasts
}

func (f *inForce) ruleSet(policy session.Policy) (*rules.Set, error) {
	set, err := policy.RuleSet()
	if err != nil {
		return nil, err
	}
	for _, g := range f.paths() {
		set = set.Granting(g.Path, g.Level, g.source()+" when the agent asked")
	}
	return set, nil
}

// paths returns the grants of paths.
func (f *inForce) paths() []*grant {
	return without(f.grants, func(g *grant) bool { return g.Path == "" })
}

// lasting returns the grants that outlast the daemon.
func (f *inForce) lasting() (always []session.Grant) {
	for _, g := range f.grants {
		if g.lasts == grantedAlways {
			always = append(always, g.Grant)
		}
	}
	return always
}

func without(grants []*grant, drop func(*grant) bool) []*grant {
	return slices.DeleteFunc(slices.Clone(grants), drop)
}

// storedGrants returns the grants that outlast a daemon, for a start under policy.
func (d *Daemon) storedGrants(policy session.Policy) (grants []*grant, err error) {
	stored, err := d.session.Grants()
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	for _, g := range stored {
		grants = append(grants, &grant{Grant: g, lasts: grantedAlways})
	}
	last, err := d.session.Policy()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return withoutOverruled(grants, settings.Compare(pathSettings(last), pathSettings(policy)).Added), nil
}

func pathSettings(policy session.Policy) config.Settings {
	all := config.Settings{{Name: "preset", Value: policy.Preset}}
	for _, rule := range policy.Rules {
		all = append(all, config.Setting{Name: "rule", Value: rule.String()})
	}
	for _, path := range policy.Write {
		all = append(all, config.Setting{Name: "write", Value: path})
	}
	return all
}

// withoutOverruled drops the grants of paths that a new rule, preset or --write could mean to limit:
// the owner's last word counts.
func withoutOverruled(grants []*grant, added []settings.Entry) []*grant {
	return without(grants, func(g *grant) bool {
		return g.Path != "" && slices.ContainsFunc(added, g.isOverruledBy)
	})
}

func (g *grant) isOverruledBy(e settings.Entry) bool {
	if e.Name != "rule" {
		return e.Name == "preset" || e.Name == "write" && g.Level == rules.Write
	}
	rule, err := rules.Parse(e.Value, settings.BySet)
	if err != nil || rule.Level >= g.Level {
		return false
	}
	set, err := rules.New(rules.DefaultPreset, rule)
	if err != nil {
		return false
	}
	decider := set.Explain(g.Path, true).Rule
	return decider != nil && *decider == rule
}

// changeGrants puts in force what edit makes of the grants.
func (d *Daemon) changeGrants(edit func([]*grant) []*grant) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	last := d.inForce.Load()
	grants := edit(slices.Clone(last.grants))
	if slices.Equal(grants, last.grants) || d.life.Err() != nil {
		return nil
	}
	return d.putInForceLocked(&inForce{last.config, grants}, false)
}

// addGrant adds nothing once ctx has ended, since a revoke cancels requests before it ends the grants.
func (d *Daemon) addGrant(ctx context.Context, g *grant) error {
	var canceled error
	err := d.changeGrants(func(grants []*grant) []*grant {
		canceled = ctx.Err()
		if canceled != nil {
			return grants
		}
		return append(grants, g)
	})
	if err := cmp.Or(canceled, err); err != nil {
		return err
	}
	d.emit(Event{Kind: EventSettings, Message: g.source() + ": " + access.Describe(g.Grant)})
	if g.lasts != grantedOnce {
		return nil
	}
	d.background.Go(func() {
		defer d.contain()
		unused, timer := d.gate.WithTimeout(d.life, onceAtMost, nil)
		defer timer.Close()
		<-unused.Done()
		if !g.taken.Load() {
			d.endGrant(g)
		}
	})
	return nil
}

func (d *Daemon) endGrant(g *grant) {
	found := false
	err := d.changeGrants(func(grants []*grant) []*grant {
		found = slices.Contains(grants, g)
		return without(grants, func(other *grant) bool { return other == g })
	})
	if err != nil {
		d.warn("A grant for one use may not have ended: " + err.Error())
	} else if found && d.life.Err() == nil {
		d.emit(Event{Kind: EventSettings, Message: "the grant for one use has ended: " + access.Describe(g.Grant)})
	}
}

// spending wraps a handler, so that a grant for one use ends with the request that uses it:
// the next command, or the next file operation that needs it.
func (d *Daemon) spending(run func(context.Context, *family.Call) error) func(context.Context, *family.Call) error {
	return func(ctx context.Context, c *family.Call) error {
		once := without(d.inForce.Load().grants, func(g *grant) bool { return g.lasts != grantedOnce })
		if c.Type == protocol.OpExec {
			once = without(once, func(g *grant) bool { return g.taken.Swap(true) })
		}
		c.InTurn = len(once) > 0 // or two reads of a batch could share one grant
		err := run(ctx, c)
		for _, g := range once {
			if c.Type == protocol.OpExec || err == nil && !g.taken.Load() && d.usesUp(g, c) {
				d.endGrant(g)
			}
		}
		return err
	}
}

// usesUp reports whether a file operation has done what a path was granted for.
func (d *Daemon) usesUp(g *grant, c *family.Call) bool {
	names := func(given string) bool {
		path, ok := access.Relative(given, d.roots())
		return ok && given != "" && (g.Path == "." || subpath.Within("/"+path, "/"+g.Path))
	}
	if g.Path == "" || !names(c.Path) && !names(c.To) {
		return false
	}
	if g.Level == rules.Write {
		return ops.Of(c.Type).Approval == ops.AsWrite
	}
	size := c.Result.Size
	return c.Type == protocol.OpRead && size != nil && c.Offset+int64(len(c.Result.Content)) >= *size
}
