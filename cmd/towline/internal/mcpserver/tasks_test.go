//go:build linux

package mcpserver

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/protocol"
)

func TestEachSessionIsATask(t *testing.T) {
	box := localtest.Start(t, nil)
	handler := Handler(t.Context(), tools.Set{Client: box.Client}, "token")
	post := func(session, body string) (newSession string) {
		req := httptest.NewRequest("POST", "/mcp", strings.NewReader(`{"jsonrpc":"2.0",`+body+`}`))
		req.Header = http.Header{
			"Authorization": {"Bearer token"}, "Content-Type": {"application/json"},
			"Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session},
		}
		res := httptest.NewRecorder()
		handler.ServeHTTP(res, req)
		return res.Header().Get("Mcp-Session-Id")
	}
	for _, files := range [][]string{{"a", "b"}, {"c"}} {
		session := post("", `"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}`)
		post(session, `"method":"notifications/initialized"`)
		for _, name := range files {
			params := `{"name":"write_file","arguments":{"path":"` + name + `","content":""}}`
			post(session, `"id":"`+name+`","method":"tools/call","params":`+params)
		}
	}
	res, err := box.Do(t.Context(), &protocol.Request{Type: protocol.OpChangesList})
	if err != nil || len(res.Commits) != 3 {
		t.Fatalf("the changes are %+v: %v", res, err)
	}
	c, b, a := res.Commits[0].Task, res.Commits[1].Task, res.Commits[2].Task
	if !strings.HasPrefix(a, "mcp-") || a != b || a == c {
		t.Errorf("one session has the tasks %q and %q, and the other %q", a, b, c)
	}
}
