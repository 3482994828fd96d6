//go:build linux

package gateway

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/protocol"
)

func toolUse(name string, input object) object {
	return object{"type": "tools.call", "name": name, "input": input}
}

func TestTools(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	route := "POST sessions/" + id + "/call"

	var listed struct {
		Tools []struct{ Name, Description string }
	}
	if err := json.Unmarshal(alice.ok(route, object{"type": "tools.list"}).body, &listed); err != nil {
		t.Fatal(err)
	}
	for i, tool := range tools.List() {
		if got := listed.Tools[i]; got.Name != tool.Name || got.Description != tool.Description {
			t.Errorf("got %+v in place of %s", got, tool.Name)
		}
	}

	// A repeat gets the first result and runs nothing.
	appending := toolUse("shell_exec", object{"cmd": "echo once >> log"})
	first := alice.with("Idempotency-Key", "append").ok(route, appending)
	alice.with("Idempotency-Key", "append").ok(route, appending).want(t, "text", first.text("text"))
	reading := toolUse("read_file", object{"path": "log"})
	viewer := w.as("alice", auth.Viewer)
	if text := viewer.ok(route, reading).text("text"); strings.Count(text, "once") != 1 {
		t.Errorf("the log reads %q", text)
	}

	viewer.refused(route, appending, 403, "permission_denied")
	// It says that it only reads, but its operation is not one for viewers.
	viewer.refused(route, toolUse("browser_snapshot", nil), 403, "permission_denied")
	w.as("bob", auth.User).refused(route, reading, 404, "not_found")
	alice.ok(route, toolUse("read_file", object{"path": "absent"})).want(t, "ok", "true", "is_error", "true")
	for _, bad := range []object{
		{}, {"name": 1}, {"name": "glob", "inptu": object{}}, {"name": "glob", "budget": -1},
		{"name": "glob", "max_wait": 5},
	} {
		bad["type"] = "tools.call"
		alice.ok(route, bad).want(t, "ok", "false", "error", "bad_request")
	}

	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))); err != nil {
		t.Fatal(err)
	}
	alice.ok(file("PUT", id, "a.png"), picture.Bytes())
	shown := alice.ok(route, toolUse("read_file", object{"path": "a.png"}))
	shown.want(t, "media_type", "image/png")
	var result protocol.Result
	if err := result.UnmarshalJSON(shown.body); err != nil || !bytes.Equal(result.Content, picture.Bytes()) {
		t.Errorf("got %s, %v", shown.body, err)
	}

	alice.ok("POST sessions/"+id+"/pause", nil)
	alice.refused(route, reading, 409, "conflict")
}

func TestWhatAToolReadsCountsAsMemory(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	alice.ok(file("PUT", id, "long"), strings.Repeat("line\n", 100_000))
	caller := auth.With(t.Context(), auth.Caller{User: "alice", Role: auth.User})
	request := []byte(`{"type":"tools.call","name":"read_file","input":{"path":"long"}}`)
	held := 0
	_, err := w.service.Pass(caller, id, request, func(size int) error {
		held += size
		return protocol.Busy
	})
	if held < 500_000 || err != protocol.Busy {
		t.Errorf("%d bytes were counted, and the error is %v", held, err)
	}
}
