package runtime

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/towline-dev/towline/internal/disk/echo"
	"github.com/towline-dev/towline/internal/disk/warm"
)

// Kind names what isolates the sandbox.
type Kind string

// The kinds of sandbox.
const (
	Bwrap  Kind = "bwrap"
	Docker Kind = "docker"
)

// Network says which network the sandbox is on.
type Network string

// The networks.
const (
	// NetworkNone gives the sandbox a loopback of its own. AllowHosts,
	// AllowRegistries, AskHost and HostPorts open ways out of it.
	NetworkNone Network = "none"
	// NetworkHost shares the host's network.
	NetworkHost Network = "host"
)

// Limits and defaults.
const (
	MaxShells    = 32 // shells open at once
	MaxProcesses = 64 // background processes, running or kept

	DefaultMaxRunning = 64

	maxScript = 1 << 20 // bytes in a script, and in its environment
	shellIdle = 30 * time.Minute
)

// Errors that callers branch on.
var (
	// ErrBusy means that a limit on commands, shells or processes was reached.
	ErrBusy = errors.New("the sandbox is busy")
	// ErrInvalid marks a command, signal, size or port that cannot be used as given.
	ErrInvalid = errors.New("invalid request")
	// ErrDied means that the sandbox died during the call. The next gets a new one.
	ErrDied = errors.New("the sandbox died")
	// ErrEnded means that the shell or process is no longer running.
	ErrEnded = errors.New("no longer running")
	// ErrClosed means that the sandbox was closed.
	ErrClosed = errors.New("the sandbox is closed")
)

// Config describes a sandbox. Folder, StateDir and ServeMount are required.
type Config struct {
	// Kind defaults to Bwrap.
	Kind Kind
	// Image is the image that Docker runs.
	Image string

	// Folder is the shared folder. The sandbox never sees it: the FUSE mount takes
	// its path, and /workspace as well.
	Folder string
	// Aliases are other absolute paths of the folder, through symbolic links. The mount takes them too.
	Aliases []string
	// Hosted is for a folder that a server keeps for a tenant. The workspace is then
	// at /workspace alone, and no toolchain in this user's home directory is shown.
	Hosted bool
	// StateDir holds the sandbox's own HOME and /tmp, which persist, and spooled output.
	StateDir string
	// Hide lists more host directories and files that must stay out of reach even where they
	// lie inside something mounted. Folder, StateDir and the owner's home always do.
	Hide []string
	// ServeMount starts serving a new FUSE mount and returns once it answers. It owns
	// device, the /dev/fuse descriptor, even when it fails. When the sandbox has ended
	// and the mount is gone, stop is called, and should wait for the server to finish.
	// ServeMount is called again for each sandbox that replaces a dead one.
	//
	// The mount has the options default_permissions, max_read=1048576, nosuid, nodev
	// and noatime. Only this process's user and group are sure to be mapped in it,
	// so files should be reported as theirs.
	ServeMount func(device int) (stop func(), err error)
	// Echoes, if set, is called after each ServeMount. It returns the changes that do not come through
	// the mount, which the sandbox then reports to inotify. An fsguard.Workspace has such a method.
	Echoes func() echo.Source
	// Warming, if set, is called after each ServeMount too. It returns the directories that the sandbox
	// should list ahead of commands. An fsguard.Workspace has such a method.
	Warming func() warm.Source
	// Idle reports whether now is a time to list those that no command is waiting for. Nil means never.
	// It must not block.
	Idle func() bool

	// Network defaults to NetworkNone.
	Network Network
	// AllowHosts are the host patterns that commands may reach through the proxy.
	AllowHosts []string
	// AllowRegistries adds the registries that the owner's npm, go, pip, cargo and Maven use.
	AllowRegistries bool
	// AskHost, if set, decides about a host:port that is not allowed: nil lets the
	// connection through, and an error tells the command why not. It may block until ctx ends.
	AskHost func(ctx context.Context, host string) error
	// HostPorts are ports on the host's loopback that appear on the sandbox's.
	HostPorts []int
	// Secrets are credentials that commands can use but not read.
	Secrets []Secret
	// OnSecretUse, if set, is called before each request that carries a secret leaves the proxy.
	OnSecretUse func(SecretUse)
	// RequestAccess makes refusals of hosts and ports mention the agent's request_access tool.
	RequestAccess bool

	// Mounts are more host paths for the sandbox to see, as SOURCE[:TARGET][:ro|rw].
	Mounts []string
	// Env holds NAME=value entries for every command; a bare NAME takes this process's
	// value. Nothing else is inherited but the locale and what toolchains need.
	Env []string
	// Files are read-only files to add, such as /etc/gitconfig, by absolute path.
	Files map[string][]byte
	// Dirs are host directories to show read-only, by their absolute path in the sandbox. The caller
	// may change what is in them while the sandbox runs.
	Dirs map[string]string
	// Binds show directories of the workspace at a second place, such as a linked worktree's git directory.
	// A key is an absolute path in the sandbox, and its value a name at the top of the workspace that
	// commands cannot replace.
	Binds map[string]string
	// ShareCaches lets commands use the dependencies that the owner's tools have downloaded. What
	// commands write there stays in StateDir.
	ShareCaches bool

	// Memory (in bytes), CPUs and Pids limit the whole sandbox; zero means no limit.
	// Start fails where they cannot be enforced.
	Memory int64
	CPUs   float64
	Pids   int
	// MaxRunning bounds the commands that run at once; zero means DefaultMaxRunning.
	MaxRunning int

	// OnPanic is told of a panic in one of the sandbox's goroutines, which never ends the
	// program. Nil logs it with package slog. A panic in the proxy fails one connection, and
	// any other makes the sandbox die. OnPanic must not wait for a call on the sandbox.
	OnPanic func(value any, stack []byte)
}

// Command is a script to run.
type Command struct {
	// Script is run by bash, or by sh where there is no bash.
	Script string
	// Dir is where it starts: absolute, or relative to the folder (in a shell, to
	// the shell's directory). A missing one gives an error that is fs.ErrNotExist.
	Dir string
	// Env adds to the sandbox's environment.
	Env map[string]string
	// Stdin is its input; when nil, input is /dev/null. A Read that is blocked when
	// the command ends is not waited for.
	Stdin io.Reader
	// Output receives what it writes, and is complete when the command returns.
	// It comes from [Sandbox.NewOutput] and serves one command. Nil discards.
	Output *Output
	// OnHostWait, if set, is called each time a connection made by one of the command's
	// processes starts to wait for Config.AskHost, and done when it stops waiting. Several
	// may wait at once, and a wait may outlast the command.
	OnHostWait func() (done func())
	// OnStart, if set, is called just before the command starts, and started just after. Mark is the
	// hard RLIMIT_LOCKS that all its processes inherit, and no other's. It is 0 if nothing started.
	OnStart func() (started func(mark uint64))
}

// Exit says how a command ended.
type Exit struct {
	// Code is the exit code, or 128 plus the number of the signal.
	Code int
	// Signal names the signal that ended it, such as "SIGKILL".
	Signal string
	// Exceeded names the limit that it ran into: "memory" or "pids".
	Exceeded string
	// Refusals has a sentence for each host, port or tool that the sandbox lacked while it ran,
	// which says what to ask the owner for.
	Refusals []string
	// ShellEnded means that the shell that ran it is gone.
	ShellEnded bool
}

// Finding is the outcome of one of the checks that [Check] runs.
type Finding struct {
	Name string
	OK   bool
	// Optional marks a feature that only some options need.
	Optional bool
	// Detail says what was found, and Fix what to do about a failure.
	Detail, Fix string
}
