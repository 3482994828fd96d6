//go:build linux

package console

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// nosyServer shows all that a request tells it, and sends one message on a WebSocket.
const nosyServer = `
import base64, hashlib, http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Upgrade"]:
            key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
            self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
            self.wfile.write(b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n\x81\x06pushed")
            self.rfile.read(1)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f"<pre>the sandbox got {self.path} {self.headers}</pre>".encode())
http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Handler).serve_forever()
`

func TestAPortIsLinkedUnderAnOriginOfItsOwn(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	r := start(t, daemon.Config{}, map[string]string{"server.py": nosyServer})
	must(t, r.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "python3 server.py"})().Err())
	r.open()
	r.see("#ports a", "3000")
	if links := r.count("#ports a[rel='noopener noreferrer']"); links != 1 {
		t.Errorf("%d links keep the console from the page that they open", links)
	}

	// This cookie stands for that of another app of the owner's on 127.0.0.1.
	evaluate[string](r, `document.cookie = "owners=cookie; path=/"`)
	link := evaluate[string](r, `document.querySelector("#ports a").href`)
	must(t, chromedp.Do(r.browser, chromedp.Navigate(link)))
	r.see("pre", "the sandbox got /")
	learnt := r.text("pre") + evaluate[string](r, `document.referrer + document.cookie + location.href`)
	if strings.Contains(learnt, r.console.token) || strings.Contains(learnt, "owners=") {
		t.Errorf("the sandbox learnt: %s", learnt)
	}

	evaluate[bool](r, `!!(new WebSocket("ws://" + location.host).onmessage = (m) => document.body.append(m.data))`)
	r.see("body", "pushed")

	for host, want := range map[string]int{
		r.console.portHost(3001):                   http.StatusBadGateway,
		"3000-" + r.console.token + ".localhost":   http.StatusForbidden,
		"3000.localhost":                           http.StatusForbidden,
		r.console.portHost(3000) + ".example.test": http.StatusForbidden,
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.link, nil)
		must(t, err)
		req.Host = host
		res, err := http.DefaultClient.Do(req)
		must(t, err)
		res.Body.Close()
		if res.StatusCode != want {
			t.Errorf("%s: status %d", host, res.StatusCode)
		}
	}
}
