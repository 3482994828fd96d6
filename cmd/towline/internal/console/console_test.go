//go:build linux

package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func TestOnlyItsOwnPageGetsIn(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	base, link := "http://"+r.console.Address(), r.console.Link()
	for _, c := range []struct {
		method, url, host, origin, body string
		want                            int
	}{
		{"GET", link, "", "", "", 200},
		{"GET", strings.TrimSuffix(link, "/"), "", "", "", 200},
		{"GET", link, "localhost:9", "", "", 200},
		{"GET", base + "/", "", "", "", 401},
		{"GET", base + "/api/feed", "", "", "", 401},
		{"POST", base + "/" + strings.Repeat("a", 26) + "/api/pause", "", base, "{}", 401},
		{"GET", link, "rebound.example", "", "", 403},
		{"GET", link, "localhost.example", "", "", 403},
		{"GET", link + "api/feed", "", "http://127.0.0.1:9", "", 403},
		{"POST", link + "api/pause", "", "http://127.0.0.1:9", "{}", 403},
		{"POST", link + "api/pause", "", "null", "{}", 403},
		{"POST", link + "api/pause", "", "", "{}", 403},
		{"GET", link + "api/pause", "", "", "", 404},
		{"POST", link + "api/pause", "", base, "{", 400},
		{"POST", link + "api/files", "", base, `{"path":"Li4="}`, 409},
		{"POST", link + "api/undo", "", base, "{}", 409},
		{"POST", link + "api/apply", "", base, "{}", 409},
		{"POST", link + "api/apply", "", base, `{"changes":[{"path":"YQ==","state":"pending"}]}`, 409},
	} {
		req, err := http.NewRequest(c.method, c.url, strings.NewReader(c.body))
		must(t, err)
		if req.Host = cmp.Or(c.host, req.Host); c.origin != "" {
			req.Header.Set("Origin", c.origin)
		}
		res, err := http.DefaultClient.Do(req)
		must(t, err)
		res.Body.Close()
		if res.StatusCode != c.want || !strings.Contains(res.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'") || len(res.Cookies()) > 0 {
			t.Errorf("%+v gave %s, %v", c, res.Status, res.Header)
		}
	}
	if r.daemon.Status().Paused {
		t.Error("a refused call took effect")
	}
}

func TestItListensOnlyOnLoopback(t *testing.T) {
	for given, want := range map[string]string{
		"7777": "127.0.0.1:7777", ":7777": "127.0.0.1:7777", "localhost:1": "127.0.0.1:1", "[::1]:1": "[::1]:1",
		"0.0.0.0:1": "", "[::]:1": "", "example.com:1": "", "65536": "", "yes": "",
	} {
		if got, err := ParseAddress(given); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", given, got, err)
		}
	}
}

func TestAStalledPageHoldsNothingUp(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	conn, _, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(r.console.Link(), "http")+"api/feed", nil)
	must(t, err)
	defer conn.Close() // never read

	running := daemon.Event{Kind: daemon.EventRequest, Request: -1, Op: protocol.OpExec, Subject: "make"}
	r.console.Record(running)
	for i := range 6000 {
		r.console.Record(daemon.Event{Kind: daemon.EventRefused, Subject: strings.Repeat("x", i)})
	}
	r.write("after.txt", "done")
	n, size := r.console.feed.since(0), 0
	for _, record := range n.records[1:] {
		size += record.size()
	}
	if size > feedBytes || n.missed+int64(len(n.records)) != n.last || n.records[0].event.Subject != running.Subject {
		t.Errorf("the feed keeps %d bytes in %d records, missed %d of %d, and starts with %.20q", size, len(n.records), n.missed, n.last, n.records[0].event.Subject)
	}
}

func TestOnlyColourTakesEffect(t *testing.T) {
	for text, want := range map[string][]span{
		"a\x1b[1;31mb\x1b[mc":                {{"a", ""}, {"b", "red bold"}, {"c", ""}},
		"\x1b[38;5;196ma\x1b[38;2;0;9;250mb": {{"a", "red"}, {"b", "blue"}},
		"\x1b[8;30;48;5;31mhidden":           {{"hidden", "grey"}},
		"bad\r\x1b[2K\x1b[Agood\r\n":         {{"bad\n", ""}, {"good\n", ""}},
		"\x1b]8;;x\a\xff\b\x1b[38;5m\x1b[":   {{`\x1b]8;;x\x07\xff\x08`, ""}, {`\x1b[`, ""}},
	} {
		if got := colour(text); !slices.Equal(got, want) {
			t.Errorf("%q gave %q", text, got)
		}
	}
	cut := showOutput(runtime.View{Stdout: make([]byte, shownOutput), StdoutSize: shownOutput + 7})
	if len(cut.Stdout) != 3 || !strings.Contains(cut.Stdout[1].Text, "7 bytes left out") {
		t.Errorf("long output has %d spans", len(cut.Stdout))
	}
}

func TestRevealLeavesNothingUnseen(t *testing.T) {
	for text, want := range map[string]string{
		"if x:\n\n\n\t\ty = 'café 日本'":             "if x:\n\n\n\t\ty = 'café 日本'",
		"a\u2066\u200b\u2800\ufe0f\u00a0\u3164b\r": `a\u{2066}\u{200b}\u{2800}\u{fe0f}\u{00a0}\u{3164}b\r`,
		"a" + strings.Repeat("\u0301", 4):          "a" + strings.Repeat(`\u{0301}`, 4),
		"a" + strings.Repeat("\n \t", 9) + "\nb":   "a\n⟨9 blank lines⟩\nb",
		"a" + strings.Repeat("\t", 7) + "b":        "a ⟨7 blanks⟩ b",
		"⟨3 blanks; rm -r things⟩":                 `\u{27e8}3 blanks; rm -r things\u{27e9}`,
	} {
		got := Reveal(daemon.Approval{Subject: text, Details: []daemon.Detail{{Name: "input", Value: text}}})
		if got.Subject != want || got.Details[0].Value != want {
			t.Errorf("%q gave %q", text, got.Subject)
		}
	}
}
