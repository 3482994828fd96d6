//go:build linux

// Package processes is the family of operations that run things in the sandbox:
// shell.* and proc.*.
package processes

import (
	"time"

	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/sandbox"
	"github.com/towline-dev/towline/fsguard"
)

// Config is what the family works with.
type Config struct {
	Workspace *fsguard.Workspace
	Sandbox   *sandbox.Lazy
	Gate      *clock.Gate
	// ApprovalTimeout is how long a command may wait for the owner before it starts.
	ApprovalTimeout func() time.Duration
	// Report hears of background processes and jobs. It must not panic.
	Report func(Change)
}

// Family implements [family.Family].
type Family struct {
	config    Config
	workspace *fsguard.Workspace
	sandbox   *sandbox.Lazy
	commands  commands
	shells    shells
	jobs      jobs
}

// New returns the family.
func New(config Config) *Family {
	return &Family{
		config: config, workspace: config.Workspace, sandbox: config.Sandbox,
		jobs: jobs{report: config.Report, origins: map[uint64]origin{}},
	}
}

// Register adds the family's handlers.
func (f *Family) Register(handlers family.Handlers) {
	f.registerExec(handlers)
	f.registerShells(handlers)
	f.registerProcesses(handlers)
}

// Stop kills every process in the sandbox, those that no request knows of too,
// and drops the output of finished commands.
func (f *Family) Stop(error) error {
	err := f.sandbox.KillAll()
	if box := f.sandbox.Current(); box != nil {
		f.jobs.allKilled(box)
	}
	f.shells.forgetAll()
	f.commands.releaseKept()
	return err
}
