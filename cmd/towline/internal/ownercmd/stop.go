//go:build linux

package ownercmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/state/guest"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

const stopPatience = time.Minute

type sessionName struct {
	Folder string `json:"folder"`
	Name   string `json:"name"`
}

func stopCommand() *cobra.Command {
	var t target
	var all bool
	cmd := t.addFlags(&cobra.Command{
		Use:   "stop [DIR]",
		Short: "Stop sharing a folder, as Ctrl-C does",
		Long: "Stops all of the folder's sessions, or the one that --name picks, and waits until they have ended.\n" +
			"Running commands are interrupted. Changes that wait, the pairing and the history stay for `towline up`.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all && (len(args) > 0 || cmd.Flags().Changed("dir")) {
				return errors.New("give either a folder or --all")
			}
			t.dir = folderArgument(args, t.dir)
			find := t.sessions
			if all {
				find = allSessions
			}
			sessions, err := find()
			if err != nil {
				return err
			}
			stopped, err := stopAll(cmd.Context(), sessions)
			if t.json {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), map[string]any{"stopped": stopped}))
			}
			for _, s := range stopped {
				fmt.Fprintf(cmd.OutOrStdout(), "Stopped sharing %s (session %s).\n", safetext.Line(s.Folder), s.Name)
			}
			if len(stopped) == 0 && err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "Nothing was running.")
			}
			return err
		},
	})
	cmd.Flags().BoolVar(&all, "all", false, "stop the sessions of every folder")
	return cmd
}

// sessions returns the one that --name picks, or else all of the folder's.
func (t *target) sessions() ([]session.Session, error) {
	if t.name != "" {
		s, err := t.session()
		return []session.Session{s}, err
	}
	s, err := session.FindFolder(t.dir, "")
	return s.Siblings(), explainMove(s, err)
}

func allSessions() (sessions []session.Session, err error) {
	folders, _, err := session.Folders()
	for _, folder := range folders {
		sessions = append(sessions, folder.Siblings()...)
	}
	return sessions, err
}

func stopAll(ctx context.Context, sessions []session.Session) ([]sessionName, error) {
	wasRunning, errs := make([]bool, len(sessions)), make([]error, len(sessions))
	var stopping sync.WaitGroup
	for i, s := range sessions {
		stopping.Go(func() { wasRunning[i], errs[i] = stopSession(ctx, s) })
	}
	stopping.Wait()
	stopped := []sessionName{}
	for i, s := range sessions {
		if wasRunning[i] && errs[i] == nil {
			stopped = append(stopped, sessionName{s.Folder, s.Name})
		}
	}
	return stopped, errors.Join(errs...)
}

// stopSession sends SIGTERM, which the daemon of every release takes as it does Ctrl-C.
func stopSession(ctx context.Context, s session.Session) (wasRunning bool, err error) {
	pid, running := owner.Process(s)
	if !running {
		return false, nil
	}
	if pid == 0 {
		return true, fmt.Errorf("%s is shared from outside this container; stop it there", s.Folder)
	}
	// On Linux this holds the process itself, so the signal cannot reach another that has taken its id.
	process, err := os.FindProcess(pid)
	if err != nil {
		return true, err
	}
	defer process.Release() //nolint:errcheck // it only closes a descriptor
	guest.AnnounceStop(s)
	// SIGCONT is for a daemon that was suspended with Ctrl-Z.
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		if err := process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return true, fmt.Errorf("stopping process %d, which shares %s: %w", pid, s.Folder, err)
		}
	}
	return true, awaitStop(ctx, s, process)
}

func awaitStop(ctx context.Context, s session.Session, process *os.Process) error {
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	// A process that its parent has not waited for still takes signals, but holds no lock.
	for process.Signal(syscall.Signal(0)) == nil {
		lock, err := s.Lock()
		if err == nil {
			return lock.Close()
		}
		if !errors.Is(err, session.ErrRunning) {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("process %d, which shares %s, has not ended yet; `kill -9 %[1]d` ends it, "+
				"and loses nothing that the agent was told is saved", process.Pid, s.Folder)
		}
	}
	return nil
}
