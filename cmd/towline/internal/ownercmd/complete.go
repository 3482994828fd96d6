//go:build linux

package ownercmd

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/internal/state/session"
)

// completeOptions lets a shell complete the values of cmd's options, and of its subcommands'.
func completeOptions(cmd *cobra.Command) {
	words := func(words ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	known := map[string]cobra.CompletionFunc{
		"name":    completeSession,
		"approve": words("commands", "writes", "hosts"),
		"console": words("on", "off"),
		"dir":     cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"rule": cobra.FixedCompletions([]string{"none:", "view:", "read:", "write:"},
			cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := known[flag.Name]
		// A config.Choice gives its words as its type.
		if choices := strings.Split(flag.Value.Type(), "|"); len(choices) > 1 {
			complete = words(choices...)
		}
		if complete != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // it fails if the command has its own
		}
	})
	for _, sub := range cmd.Commands() {
		completeOptions(sub)
	}
}

func completeSession(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	dir, _ := cmd.Flags().GetString("dir")
	if strings.HasSuffix(cmd.Use, "[DIR]") {
		dir = folderArgument(args, dir)
	}
	// The error is ignored: even when no session's name fits, s is the shared folder's.
	s, _ := (&target{dir: cmp.Or(dir, ".")}).session()
	if s == (session.Session{}) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return s.Names(), cobra.ShellCompDirectiveNoFileComp
}
