package mcpserver

import (
	"slices"
	"testing"

	"github.com/towline-dev/towline/agentlink/tools"
)

func TestToolsAreOfferedUntilTheyProveUseless(t *testing.T) {
	o := &offer{learnt: make(chan struct{})}
	var added []string
	removed := make(chan []string)
	add := func(tool tools.Tool) { added = append(added, tool.Name) }
	o.publish(t.Context(), add, func(names ...string) { removed <- names })
	if !slices.Contains(added, "browser_click") || !slices.Contains(added, "desktop_input") {
		t.Errorf("before the daemon answers, the tools are %q", added)
	}

	o.working = (tools.Core | tools.Browser).List()
	close(o.learnt)
	if names := <-removed; !slices.Equal(names, []string{"desktop_screenshot", "desktop_input"}) {
		t.Errorf("for a sandbox that lacks only the desktop, %q were withdrawn", names)
	}
}
