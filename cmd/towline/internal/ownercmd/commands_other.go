//go:build !linux

package ownercmd

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

// Init does nothing where there is no sandbox.
func Init() {}

// Commands returns commands that explain what this system lacks.
func Commands() []*cobra.Command {
	system, way := runtime.GOOS, "a Linux machine"
	switch system {
	case "darwin":
		system, way = "macOS", "a Linux VM, such as Lima's"
	case "windows":
		system, way = "Windows", "WSL2"
	}
	lack := fmt.Errorf("sharing a folder needs Linux, for FUSE and the namespaces of its sandbox, "+
		"and %s has neither.\n"+
		"Run this command in %s; the README has a recipe.\n"+
		"The agent's commands (pair, call, exec, shell, forward, mcp) and relay work here", system, way)
	var commands []*cobra.Command
	names := []string{
		"up", "diff", "apply", "discard", "undo", "explain", "status", "log",
		"approve", "deny", "pause", "resume", "revoke", "service", "doctor",
		"tasks", "review", "redo", "set", "unset", "reload", "ls", "stop", "gc", "forget", "adopt",
	}
	for _, name := range names {
		commands = append(commands, &cobra.Command{
			Use: name, Short: "(needs Linux)", Hidden: name != "up" && name != "doctor", DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return lack },
		})
	}
	return commands
}
