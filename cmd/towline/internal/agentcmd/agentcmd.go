// Package agentcmd holds the commands of the agent's side: pair, call, exec,
// shell, forward and mcp. They are thin layers on agentlink, and work on every OS.
package agentcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

// Commands returns the agent's commands. An error of theirs may have a method
// ExitCode() int; its text is empty when there is nothing to add to the code.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		pairCommand(), callCommand(), execCommand(), shellCommand(), forwardCommand(), mcpCommand(), hostCommand(),
	}
}

// The exit codes that timeout(1) and shells have made familiar.
const (
	exitTimeout     = 124
	exitFailed      = 125 // Towline could not run the command
	exitNotFound    = 127
	exitInterrupted = 130
	exitBrokenPipe  = 141
)

// FailureCode is the exit code for an error of cmd that names none, such as a bad
// option. Where cmd passes on a remote command's code, 1 would look like that.
func FailureCode(cmd *cobra.Command) int {
	if name := cmd.Name(); name == "exec" || name == "shell" {
		return exitFailed
	}
	return 1
}

type exitError struct {
	code  int
	cause error
}

func (e exitError) ExitCode() int { return e.code }
func (e exitError) Unwrap() error { return e.cause }

func (e exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

// exitAs returns the error that ends this program as the remote one ended.
func exitAs(ctx context.Context, exit agentlink.Exit, err error) error {
	switch {
	case err == nil && exit.Code == 0:
		return nil
	case err == nil:
		return exitError{code: exit.Code}
	case ctx.Err() != nil:
		return exitError{code: exitInterrupted}
	case errors.Is(err, syscall.EPIPE):
		return exitError{code: exitBrokenPipe}
	}
	if failure, ok := errors.AsType[*protocol.Error](err); ok && failure.Code == protocol.Timeout {
		return exitError{exitTimeout, errors.New("the command was stopped at its --timeout")}
	}
	return exitError{exitFailed, err}
}

func note(w io.Writer, format string, args ...any) {
	text := safetext.WithoutPairings(fmt.Sprintf(format, args...))
	fmt.Fprintln(w, "towline:", safetext.Line(text))
}

// reportExit tells what a command's own output cannot. Plainly committed changes need no word.
func reportExit(w io.Writer, exit agentlink.Exit) {
	if exit.Exceeded != "" {
		note(w, "the command ran into the sandbox's %s limit", exit.Exceeded)
	}
	if count := max(exit.ChangedCount, len(exit.Changed)); count > 0 {
		switch exit.Changes {
		case protocol.Pending:
			note(w, "changed paths waiting for the owner's `towline apply`: %d", count)
		case protocol.SetAside:
			note(w, "changed paths set aside, which the owner can still apply: %d", count)
		case protocol.Kept:
			note(w, "changed paths kept for a later commit: %d", count)
		}
	}
	if len(exit.Held) > 0 {
		note(w, "held for the owner's `towline apply`: %s", strings.Join(exit.Held, ", "))
	}
	if len(exit.Conflicts) > 0 {
		note(w, "the owner also changed: %s", strings.Join(exit.Conflicts, ", "))
	}
	if exit.Notice != "" {
		note(w, "%s", exit.Notice)
	}
}
