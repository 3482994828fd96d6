//go:build linux

package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/browser"
	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/desktop"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/gitsettings"
	"github.com/towline-dev/towline/daemon/internal/processes"
	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/daemon/internal/sandbox"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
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
	// Write, unless it is empty, names the only paths that may change, relative to
	// Folder. Unlike a rule, it shows nothing that is hidden.
	Write []string
	// ShareGitDir shares the git directory of a linked worktree or submodule in a
	// session that began without it. A new session shares it anyway.
	ShareGitDir bool
	// SettingsFiles name the files that this configuration came from. The agent
	// can never write them, so that it cannot loosen its next session.
	SettingsFiles []string
	// SecretsFiles name the files that hold the values of Sandbox.Secrets. The agent can never read them.
	SecretsFiles []string
	// Commit says when changes reach the folder. Empty means as at the session's
	// last start, so that leaving it out cannot land what waits for review.
	Commit CommitMode
	// MaxDelta bounds the bytes that are not yet committed. Zero means no bound.
	MaxDelta int64
	// HistorySize, in bytes, and HistoryAge bound what is kept for undo. They are remembered
	// for the folder, and zero leaves one as it is: at first 1 GiB and 14 days.
	HistorySize int64
	HistoryAge  time.Duration

	// Sandbox describes where commands run. The daemon fills in its Folder,
	// StateDir, ServeMount, Echoes, Warming, Idle, AskHost, RequestAccess, OnSecretUse, OnPanic and Hosted.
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
	// AccessRequests lets the agent ask for a host, a port or a path, which then waits for [Daemon.Decide].
	AccessRequests bool
	// Direct says which servers are dialled when the agent offers a direct path. Empty means DirectAuto.
	Direct DirectMode

	// options, if set, let the owner's commands and console change this Config while the daemon runs.
	options options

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
	// config is as at the start. What the owner can change since is in inForce.
	config     Config
	session    session.Session
	started    time.Time
	gitDir     string
	git        *gitsettings.Settings
	workspace  *fsguard.Workspace
	dispatcher *dispatch.Dispatcher
	audit      *audit.Log

	sandbox   *sandbox.Lazy
	link      linkSlot
	gate      clock.Gate
	approvals *approvals.Queue
	requests  requests
	activity  activity
	record    record

	families  []family.Family
	handlers  family.Handlers
	processes *processes.Family
	browser   *browser.Family
	desktop   *desktop.Family
	programs  *programs.Survey

	// changing orders changes of settings, and guards the two fields after inForce.
	changing      sync.Mutex
	inForce       atomic.Pointer[inForce]
	policyInForce session.Policy
	awaitsQuiet   bool

	pausing     sync.Mutex
	lock        io.Closer
	stopControl func()
	// life ends when the daemon closes, which then waits for background.
	life       context.Context
	endLife    context.CancelCauseFunc
	background sync.WaitGroup
	closed     atomic.Bool
	unpaired   atomic.Bool
	// fault is set by the first panic.
	fault      atomic.Pointer[error]
	inspecting sync.Once
	inspected  chan struct{}
}

// Start opens the session, finishing whatever a crash left undone, and starts
// its sandbox. The context governs only the starting. A session that was left
// paused starts paused, as [Daemon.Status] shows.
func Start(ctx context.Context, config Config) (_ *Daemon, err error) {
	d := &Daemon{config: config, started: time.Now(), inspected: make(chan struct{})}
	d.sandbox = &sandbox.Lazy{Gate: &d.gate, Warn: d.warn, Replaced: func() {
		d.tellAgent("The sandbox was replaced, since the owner changed its mounts, limits or kind. " +
			"Its shells and background processes are gone, and its files are as they were")
	}}
	d.session, err = session.Locate(config.StateDir, config.Folder, config.Name)
	if err != nil {
		return nil, err
	}
	d.config.Commit, err = commitMode(config.Commit, d.session)
	if err != nil {
		return nil, err
	}
	var gitDir string
	if !config.Hosted {
		gitDir, err = d.session.GitDirToShare(config.ShareGitDir)
		if err != nil {
			return nil, err
		}
	}
	policy, err := d.policy(&d.config, gitDir)
	if err != nil {
		return nil, err
	}
	workspace, err := d.session.Workspace(policy)
	if err != nil {
		return nil, err
	}
	d.lock, err = d.session.Lock()
	if err != nil {
		return nil, err
	}
	d.audit = audit.New(d.session.Path(audit.Dir))
	d.life, d.endLife = context.WithCancelCause(context.Background())
	// Warming would slow a request that comes at once, so the start counts as activity.
	d.beginActivity()
	defer d.endActivity()
	if err := d.open(ctx, policy, workspace); err != nil {
		d.endLife(fsguard.ErrNotShared) // the search of git's history may have begun
		d.Close()
		return nil, err
	}
	d.beginInspecting()
	return d, nil
}

// open does the part of Start that needs the session's lock.
func (d *Daemon) open(ctx context.Context, policy session.Policy, workspace fsguard.Config) (err error) {
	d.openRecord()
	if err := d.openApprovals(); err != nil {
		return err
	}
	if !d.config.Hosted {
		paused, err := d.session.Paused()
		if err != nil {
			return err
		}
		d.gate.SetPaused(paused)
	}
	first := &inForce{config: d.config}
	first.grants, err = d.storedGrants(policy)
	if err != nil {
		return err
	}
	d.inForce.Store(first)
	d.policyInForce = policy
	workspace.Rules, err = first.ruleSet(policy)
	if err != nil {
		return err
	}
	workspace.MaxDelta = d.config.MaxDelta
	workspace.Exclusive = d.config.Hosted
	workspace.Background = d.sandbox.Active
	workspace.OnEvent = d.workspaceEvent
	d.workspace, err = fsguard.Open(workspace)
	if err != nil {
		return err
	}
	if err := d.workspace.SetHistoryLimits(d.config.HistorySize, d.config.HistoryAge); err != nil {
		return err
	}
	d.mountGitDir(policy.GitDir)
	d.git = gitsettings.Open(d.sandboxConfig(), d.session.Path("git"), d.warn)
	d.sandbox.Configure(d.git.Furnish(d.sandboxConfig()))
	d.openFamilies()
	asking := &accessFamily{Daemon: d}
	asking.Register(d.handlers)
	d.families = append(d.families, asking)
	if !d.config.Lazy {
		if _, err := d.sandbox.Start(ctx); err != nil {
			return err
		}
	}
	if err := d.session.SaveGrants(first.lasting()); err != nil {
		return err
	}
	if err := d.session.SavePolicy(policy); err != nil {
		return err
	}
	d.dispatcher, err = dispatch.Open(d.session.Path("journal"), d.handle, dispatch.Options{
		OnRefused: d.reportRefused,
		OnUnpair:  d.unpair,
		OnPanic:   func(req *protocol.Request, value any, stack []byte) { d.panicked(req.Type, value, stack) },
	})
	if err != nil || d.config.Hosted {
		return err
	}
	d.stopControl, err = owner.Serve(d.session, d.control)
	return err
}

// beginInspecting starts the search of git's history, unless it has begun.
func (d *Daemon) beginInspecting() {
	d.inspecting.Do(func() {
		d.background.Go(func() {
			defer close(d.inspected)
			d.warnOfHistory()
		})
	})
}

// warnOfHistory warns an owner who is listening of hidden files in git's history.
func (d *Daemon) warnOfHistory() {
	defer d.contain()
	if d.config.Hosted || d.config.OnEvent == nil {
		return
	}
	ctx, cancel := context.WithTimeout(d.life, historySearch)
	defer cancel()
	d.workspace.WarnOfHistory(ctx)
}

// Inspected is closed once the warnings of the start, about the rules, the
// repository and its history, have been raised.
func (d *Daemon) Inspected() <-chan struct{} { return d.inspected }

func commitMode(given CommitMode, s session.Session) (CommitMode, error) {
	if given == CommitAuto || given == CommitReview {
		return given, nil
	}
	if given != "" {
		return "", fmt.Errorf("there is no commit mode %q; use %s or %s", given, CommitAuto, CommitReview)
	}
	last, err := s.Policy()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if last.Review {
		return CommitReview, nil
	}
	return CommitAuto, nil
}

func (d *Daemon) policy(config *Config, gitDir string) (policy session.Policy, err error) {
	policy = session.Policy{
		Preset: config.Preset, Rules: config.Rules, Write: config.Write,
		Review: config.Commit == CommitReview, GitDir: gitDir,
	}
	settings := append([]string{}, config.SettingsFiles...)
	if dir, err := statefile.SettingsDir(); err == nil {
		settings = append(settings, dir)
	}
	policy.Settings, err = d.routesInside(settings)
	if err != nil {
		return policy, err
	}
	policy.Secrets, err = d.routesInside(config.SecretsFiles)
	return policy, err
}

// routesInside returns the names in the folder by which the given files are reached.
func (d *Daemon) routesInside(files []string) (paths []string, err error) {
	for _, path := range files {
		names, err := session.Routes(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if inside, ok := subpath.Relative(name, d.session.Folder); ok {
				paths = append(paths, inside)
			}
		}
	}
	return paths, nil
}

// Do runs a request for a caller in this process, and never returns nil. If ctx
// ends, the request is canceled.
func (d *Daemon) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	return d.dispatcher.Do(ctx, req)
}

// Workspace lets the owner look at files, changes and commits. To change them,
// use [Daemon.Apply], [Daemon.Discard] and [Daemon.Undo], which are logged.
func (d *Daemon) Workspace() *fsguard.Workspace { return d.workspace }
