package dispatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

// rawClient starts a plain daemon, and returns a function that broadcasts a
// payload as supabase-js would and returns the answers of the next second.
func (w *world) rawClient(handler dispatch.Handler) func(payload string) []string {
	w.pairing.Plain = true
	d := must(dispatch.Open(w.dir, handler, dispatch.Options{}))
	listener := must(d.Listen(w.sockets(), w.pairing, dispatch.ListenOptions{}))
	w.Cleanup(func() { d.Close(); listener.Close() })
	answers := make(chan string, 16)
	channel := must(w.sockets().Join(realtime.ChannelConfig{Name: "sandbox:" + w.pairing.Session,
		OnMessage: func(m realtime.Message) {
			if m.Event == "result" {
				answers <- string(m.Payload)
			}
		}}))
	time.Sleep(time.Second)
	return func(payload string) (got []string) {
		if err := channel.SendJSON(w.Context(), "request", []byte(payload)); err != nil {
			w.Fatal(err)
		}
		for time.Sleep(time.Second); len(answers) > 0; {
			got = append(got, <-answers)
		}
		return got
	}
}

func TestPlainModeSpeaksTheProtocolsJSON(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		send := w.rawClient(func(ctx context.Context, req *protocol.Request) *protocol.Result {
			switch {
			case req.Type == protocol.OpRead:
				return &protocol.Result{OK: true, Content: []byte("import os\n...")}
			case req.Cmd == "python main.py":
				return &protocol.Result{OK: true, Stdout: []byte("Hello\n"), Stderr: []byte{}, ExitCode: new(0)}
			}
			return w.work.handle(ctx, req)
		})
		for _, c := range [][2]string{
			{`{"type":"fs.read","id":"req_1","path":"/workspace/main.py"}`,
				`{"type":"result","id":"req_1","ok":true,"content":"import os\n..."}`},
			{`{"type":"fs.write","id":"req_2","path":"/workspace/main.py","content":"..."}`,
				`{"type":"result","id":"req_2","ok":true}`},
			{`{"type":"shell.exec","id":"req_4","cmd":"python main.py","timeout":30}`,
				`"exit_code":0,"stdout":"Hello\n","stderr":""}`},
			{`{"type":"fs.read","id":"bad_1","path":`,
				`"id":"bad_1","ok":false,"error":"bad_request","message":"the message is not valid JSON`},
			{`{"type":"fs.fly","id":"bad_2"}`, `"id":"bad_2","ok":false,"error":"unknown_type"`},
			{`{"type":"fs.read","id":"bad_3"}`, `needs the field \"path\"`},
			{`[1]`, `must be a JSON object`},
			{`{"type":"batch","id":"bad_4","requests":[null]}`, `is null`},
			{`{"type":"unpair","id":"bad_5"}`, `"denied"`},
			{`{"type":"fs.write","id":"req_2","path":"other","content":""}`, `"conflict"`},
		} {
			if got := send(c[0]); len(got) != 1 || !strings.Contains(got[0], c[1]) {
				w.Errorf("%s\n got %q\nwant %s", c[0], got, c[1])
			}
		}
		answers := 0
		for range 4 {
			answers += len(send(`{"type":"shell.exec","id":"req_5","cmd":"slow","timeout":2.5}`))
		}
		if answers != 2 || w.work.count("slow") != 1 {
			w.Errorf("three sends while it ran and one after got %d answers, and ran it %d times", answers,
				w.work.count("slow"))
		}
	})
}

func TestPlainResultsFitOrSayHow(t *testing.T) {
	for _, text := range []bool{false, true} {
		simulate(t, relay.Config{Quota: relay.Free, HideQuota: true, TextOnly: text}, func(w *world) {
			w.work.file = noise(300_000)
			send := w.rawClient(func(ctx context.Context, req *protocol.Request) *protocol.Result {
				if req.Type == protocol.OpExec {
					output := bytes.Repeat([]byte(req.Cmd), req.Limit/len(req.Cmd))
					return &protocol.Result{OK: true, Stdout: output, Stderr: output, ExitCode: new(3)}
				}
				return w.work.handle(ctx, req)
			})
			do := func(payload string) (result protocol.Result) {
				if got := send(payload); len(got) != 1 || json.Unmarshal([]byte(got[0]), &result) != nil {
					w.Fatalf("%s got %d answers", payload, len(got))
				}
				return result
			}
			if r := do(`{"type":"fs.read","id":"1","path":"f"}`); r.Error != protocol.TooLarge ||
				!strings.Contains(r.Message, `"length" of 131072`) || *r.Size != 300_000 {
				w.Errorf("a whole read got %+v", r)
			}
			if r := do(`{"type":"fs.read","id":"2","path":"f","length":131072}`); !bytes.Equal(r.Content,
				w.work.file[:131072]) {
				w.Errorf("the advised range got %s", r.Message)
			}
			if r := do(`{"type":"shell.exec","id":"3","cmd":"y\n"}`); !r.OK || r.Truncated != text ||
				len(r.Stdout) < 32<<10 {
				w.Errorf("the default limit gave %d bytes: %s", len(r.Stdout), r.Message)
			}
			r := do(`{"type":"shell.exec","id":"4","cmd":"é\u0001","limit":200000}`)
			if !r.OK || !r.Truncated || *r.ExitCode != 3 || r.StdoutSize != 199998 || !utf8.Valid(r.Stdout) {
				w.Errorf("too much output gave %d bytes of %d: %s", len(r.Stdout), r.StdoutSize, r.Message)
			}
			_, err := w.connect().Do(w.within(time.Minute), &protocol.Request{
				Type: protocol.OpWrite, Path: "f", Content: w.work.file,
			})
			if !errors.Is(err, protocol.TooLarge) || w.relay.Stats().Oversize != 0 {
				w.Errorf("a large write got %v, and the relay dropped %d", err, w.relay.Stats().Oversize)
			}
		})
	}
}

func TestPlainModeNeedsAGuardedChannel(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d, p := w.startDaemon(), w.pairing
		p.Plain, p.URL = true, "https://relay.test"
		if _, err := d.Listen(d.sockets, p, dispatch.ListenOptions{}); err == nil ||
			!strings.Contains(err.Error(), "private channel") {
			w.Errorf("got %v", err)
		}
	})
}
