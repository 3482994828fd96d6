//go:build linux

// Package daemon shares a folder with an agent. It takes requests, runs each
// once in a guarded workspace or its sandbox, and reports what happens as events.
//
// A program that embeds it calls [Init] first in main, then [Start], and then
// [Daemon.Listen] to serve a pairing or [Daemon.Do] to send requests itself.
// Package local does the latter for an agentlink client.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// Init must be the first call in main, and in TestMain. The sandbox's helper is
// the running program started again, and in that copy Init does not return.
func Init() { runtime.Init() }

// historySearch bounds the search of git history for hidden files.
const historySearch = time.Minute

// Config describes a daemon. Its zero value shares the current folder under the
// default preset, with no network.
type Config struct {
	// Folder is the folder to share.
	Folder string
	// Name tells several sessions on one folder apart. The same Folder and Name
	// resume the same session.
	Name string
	// StateDir replaces $XDG_STATE_HOME/towline. It must lie outside Folder.
	StateDir string

	// Preset names the rules to start from, and Rules come after it.
	Preset string
	Rules  []rules.Rule
	// SettingsFiles name the files that this configuration came from. The agent
	// can never write them, so that it cannot loosen its next session.
	SettingsFiles []string
	// Commit says when changes reach the folder. Empty means as at the session's
	// last start, so that leaving it out cannot land what waits for review.
	Commit CommitMode
	// MaxDelta bounds the bytes that are not yet committed. Zero means no bound.
	MaxDelta int64

	// Sandbox describes where commands run. The daemon fills in its Folder,
	// StateDir, ServeMount, AskHost and Hosted.
	Sandbox runtime.Config
	// Lazy starts the sandbox with the first command rather than with the daemon.
	Lazy bool
	// Hosted is for a folder that a server keeps for a tenant, and that only this
	// daemon changes. Commands see it at /workspace alone, get nothing from the
	// operator's home or git settings, and there is no socket for owner's commands.
	Hosted bool

	// Approve says what waits for [Daemon.Decide].
	Approve []ApprovalKind
	// ApprovalTimeout is how long that waits before it is denied. Zero means ten minutes.
	ApprovalTimeout time.Duration

	// OnEvent hears of all that happens. It is called concurrently, on the path
	// of the agent's requests, so it must not block or call the daemon.
	OnEvent func(Event)
}

// CommitMode says when the agent's changes reach the folder.
type CommitMode string

// A new session's mode is CommitAuto.
const (
	CommitAuto   CommitMode = "auto"   // before the request's result is sent
	CommitReview CommitMode = "review" // when the owner applies them
)

// Daemon is one running session. It is safe for concurrent use.
type Daemon struct {
	config     Config
	session    session.Session
	started    time.Time
	gitOwner   git.Owner
	workspace  *fsguard.Workspace
	dispatcher *dispatch.Dispatcher
	audit      *audit.Log

	sandbox   sandboxSlot
	link      linkSlot
	gate      gate
	approvals approvals
	requests  requests
	commands  commands
	shells    shells
	tunnels   tunnels
	uploads   uploads

	pausing     sync.Mutex
	lock        *os.File
	stopControl func()
	// life ends when the daemon closes, which then waits for background.
	life       context.Context
	endLife    context.CancelFunc
	background sync.WaitGroup
	closed     atomic.Bool
	unpaired   atomic.Bool
}

// Start opens the session, finishing whatever a crash left undone, and starts
// its sandbox. The context governs only the starting.
func Start(ctx context.Context, config Config) (_ *Daemon, err error) {
	d := &Daemon{config: config, started: time.Now()}
	if d.session, err = session.Locate(config.StateDir, config.Folder, config.Name); err != nil {
		return nil, err
	}
	if d.config.Commit, err = commitMode(config.Commit, d.session); err != nil {
		return nil, err
	}
	policy, err := d.policy()
	if err != nil {
		return nil, err
	}
	workspace, err := d.session.Workspace(policy)
	if err != nil {
		return nil, err
	}
	if d.lock, err = d.session.Lock(); err != nil {
		return nil, err
	}
	d.audit = audit.New(d.session.Path(audit.Dir))
	d.life, d.endLife = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			d.Close()
		}
	}()

	if err := d.loadApprovals(); err != nil {
		return nil, err
	}
	if !config.Hosted {
		d.gitOwner = git.LoadOwner(d.session.Folder)
	}
	d.uploads.dir = d.session.Path("uploads")
	d.uploads.sweepLocked(uploadLife)
	workspace.MaxDelta, workspace.Background, workspace.OnEvent = config.MaxDelta, d.sandbox.active, d.workspaceEvent
	workspace.Exclusive = config.Hosted
	if d.workspace, err = fsguard.Open(workspace); err != nil {
		return nil, err
	}
	if !config.Lazy {
		if _, err := d.startedSandbox(ctx); err != nil {
			return nil, err
		}
	}
	if err := d.session.SavePolicy(policy); err != nil {
		return nil, err
	}
	d.dispatcher, err = dispatch.Open(d.session.Path("journal"), d.handle, dispatch.Options{
		OnRefused: d.reportRefused, OnUnpair: d.unpair,
		OnPanic: func(req *protocol.Request, value any, stack []byte) {
			d.emit(Event{Kind: EventWarning, Message: fmt.Sprintf("%s hit a fault in Towline: %v\n%s", req.Type, value, stack)})
		},
	})
	if err != nil {
		return nil, err
	}
	if config.Hosted {
		return d, nil
	}
	if d.stopControl, err = owner.Serve(d.session, d.control); err != nil {
		return nil, err
	}
	if config.OnEvent != nil {
		d.background.Go(func() {
			ctx, cancel := context.WithTimeout(d.life, historySearch)
			defer cancel()
			d.workspace.WarnOfHistory(ctx)
		})
	}
	return d, nil
}

func commitMode(given CommitMode, s session.Session) (CommitMode, error) {
	if given == CommitAuto || given == CommitReview {
		return given, nil
	} else if given != "" {
		return "", fmt.Errorf("there is no commit mode %q; use %s or %s", given, CommitAuto, CommitReview)
	}
	last, err := s.Policy()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	} else if last.Review {
		return CommitReview, nil
	}
	return CommitAuto, nil
}

func (d *Daemon) policy() (session.Policy, error) {
	policy := session.Policy{Preset: d.config.Preset, Rules: d.config.Rules, Review: d.config.Commit == CommitReview}
	settings := append([]string{}, d.config.SettingsFiles...)
	if dir, err := statefile.SettingsDir(); err == nil {
		settings = append(settings, dir)
	}
	for _, path := range settings {
		names, err := session.Routes(path)
		if err != nil {
			return policy, err
		}
		for _, name := range names {
			if inside, ok := subpath.Relative(name, d.session.Folder); ok {
				policy.Settings = append(policy.Settings, inside)
			}
		}
	}
	return policy, nil
}

// Do runs a request for a caller in this process, and never returns nil. If ctx
// ends, the request is canceled.
func (d *Daemon) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	return d.dispatcher.Do(ctx, req)
}

// Workspace lets the owner look at files, changes and commits. To change them,
// use [Daemon.Apply], [Daemon.Discard] and [Daemon.Undo], which are logged.
func (d *Daemon) Workspace() *fsguard.Workspace { return d.workspace }

// Close interrupts the running requests and ends the sandbox. When it returns,
// no process, mount or goroutine is left. What was not committed stays in the
// session for its next start.
func (d *Daemon) Close() error {
	if d.closed.Swap(true) {
		return nil
	}
	var errs []error
	d.endLife()
	if d.stopControl != nil {
		d.stopControl()
	}
	if d.dispatcher != nil {
		errs = append(errs, d.dispatcher.Close())
	}
	d.link.close()
	d.tunnels.closeAll()
	errs = append(errs, d.sandbox.close())
	d.commands.releaseAll()
	d.background.Wait()
	if d.workspace != nil {
		errs = append(errs, d.workspace.Close())
	}
	return errors.Join(append(errs, d.audit.Close(), d.lock.Close())...)
}
