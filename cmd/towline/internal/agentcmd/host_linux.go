package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/cmd/towline/internal/ownercmd"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/guest"
	"github.com/towline-dev/towline/internal/state/session"
)

// A session that --local starts runs in a process of its own, the host, and the command that started it
// is only its first guest. So any of the commands that use it can end or be killed, and the work of the
// others goes on. The host exits when the last has left.

const (
	hostName = "local-session"
	// starterDescriptor is the host's connection to the command that started it.
	starterDescriptor = 3
	// exitInUse is the host's exit code if another process has the session.
	exitInUse = 75
)

// inspectionTime is how long after its start a host still waits for the warnings
// about the rules and the repository, which are found in the background.
var inspectionTime = 2 * time.Second

// hostOrders say what a host is to run.
type hostOrders struct {
	Folder string
	// Resuming means that the session has ended under the command, which goes on.
	Resuming bool
	// Options are those of `up`.
	Options []string
}

// startHost starts a host and joins it. If another process has the session, the error is session.ErrRunning.
func startHost(ctx context.Context, orders hostOrders, wish *guest.Wish, warn func(string)) (*guest.Conn, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "host")
	defer theirs.Close()
	ours, err := connOf(ends[0])
	if err != nil {
		return nil, err
	}
	args := append([]string{hostName, orders.Folder, strconv.FormatBool(orders.Resuming)}, orders.Options...)
	// It gets neither this command's output, which a caller may read to its end, nor its signals.
	host := exec.Command(program, args...)
	host.ExtraFiles = []*os.File{theirs}
	host.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := host.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("starting the session's process: %w", err)
	}
	theirs.Close()
	exited := make(chan error, 1)
	go func() { exited <- host.Wait() }()

	conn, err := guest.Join(ctx, ours, wish, warn)
	if !errors.Is(err, guest.ErrAbsent) {
		return conn, err
	}
	err = <-exited
	if host.ProcessState.ExitCode() == exitInUse {
		return nil, fmt.Errorf("%w, and cannot be joined; give --name for a second one", session.ErrRunning)
	}
	return nil, fmt.Errorf("the session's process ended as it started: %v", err)
}

// connOf takes over a socket's descriptor.
func connOf(descriptor int) (net.Conn, error) {
	file := os.NewFile(uintptr(descriptor), "guest")
	defer file.Close()
	return net.FileConn(file)
}

func hostCommand() *cobra.Command {
	return &cobra.Command{
		Use:    hostName + " FOLDER RESUMING [OPTION...]",
		Short:  "Run the session of --local, which starts this itself",
		Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			starter, err := connOf(starterDescriptor)
			if err != nil {
				return fmt.Errorf("only --local can start this command: %w", err)
			}
			err = host(cmd.Context(), starter, hostOrders{args[0], args[1] == "true", args[2:]})
			if errors.Is(err, session.ErrRunning) {
				return exitError{code: exitInUse}
			}
			if err != nil {
				guest.Refuse(starter, err)
			}
			return err
		},
	}
}

// host returns an error only if the session did not start.
func host(ctx context.Context, starter net.Conn, orders hostOrders) error {
	config, warnings, err := ownercmd.LocalConfig(orders.Folder, orders.Options)
	if err != nil {
		return err
	}
	place, err := session.Locate("", config.Folder, config.Name)
	if err != nil {
		return err
	}
	if orders.Resuming {
		warnings = nil
		config, err = resumedConfig(orders.Folder, place, config)
		if err != nil {
			return err
		}
	}
	guests := new(guest.Server)
	for _, warning := range warnings {
		guests.Warn(warning)
	}
	config.OnEvent = func(event daemon.Event) {
		if event.Kind == daemon.EventWarning {
			guests.Warn(event.Message)
		}
	}
	d, err := daemon.Start(ctx, config)
	if err != nil {
		return err
	}
	if d.Status().Paused {
		guests.Warn(ownercmd.StillPaused)
	}
	patience := time.After(inspectionTime)
	deserted, err := guests.ListenFor(starter, place, ownercmd.Offer(d))
	if err != nil {
		return errors.Join(err, d.Close())
	}
	select {
	case <-deserted:
	case <-ctx.Done():
	}
	guests.Close()
	select {
	case <-d.Inspected():
	case <-patience:
	case <-ctx.Done():
	}
	guests.Finish(d.Close())
	return nil
}

// resumedConfig keeps an agent from gaining by the end of the `towline up` that it had joined. Unless
// its own rules are stricter, the session keeps those that it last had. It keeps review in any case.
func resumedConfig(folder string, place session.Session, own daemon.Config) (daemon.Config, error) {
	policy, err := place.Policy()
	if err != nil {
		return own, err
	}
	last := guest.Terms{Preset: policy.Preset, Rules: policy.Rules, Write: policy.Write}
	if policy.Review {
		own.Commit = daemon.CommitReview
	}
	if ownercmd.Terms(own).FilesWithin(last) {
		return own, nil
	}
	// They go in as options, since `towline set` builds the configuration from those again.
	options := []string{"--name", place.Name, "--preset", cmp.Or(last.Preset, rules.DefaultPreset)}
	standing, err := ownercmd.WishedConfig(folder, options)
	if err != nil {
		return own, err
	}
	for _, rule := range last.Rules {
		same := func(other rules.Rule) bool { return other.String() == rule.String() }
		if !slices.ContainsFunc(standing.Rules, same) {
			options = append(options, "--rule", rule.String())
		}
	}
	for _, path := range last.Write {
		options = append(options, "--write", path)
	}
	kept, _, err := ownercmd.LocalConfig(folder, options)
	kept.Commit = own.Commit
	if err == nil && !ownercmd.Terms(kept).FilesWithin(last) {
		err = errors.New("the session has ended, and the config file would loosen its rules; run `towline up` again")
	}
	return kept, err
}
