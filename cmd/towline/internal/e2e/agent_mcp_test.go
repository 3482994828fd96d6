//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// documentedMCPArgs returns the arguments in the docs' configuration for an MCP host.
func documentedMCPArgs(t *testing.T, folder string) []string {
	doc, err := os.ReadFile(filepath.Join(checkout, "docs/agents.md"))
	must(t, err)
	var config struct {
		MCPServers map[string]struct{ Args []string }
	}
	must(t, json.Unmarshal(regexp.MustCompile(`(?m)^\{"mcpServers".*`).Find(doc), &config))
	args := config.MCPServers["towline"].Args
	args[slices.Index(args, "/path/to/project")] = folder
	return args
}

// This file sorts first and the client starts before t.Parallel, so the other tests run while the command sleeps.
func TestTheOfficialMCPClientGetsTheResultOfALongCommand(t *testing.T) {
	testenv.Need(t, "node")
	peers := filepath.Join(checkout, "testdata/node")
	if _, err := os.Stat(filepath.Join(peers, "node_modules/@modelcontextprotocol/sdk")); err != nil {
		testenv.Missing(t, "npm install has not been run in testdata/node")
	}
	m := newMachine(t)
	args := []string{filepath.Join(peers, "mcp-long-command.js"), m.towline}
	client := m.cmd("node", append(args, documentedMCPArgs(t, m.folder)...)...)
	var out strings.Builder
	client.Stdout, client.Stderr = &out, &out
	must(t, client.Start())
	t.Parallel()
	if err := client.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	contains(t, out.String(), "shell_exec: began\n[Still running", "finished\n[exit code 0]\n[Saved to the owner's folder")
	contains(t, m.read("out"), "built")
}

func TestMCPServesBeforeItsDaemonIsOnline(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	relay := m.serve(m.cmd(m.towline, "relay", "--listen", "127.0.0.1:0"))
	up := []string{"--url", relay.URL, "--key", relay.Key, "--commit", "review"}
	m.up(up...).stop(syscall.SIGINT)

	ctx := localtest.Patient(t)
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: m.cmd(m.towline, "mcp", "--max-wait", "1")}, nil)
	must(t, err)
	defer session.Close()
	offers := func(name string) bool {
		list, err := session.ListTools(ctx, nil)
		must(t, err)
		return slices.ContainsFunc(list.Tools, func(tool *mcp.Tool) bool { return tool.Name == name })
	}
	call := func(name string, args map[string]any) string {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: args})
		must(t, err)
		text, _ := json.Marshal(result.Content)
		return string(text)
	}
	contains(t, session.InitializeResult().Instructions, "Every call answers within 1s")
	if !offers("shell_exec") || !offers("browser_navigate") {
		t.Error("every group should be offered, since the host may never ask again")
	}
	contains(t, call("write_file", map[string]any{"path": "early", "content": ""}), "nothing was done")

	m.serve(m.cmd(m.towline, append([]string{"up"}, up...)...))
	testenv.Eventually(t, "the session's instructions come with a result", func() bool {
		return strings.Contains(call("list_dir", nil), "Commit mode: review")
	})
	if results := m.call(`{"type":"fs.stat","path":"early"}`); results[0].OK {
		t.Error("a write that was refused has run after all")
	}
}
