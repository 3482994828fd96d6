//go:build linux

package agentcmd

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const (
	nodePeers  = "../../../../testdata/node"
	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
)

// serveMCP starts the server on HTTP, and returns its URL and generated token.
func serveMCP(t *testing.T, pairing string) (url, token string) {
	server := start(t, towline(t, pairing, "mcp", "--tools", "core", "--http", "0"))
	return "http://" + loopbackAddress.FindString(server.line()) + "/mcp", strings.TrimPrefix(server.line(), "Authorization: Bearer ")
}

func TestOtherPeoplesClientsCallEveryTool(t *testing.T) {
	testenv.Need(t, "node", "bwrap")
	if _, err := os.Stat(filepath.Join(nodePeers, "node_modules/@langchain/mcp-adapters")); err != nil {
		testenv.Missing(t, "npm install has not been run in testdata/node")
	}
	var picture bytes.Buffer
	_ = png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2)))
	for _, run := range []string{"sdk stdio", "sdk http", "langchain stdio", "langchain http"} {
		t.Run(run, func(t *testing.T) {
			t.Parallel()
			client, transport, _ := strings.Cut(run, " ")
			box := localtest.StartPaired(t, localtest.Files{"dot.png": picture.String()})
			server := towline(t, box.Pairing, "mcp", "--tools", "core", "--max-wait", "50s")
			args := server.Args
			if transport == "http" {
				url, token := serveMCP(t, box.Pairing)
				args = []string{url, token}
			}
			node := exec.CommandContext(localtest.Patient(t), "node", append([]string{filepath.Join(nodePeers, "mcp-clients.js"), client, transport}, args...)...)
			node.Env = server.Env
			if got, want := finish(t, node, ""), fmt.Sprintf("called %d tools\n", len(tools.List())); got.stdout != want || got.code != 0 {
				t.Errorf("got %q and code %d, want %q\n%s", got.stdout, got.code, want, got.stderr)
			}
		})
	}
}

func TestMCPOverHTTPNeedsItsToken(t *testing.T) {
	url, token := serveMCP(t, localtest.StartPaired(t, nil).Pairing)
	for _, c := range []struct {
		authorization, host, origin string
		status                      int
	}{
		{"Bearer " + token, "", "", 200},
		{"", "", "", 401},
		{"Bearer " + token + "x", "", "", 401},
		{"Bearer " + token, "other.test", "", 403},
		{"Bearer " + token, "", "https://other.test", 403},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), "POST", url, strings.NewReader(initialize))
		req.Host = c.host
		req.Header = http.Header{"Authorization": {c.authorization}, "Origin": {c.origin}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		if res.Body.Close(); res.StatusCode != c.status {
			t.Errorf("%+v: got %d", c, res.StatusCode)
		}
	}
}

type bearer string

func (token bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(req)
}

// The Go client speaks the newest revision, in which a call is canceled by dropping its request.
func TestMCPProgressAndCancellationWithoutSessions(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	url, token := serveMCP(t, box.Pairing)
	ctx, cancel := context.WithCancel(localtest.Patient(t))
	defer cancel()
	pids := make(chan string, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, note *mcp.ProgressNotificationClientRequest) {
			if pid, ok := strings.CutPrefix(note.Params.Message, "pid "); ok {
				pids <- pid
				cancel()
			}
		},
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	params := &mcp.CallToolParams{Name: "shell_exec", Arguments: map[string]any{"cmd": "echo pid $$; exec sleep 600", "timeout": 600}}
	params.SetProgressToken("job")
	if _, err := session.CallTool(ctx, params); len(pids) == 0 {
		t.Fatalf("no progress came: %v", err)
	}
	awaitGone(t, box, <-pids)
}

func TestMCPAnswersPipedRequestsPastABadLine(t *testing.T) {
	testenv.Need(t, "bwrap")
	got := finish(t, towline(t, "", "mcp", "--local", t.TempDir()), "\ufeff"+initialize+`
{oops
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"shell_exec","arguments":{"cmd":"echo $((6*7))"}}}`)
	for _, want := range []string{`"id":1,"result"`, `"code":-32700`, `"42\n[exit code 0]"`} {
		if got.code != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%s is not in %+v", want, got)
		}
	}
}
