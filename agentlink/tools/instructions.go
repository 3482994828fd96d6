package tools

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/protocol"
)

const basics = "These tools work in a folder that its owner shares, under the owner's rules: some files may be " +
	"hidden or read-only. Paths are relative to the folder. Each result says what became of its changes. Keep " +
	"scratch files in the sandbox's own /tmp or home, which read_file reads too."

// Instructions returns text for the model's system prompt: how the tools work, and what this session
// allows. It asks the daemon, and so waits while that is offline. With an error, it still returns the first part.
func (s Set) Instructions(ctx context.Context) (string, error) {
	lines := []string{basics}
	if s.MaxWait > 0 {
		lines = append(lines, fmt.Sprintf("Every call answers within %s. One that takes longer goes on, and "+
			"process_read then gives its result.", s.MaxWait))
	}
	hello, err := s.Client.Hello(ctx)
	if err == nil {
		lines = append(lines, networkOf(hello), commitModeOf(hello), limitsOf(hello), askingOf(hello))
	}
	return strings.Join(lines, "\n"), err
}

func networkOf(hello *protocol.Hello) string {
	switch {
	case hello.Network == "host":
		return "Network: commands have the whole network of the owner's machine."
	case hello.Network == "proxy" && len(hello.AllowedHosts) > 0:
		return "Network: commands reach these hosts, through a proxy, and no other without the owner's consent: " +
			pathList(hello.AllowedHosts, 0) + "."
	case hello.Network == "proxy":
		return "Network: commands go through a proxy, and reach only the hosts that the owner allows."
	}
	return "Network: none, so nothing can be downloaded. Servers that you start can be reached on localhost."
}

func commitModeOf(hello *protocol.Hello) string {
	if hello.CommitMode == "review" {
		return "Commit mode: review. You see your changes at once, but the owner's folder gets them only when the " +
			"owner applies them, so say when they are ready."
	}
	return "Commit mode: auto. Each step's changes reach the owner's folder when it ends, and can be undone."
}

func limitsOf(hello *protocol.Hello) string {
	limits := []string{fmt.Sprintf("a command is stopped after %d seconds unless you give it a longer timeout",
		protocol.DefaultTimeout)}
	for _, limit := range []struct {
		name, what string
		unit       float64
	}{
		{"commands", "commands at once", 1},
		{"processes", "background processes", 1},
		{"memory_bytes", "MiB of memory", 1 << 20},
		{"millicpus", "CPUs", 1000},
		{"pids", "processes and threads in all", 1},
		{"delta_bytes", "MiB of changes that have not reached the folder", 1 << 20},
	} {
		if value := hello.Limits[limit.name]; value > 0 {
			limits = append(limits, strconv.FormatFloat(float64(value)/limit.unit, 'g', 8, 64)+" "+limit.what)
		}
	}
	return "Limits: " + strings.Join(limits, "; ") + "."
}

func askingOf(hello *protocol.Hello) string {
	if slices.Contains(hello.Features, "access") {
		return "If you are refused a host, port or path that you need, ask for it with request_access."
	}
	return "If you are refused something that you need, tell the user."
}
