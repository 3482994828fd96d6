// Package cli is the towline command: the owner's commands from ownercmd, the
// agent's from agentcmd, and the relay.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/cmd/towline/internal/agentcmd"
	"github.com/towline-dev/towline/cmd/towline/internal/ownercmd"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/internal/text/version"
)

// Main runs the command that os.Args names, and returns the exit code. It must
// be the first thing that the program does.
func Main() int {
	ownercmd.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second signal then ends a shutdown that is stuck.
	context.AfterFunc(ctx, stop)

	cmd, err := rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if text := err.Error(); text != "" {
		fmt.Fprintln(os.Stderr, "towline:", safetext.Block(safetext.WithoutPairings(text)))
	}
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return agentcmd.FailureCode(cmd)
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "towline",
		Short: "Let an AI agent in the cloud work in a folder on this machine, under your rules",
		Long: `Towline lets an AI agent in the cloud work in a folder on this machine, under your rules.

Start with "towline up DIR". Every long option also has a variable: --pairing-file is TOWLINE_PAIRING_FILE.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			_, err := config.Apply(cmd.Flags(), os.LookupEnv)
			return err
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"For the folder's owner:", ownercmd.Commands()},
		{"For the agent's side:", append(agentcmd.Commands(), relayCommand())},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}
