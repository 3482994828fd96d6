package agentcmd

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/towline-dev/towline/agentlink"
)

const (
	// startShell replaces the shell that runs it, bash or sh, with an interactive one.
	startShell = `exec "${BASH:-sh}"`
	// resizeCheck is how often the terminal's size is looked at. Windows has no signal for it.
	resizeCheck = 100 * time.Millisecond
	hangUpTime  = 3 * time.Second
)

var errLeft = errors.New("left the shell")

func shellCommand() *cobra.Command {
	flags := commandFlags{target: target{forOwner: true}}
	cmd := &cobra.Command{
		Use:   "shell",
		Short: "Open an interactive terminal in the sandbox",
		Long: `Opens a shell in the sandbox, and exits with its code. If the daemon stops
answering, type ~. at the start of a line to leave. Piped input is run as a script.
In a folder that is being shared, it needs no pairing.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run := func(ctx context.Context, box *agentlink.Client, command agentlink.Command) (agentlink.Exit, error) {
				command.Cmd = startShell
				if keyboard, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(keyboard.Fd())) {
					return interact(ctx, box, command, keyboard)
				}
				return box.Exec(ctx, command)
			}
			return flags.run(cmd, run)
		},
	}
	flags.add(cmd)
	return cmd
}

func interact(
	ctx context.Context, client *agentlink.Client, command agentlink.Command, keyboard *os.File,
) (agentlink.Exit, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)

	for _, name := range []string{"TERM", "COLORTERM"} {
		if _, given := command.Env[name]; !given && os.Getenv(name) != "" {
			command.Env[name] = os.Getenv(name)
		}
	}
	size := func() (rows, cols int) {
		for _, file := range []any{command.Stdout, keyboard} {
			if file, ok := file.(*os.File); ok {
				cols, rows, _ = term.GetSize(int(file.Fd()))
				if rows > 0 && cols > 0 {
					return rows, cols
				}
			}
		}
		return 24, 80
	}
	rows, cols := size()
	shell, err := client.Start(ctx, agentlink.Background{
		Cmd: command.Cmd, Dir: command.Dir, Env: command.Env, PTY: true, Rows: rows, Cols: cols,
	})
	if err != nil {
		return agentlink.Exit{}, err
	}
	ended := false
	defer func() {
		if !ended {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hangUpTime)
			defer cancel()
			_ = shell.Signal(ctx, "HUP") // the daemon may be why we are leaving
		}
	}()

	saved, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		return agentlink.Exit{}, err
	}
	defer term.Restore(int(keyboard.Fd()), saved) //nolint:errcheck // a terminal that is gone needs no restoring
	defer showEscapes()()

	var helpers sync.WaitGroup
	helpers.Go(func() {
		if err := shell.Feed(ctx, &escapeWatcher{keyboard: keyboard, leave: leave}); err != nil {
			leave(err)
		}
	})
	helpers.Go(func() {
		for tick := time.Tick(resizeCheck); ctx.Err() == nil; {
			select {
			case <-tick:
			case <-ctx.Done():
			}
			if newRows, newCols := size(); newRows != rows || newCols != cols {
				rows, cols = newRows, newCols
				_ = shell.Resize(ctx, rows, cols) // Wait reports a shell that is gone
			}
		}
	})
	exit, err := shell.Wait(ctx, command.Stdout, command.Stdout)
	ended = err == nil
	if !ended && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	leave(nil)
	helpers.Wait()
	return exit, err
}

// escapeWatcher passes keys on, and leaves at ssh's escape: ~. at the start of a line.
type escapeWatcher struct {
	keyboard          io.Reader
	leave             func(error)
	midLine, sawTilde bool
}

func (e *escapeWatcher) Read(p []byte) (int, error) {
	n, err := e.keyboard.Read(p)
	for _, key := range p[:n] {
		// A pasted "~./" arrives with more behind it, and a typed escape does not.
		if e.sawTilde && key == '.' && p[n-1] == '.' {
			e.leave(errLeft)
			return 0, errLeft
		}
		e.sawTilde, e.midLine = key == '~' && !e.midLine, key != '\r' && key != '\n'
	}
	return n, err
}
