package agentcmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

const noTimeout = protocol.MaxTimeout * time.Second

// commandFlags are the options that exec and shell share.
type commandFlags struct {
	target
	cwd, task string
	env       []string
}

func (f *commandFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.cwd, "cwd", "", "`directory` of the workspace to start in")
	cmd.Flags().StringArrayVarP(&f.env, "env", "e", nil,
		"set `NAME=VALUE`, or pass on this environment's NAME (repeats)")
	cmd.Flags().StringVar(&f.task, "task", "", "`label` for the commits, so that they can be undone together")
	f.addFlags(cmd)
	f.addLocalFlags(cmd)
}

func (f *commandFlags) environment() (map[string]string, error) {
	env := make(map[string]string)
	for _, setting := range f.env {
		name, value, known := strings.Cut(setting, "=")
		if !known {
			value, known = os.LookupEnv(name)
		}
		if !known {
			return nil, fmt.Errorf("--env %q has no value and is not set here; write NAME=VALUE", name)
		}
		env[name] = value
	}
	return env, nil
}

// runFunc runs one command in the sandbox.
type runFunc func(context.Context, *agentlink.Client, agentlink.Command) (agentlink.Exit, error)

// run connects, has do run one command, and ends as that did.
func (f *commandFlags) run(cmd *cobra.Command, do runFunc) error {
	var exit agentlink.Exit
	env, err := f.environment()
	if err == nil {
		err = f.use(cmd, func(ctx context.Context, client *agentlink.Client) (err error) {
			exit, err = do(agentlink.WithTask(ctx, f.task), client, agentlink.Command{
				Dir: f.cwd, Env: env, Timeout: noTimeout,
				Stdin: piped(cmd.InOrStdin()), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(),
			})
			return err
		})
	}
	reportExit(cmd.ErrOrStderr(), exit)
	return exitAs(cmd.Context(), exit, err)
}

func execCommand() *cobra.Command {
	var flags commandFlags
	timeout := seconds(0)
	cmd := &cobra.Command{
		Use:   "exec [flags] -- CMD [ARG...]",
		Short: "Run a command in the sandbox, with live output",
		Long: `Runs a command in the sandbox and exits with its code: 124 after --timeout, and
125 if it could not be run. Each argument arrives as it is; for pipes and the like,
run sh -c. Piped input is passed on.`,
		Example: "  towline exec -- go test ./...\n  towline exec -- sh -c 'ls | wc -l'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("name the command to run, as in: towline exec -- ls -l")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			run := func(ctx context.Context, box *agentlink.Client, command agentlink.Command) (agentlink.Exit, error) {
				command.Cmd = script(args)
				if timeout > 0 {
					command.Timeout = time.Duration(timeout)
				}
				exit, err := box.Exec(ctx, command)
				if exit.Code == exitNotFound && len(args) == 1 && strings.Contains(args[0], " ") {
					note(cmd.ErrOrStderr(), "to run a script: towline exec -- sh -c %s", script(args))
				}
				return exit, err
			}
			return flags.run(cmd, run)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Var(&timeout, "timeout", "stop the command after this long, such as 30 or 5m (default: a week)")
	flags.add(cmd)
	return cmd
}

// piped returns in, or nil for a terminal or the null device.
func piped(in io.Reader) io.Reader {
	if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
			return nil
		}
	}
	return in
}
