//go:build linux

package gateway

import (
	"bytes"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestAHostedSandboxHasABrowser(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "chromium")
	w := start(t)
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	route := "POST sessions/" + id + "/call"
	call := func(request object) (result protocol.Result) {
		t.Helper()
		body := alice.ok(route, request).body
		if err := result.UnmarshalJSON(body); err != nil || !result.OK {
			t.Fatalf("%v gave %.600s", request, body)
		}
		return result
	}
	if features := call(object{"type": "hello"}).Features; !slices.Contains(features, "browser") {
		t.Errorf("the features are %q", features)
	}
	alice.ok(file("PUT", id, "index.html"), `<button onclick="textContent = 'Pressed'">Press</button>`)
	call(object{"type": "browser.navigate", "url": "file:///workspace/index.html"})
	click := object{"type": "browser.click", "ref": "e1"}
	if page := call(click).Page; !strings.Contains(page.Snapshot, `button "Pressed"`) {
		t.Errorf("got %+v", page)
	}
	if _, err := png.Decode(bytes.NewReader(call(object{"type": "browser.screenshot"}).Content)); err != nil {
		t.Error(err)
	}
	w.as("alice", auth.Viewer).refused(route, click, 403, "permission_denied")
}
