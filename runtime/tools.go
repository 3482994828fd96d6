//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// mayRunPython matches a script that names one of Python's tools, or something that runs other programs.
// Only such a script waits for a search of the folder.
var mayRunPython = lazy.Regexp(
	`\b(uvx?|py\w*|\w*env|poetry|pdm|hatch|[tn]ox|make|just|task|npm|pnpm|yarn|(ba)?sh)\b|(^|[\s;&|(])\./`)

// tools keeps a sandbox's toolchains the same as the owner's.
type tools struct {
	owner toolchain.Owner
	plan  atomic.Pointer[toolchain.Plan]
	// told holds the notices of withheld settings that a result has had.
	told sync.Map
	// failed is set by a command that may have missed something in a shared cache.
	failed atomic.Bool
	// fixed and mounted, which has the trees by target, describe the current sandbox. Sandbox.life guards them.
	fixed   fixedMounts
	mounted map[string]mountedTree

	// mu orders refreshes, and guards the rest. It is taken before Sandbox.life.
	mu     sync.Mutex
	layout toolchain.Layout
	finder toolchain.VenvFinder
	// behind has the targets at which the sandbox still differs from plan.
	behind []string
}

// A mountedTree tells a tree from a later one at its target.
type mountedTree struct {
	backend.Tree
	inodes []uint64
	// modified is the time of a layered tree's top directory.
	modified time.Time
}

func newTools(c Config, dirs stateDirs, given []mount) (*tools, error) {
	t := &tools{owner: c.owner(), layout: toolchain.Layout{
		System:  systemDirs,
		Home:    c.plainHome(),
		Scratch: dirs.scratch + "/toolchain",
		Image:   c.Kind == Docker,
		Tenant:  c.Hosted,
		Caches:  c.ShareCaches,
		Since:   createdAt(filepath.Dir(c.StateDir)),
	}}
	if home := t.owner.Getenv("HOME"); c.Hosted && home != "" {
		t.owner.Private = append(t.owner.Private, home)
	}
	for _, m := range given {
		// A home beneath a mount is covered.
		if toolchain.RealPath(m.target) == m.source && !subpath.Within(c.home(), m.target) {
			t.layout.Given = append(t.layout.Given, m.target)
		}
	}
	plan, err := t.owner.Discover(t.layout)
	t.plan.Store(&plan)
	return t, err
}

// createdAt returns a time long past if the filesystem does not say.
func createdAt(dir string) time.Time {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_BTIME, &stat)
	if err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Unix(1, 0)
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}

// toolMounts lists what the latest plan adds to the sandbox.
func (s *Sandbox) toolMounts() (mounts []mount, err error) {
	plan := s.host.tools.plan.Load()
	for _, target := range plan.Private {
		source := backend.DirFor(s.config.StateDir+"/private", target)
		if err := os.MkdirAll(source, 0o700); err != nil {
			return nil, err
		}
		mounts = append(mounts, mount{source: source, target: target, writable: true})
	}
	for _, m := range plan.Mounts {
		// The owner may have removed it since.
		if exists(m.Source) {
			mounts = append(mounts, mount{source: m.Source, target: m.Target, layered: m.Layered, tool: true})
		}
	}
	return mounts, nil
}

// treesOf gathers the toolchains among mounts, which has parents first.
func treesOf(mounts []mount) map[string]mountedTree {
	trees := map[string]mountedTree{}
	tops := map[string]string{} // each target to the top of its tree, or to "" if it is in none
	for _, m := range mounts {
		tops[m.target] = ""
		if !m.tool {
			continue
		}
		top := m.target
		for dir := filepath.Dir(m.target); dir != "/"; dir = filepath.Dir(dir) {
			if parentsTop, isMount := tops[dir]; isMount {
				if parentsTop != "" {
					top = parentsTop
				}
				break
			}
		}
		tops[m.target] = top
		tree := trees[top]
		tree.Tree = append(tree.Tree, m.forBackend())
		tree.inodes = append(tree.inodes, toolchain.Inode(m.source))
		if m.layered && top == m.target {
			if info, err := os.Stat(m.source); err == nil {
				tree.modified = info.ModTime()
			}
		}
		trees[top] = tree
	}
	return trees
}

// prepareTools brings the sandbox's toolchains up to date for a script. It returns the script's
// variables, and a function that adds to its Exit what it lacked. The caller holds no lock.
func (s *Sandbox) prepareTools(
	ctx context.Context, script string, env map[string]string,
) (map[string]string, func(*Exit, *Output)) {
	if s.config.Hosted || ctx.Value(probing{}) != nil {
		return env, func(*Exit, *Output) {}
	}
	t := s.host.tools
	python := mayRunPython().MatchString(script)
	behind, err := s.refreshTools(ctx, python)
	plan := t.plan.Load()
	stranded := s.strandedVenvs(ctx, plan.Venvs, behind, python)
	return protect(stranded, env), func(exit *Exit, output *Output) {
		if exit.Code != 0 && s.config.ShareCaches {
			t.failed.Store(true)
		}
		notices := slices.Concat(explainBehind(behind, err), explainMissing(script, plan.Missing))
		if python || exit.Code != 0 {
			notices = append(notices, s.explainStranded(stranded)...)
		}
		if len(notices) == 0 && exit.Code != 0 && output != nil {
			notices = s.explainFailure(script, exit.Code, output.View(maxExplained), plan)
		}
		exit.Refusals = slices.Concat(exit.Refusals, notices, t.explainWithheld(script, plan, exit, output))
	}
}

// refreshTools plans again if the owner's toolchains have changed, and returns the targets that the
// sandbox could not be given.
func (s *Sandbox) refreshTools(ctx context.Context, findVenvs bool) (behind []string, err error) {
	t := s.host.tools
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.plan.Load()
	stale := last.Stale()
	if findVenvs {
		venvs := t.finder.Find(s.config.Folder)
		stale = stale || !slices.Equal(venvs, t.layout.Venvs)
		t.layout.Venvs = venvs
	}
	failed := t.failed.Swap(false)
	if !stale && !failed && t.behind == nil {
		return nil, nil
	}
	if stale {
		plan, err := t.owner.Discover(t.layout)
		if err != nil {
			return t.behind, err
		}
		t.plan.Store(&plan)
		settings := map[string][]byte{}
		for target := range last.Settings {
			settings[target] = nil
		}
		maps.Copy(settings, plan.Settings)
		_ = s.copySettings(settings) // see backendPlan
	}
	t.behind, err = s.updateMounts(ctx, failed)
	return t.behind, err
}

// updateMounts changes the mounts of the running sandbox. Where that cannot be done, it builds the
// sandbox again, provided that nothing runs in it.
func (s *Sandbox) updateMounts(ctx context.Context, rereadAll bool) (behind []string, err error) {
	s.life.Lock()
	defer s.life.Unlock()
	t, box := s.host.tools, s.current.Load()
	if box.dead() || s.open.Err() != nil {
		return nil, nil // the next is built from the new plan
	}
	mounts, err := s.arrange(t.fixed)
	if err != nil {
		return nil, err
	}
	wanted := treesOf(mounts)
	update, changed := difference(t.mounted, wanted, rereadAll)
	if len(changed)+len(update.Reread) == 0 {
		return nil, nil
	}
	// A tree that comes or goes would take with it any other mount beneath its target.
	holdsOther := slices.ContainsFunc(mounts, func(m mount) bool {
		return !m.tool && subpath.WithinAny(m.target, changed)
	})
	err = errors.ErrUnsupported
	if updater, ok := box.machine.(backend.Updater); ok && !holdsOther {
		err = updater.Update(update)
	}
	if err == nil || len(changed) == 0 {
		t.mounted = wanted
		return nil, nil
	}
	if s.resumed != nil || len(s.running) > 0 || s.Active() {
		return changed, nil
	}
	box.close()
	box, err = s.launch(ctx)
	if err != nil {
		return nil, fmt.Errorf("build the sandbox again: %w", err)
	}
	s.current.Store(box)
	return nil, nil
}

// difference returns the update that leads from one set of trees to another, and the targets that change.
func difference(mounted, wanted map[string]mountedTree, rereadAll bool) (update backend.Update, changed []string) {
	for target := range mounted {
		if _, stays := wanted[target]; !stays {
			update.Remove = append(update.Remove, target)
			changed = append(changed, target)
		}
	}
	for _, target := range slices.Sorted(maps.Keys(wanted)) {
		old, tree := mounted[target], wanted[target]
		switch {
		case !slices.Equal(old.Tree, tree.Tree) || !slices.Equal(old.inodes, tree.inodes):
			update.Add = append(update.Add, tree.Tree)
			changed = append(changed, target)
		case !old.modified.Equal(tree.modified):
			update.Reread = append(update.Reread, target)
			changed = append(changed, target)
		case rereadAll && tree.Tree[0].Layered:
			update.Reread = append(update.Reread, target)
		}
	}
	return update, changed
}
