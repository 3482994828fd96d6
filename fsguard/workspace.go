//go:build linux

package fsguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/feed"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/mount"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// sandboxPath is where commands see the workspace, besides the folder's own path.
const sandboxPath = "/workspace"

// Workspace is one session's view of a folder. It is safe for concurrent use.
type Workspace struct {
	// The Rules and Review of config change, under the tree's Tx.
	config  Config
	folder  *beneath.Root
	delta   *delta.Delta
	history *history.Store
	tree    *tree.Tree
	feed    *feed.Feed
	events  *eventQueue
	git     *guard.Git

	// folderStat and folderID describe the directory that was opened as the folder.
	folderStat unix.Stat_t
	folderID   folderID
	// folderGone is set once the owner has been warned that the folder left its place.
	folderGone atomic.Bool

	stop       context.CancelFunc
	background sync.WaitGroup
	// inspected is closed once the warnings about the rules and the repositories are queued.
	inspected chan struct{}
	expiry    expiry
	closing   sync.Once

	// Only the holder of the tree's Tx uses the rest.

	authorship
	// unacknowledged names a session whose receipt must not be dropped before the
	// delta's journal has caught up.
	unacknowledged string
	// lastHeld lists what gitHolds last held. It is nil before the first call.
	lastHeld []string
}

// Open opens a session's workspace, and finishes whatever a crash cut short. It
// does not walk the folder.
func Open(config Config) (_ *Workspace, err error) {
	config.Session = cmp.Or(config.Session, "default")
	config.Folder, err = filepath.Abs(config.Folder)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &Workspace{config: config, stop: stop, events: &eventQueue{handle: config.OnEvent}}
	if err := w.open(ctx); err != nil {
		w.Close()
		return nil, fmt.Errorf("opening the workspace: %w", err)
	}
	w.inspected = make(chan struct{})
	if config.OnEvent == nil {
		close(w.inspected)
		return w, nil
	}
	w.background.Go(func() { w.inspect(ctx) })
	if !config.Exclusive {
		w.background.Go(func() { w.watchFolder(ctx) })
	}
	return w, nil
}

// inspect warns of what the rules and the repositories expose. It judges many files,
// which the first request need not wait for.
func (w *Workspace) inspect(ctx context.Context) {
	defer close(w.inspected)
	defer w.tree.Recover()
	for _, warning := range w.git.Warnings(ctx) {
		w.warn(warning)
	}
	for _, warning := range w.Exposures(ctx) {
		w.warn(warning)
	}
}

func (w *Workspace) open(ctx context.Context) (err error) {
	config := &w.config
	w.folder, err = beneath.Open(config.Folder)
	if err != nil {
		return err
	}
	w.folderID = identifyFolder(w.folder)
	w.folderStat, err = w.folder.Lstat(".")
	if err != nil {
		return err
	}
	realFolder, err := filepath.EvalSymlinks(config.Folder)
	if err != nil {
		return err
	}
	if err := config.checkStateDirs(realFolder); err != nil {
		return err
	}
	letterCase := caseOf(w.folder)
	w.git, err = guard.OpenGit(ctx, w.folder, realFolder, config.GitDir)
	if err != nil {
		return err
	}
	if config.Rules == nil {
		config.Rules, err = rules.New(rules.DefaultPreset)
		if err != nil {
			return err
		}
	}
	config.Rules = w.adapted(config.Rules, letterCase)
	historyDir, err := w.historyDir()
	if err != nil {
		return err
	}
	w.history, err = history.Open(w.folder, historyDir, w.historyOptions())
	if err != nil {
		return err
	}
	var lost []string
	w.delta, lost, err = delta.Open(deltaDir(config.StateDir))
	if err != nil {
		return err
	}
	if len(lost) > 0 {
		w.warn(fmt.Sprintf("The uncommitted changes to %s are missing from the state directory, "+
			"as after a power cut. The folder's own versions are intact.", describePaths(lost)))
	}
	w.tree, err = tree.New(tree.Config{
		Folder: w.folder, Delta: w.delta, Conventions: w.git,
		MaxDelta: config.MaxDelta, Exclusive: config.Exclusive,
		Aliases: []string{config.Folder, realFolder, sandboxPath}, Case: letterCase,
		Changed: w.changed, Warn: w.warn, Refused: func(path string) { w.events.send(Event{Refused: path}) },
	}, config.Rules)
	if err != nil {
		return err
	}
	w.git.Before, w.git.After = w.tree.Bare(), w.tree.Unruled()
	w.git.Unreadable, w.git.Warn = w.unreadable, w.warn
	w.git.KeepEvidenceIn(historyDir)
	w.feed = feed.New(w.tree.View(), w.folder, config.Exclusive, w.warn)
	return w.recover()
}

func (w *Workspace) unreadable(path string, isDir bool) bool {
	return w.tree.Level(path, isDir) < rules.Read
}

func (w *Workspace) linksToSecret(path string, stat *unix.Stat_t) bool {
	return w.tree.LinksToSecret(path, stat)
}

// checkStateDirs refuses to keep state where the agent could reach it.
func (c *Config) checkStateDirs(realFolder string) error {
	for _, dir := range []string{c.StateDir, c.HistoryDir} {
		realDir, err := beneath.Resolve(dir)
		if err != nil {
			return err
		}
		if dir == "" || realFolder == "/" || subpath.Within(realDir, realFolder) {
			return fmt.Errorf("the state directory %q must lie outside the folder; "+
				"set XDG_STATE_HOME to another place", dir)
		}
	}
	return nil
}

// caseOf finds out, without writing, whether the folder ignores letter case.
func caseOf(folder *beneath.Root) tree.Case {
	entries, _ := folder.ReadDir(".")
	for _, entry := range entries {
		other := strings.Map(swapCase, entry.Name)
		_, err := folder.Lstat(entry.Name)
		if err == nil && other != entry.Name && !strings.ContainsRune(other, '\uFFFD') {
			_, err := folder.Lstat(other)
			listed := func(e beneath.DirEntry) bool { return e.Name == other }
			if err != nil || slices.ContainsFunc(entries, listed) {
				return tree.MindsCase
			}
			return tree.IgnoresCase
		}
	}
	// With no name to try, only a filesystem that is known to mind case is trusted to.
	const casefoldFlag = 0x40000000
	if flags, _ := unix.IoctlGetUint32(folder.FD(), unix.FS_IOC_GETFLAGS); flags&casefoldFlag != 0 {
		return tree.IgnoresCase
	}
	switch filesystemType(folder) {
	case unix.EXT4_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.TMPFS_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return tree.MindsCase
	}
	return tree.MayIgnoreCase
}

func swapCase(r rune) rune {
	if lower := r | 0x20; 'a' <= lower && lower <= 'z' {
		return r ^ 0x20
	}
	return r
}

// Serve shows the workspace to commands. It answers the FUSE mount behind device, a
// descriptor of /dev/fuse, which it closes even if it fails. The mount needs the
// options default_permissions, nosuid, nodev and max_read=1048576. Every file is
// reported as owned by this process's user and group.
//
// Whoever made the mount ends it. Wait returns once it is gone, and the workspace
// can be served again or closed.
//
// This process must not use the mount: a child that starts inside it, or a page
// fault on it, can wait for a thread that is waiting for them.
func (w *Workspace) Serve(device int) (wait func(), err error) { return mount.Serve(w.tree, device) }

// WarnOfHistory sends a warning if git's history holds the content of a file that
// the agent may not read. It takes as long as the history is, or until ctx ends.
// Unless ctx ends, every warning of the start has been queued when it returns.
func (w *Workspace) WarnOfHistory(ctx context.Context) {
	defer func() {
		select {
		case <-w.inspected:
		case <-ctx.Done():
		}
	}()
	warning := w.git.HistoryWarning(ctx)
	if warning != "" && !errors.Is(context.Cause(ctx), ErrNotShared) {
		w.warn(warning)
	}
}

func (w *Workspace) warn(sentence string) { w.events.send(Event{Warning: sentence}) }

// report sends an outcome that no caller is waiting for, unless it is empty.
func (w *Workspace) report(outcome Outcome) {
	if outcome.State != "" {
		w.events.send(Event{Background: &outcome})
	}
}

// Close releases the workspace, once any mount has ended. It first commits what
// background processes have written. Other changes wait for the next Open.
func (w *Workspace) Close() error {
	w.closing.Do(func() {
		w.stop()
		if w.tree != nil {
			w.commitQuiet(true)
			w.feed.Close()
			w.tree.Close()
		}
		w.background.Wait()
		w.events.close()
		if w.delta != nil {
			w.delta.Close()
		}
		if w.history != nil {
			w.history.Close()
		}
		if w.folder != nil {
			w.folder.Close()
		}
		if w.git != nil {
			w.git.Close()
		}
	})
	return nil
}

// describePaths names the first few paths, for a sentence.
func describePaths(paths []string) string {
	const most = 3
	names := strings.Trim(fmt.Sprintf("%q", paths[:min(len(paths), most)]), "[]")
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", names, len(paths)-most)
	}
	return names
}
