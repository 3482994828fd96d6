package mcpserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func ping(meta string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"_meta":{"a":` + meta + `}}}`
}

// Each message is small in bytes. Only the last is simple: its marks are in a string.
var complexMessages = []struct {
	text    string
	refused bool
}{
	{ping("[" + strings.Repeat("{},", maxValues) + "0]"), true},
	{ping(strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth)), true},
	{ping(`"` + strings.Repeat(`\",[`, maxValues) + `"`), false},
}

func TestStdioCountsValuesBeforeDecoding(t *testing.T) {
	requests, answers := serve(t)
	for _, c := range complexMessages {
		if _, err := io.WriteString(requests, c.text+"\n"); err != nil || !answers.Scan() {
			t.Fatalf("no answer: %v", err)
		}
		if refused := strings.Contains(answers.Text(), `"id":1,"error":{"code":-32600`); refused != c.refused {
			t.Errorf("%.80s got %s", c.text, answers.Text())
		}
	}
}

func TestHTTPCountsValuesBeforeDecoding(t *testing.T) {
	handler := Handler(t.Context(), withoutDaemon(), "token")
	for _, c := range complexMessages {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", strings.NewReader(c.text))
		req.Header.Set("Authorization", "Bearer token")
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		res := httptest.NewRecorder()
		handler.ServeHTTP(res, req)
		if refused := res.Code == http.StatusRequestEntityTooLarge; refused != c.refused {
			t.Errorf("%.80s got %d %s", c.text, res.Code, res.Body)
		}
	}
}
