package realtime_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/testkit/recorded"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// understood says what a channel should make of the server's side of each scene, by "scene/socket".
var understood = map[string]string{
	"broadcast_forms/a": "joined",
	"broadcast_forms/b": `joined, sealed "\x00\x01\xff", sealed "\x00\x01\xff", ` +
		`sealed {"b":"AA=="}, e {"x":1}, stale "\x01"`,
	"broadcast_forms/c_v1":       `joined, sealed {"b":"AA=="}, e {"x":1}`,
	"idle_close/a":               "joined, unreachable",
	"join_heartbeat_leave/a":     "joined, closed",
	"join_twice/a":               "joined, closed",
	"join_v1/a":                  `joined, e {"b":"AA=="}, closed`,
	"oversize/a":                 "joined, too large, too large, unreachable",
	"oversize/b":                 "joined",
	"presence/a":                 "joined, over quota",
	"presence/b":                 "joined",
	"private_owner/a":            "joined",
	"private_owner/b":            `joined, sealed "\x01"`,
	"rate_limit/a":               "joined",
	"rate_limit/b":               strings.Repeat("joined, too many, too many, ", 4) + "joined",
	"refusal_bad_signature/a":    "unauthorized",
	"refusal_cold_project/a":     "not ready",
	"refusal_database_down/a":    "not ready",
	"refusal_empty_topic/a":      "closed",
	"refusal_expired_token/a":    "unauthorized",
	"refusal_malformed_token/a":  "unauthorized",
	"refusal_no_role/a":          "unauthorized",
	"refusal_private_no_token/a": "unauthorized",
	"refusal_private_only/a":     "unauthorized",
	"refusal_private_stranger/a": "unauthorized",
	"sigterm/a":                  "unreachable",
	"tenant_reload/a":            "unreachable",
	"token_expiry/a":             "joined, unauthorized",
	"token_refresh_then_bad/a":   "joined, unauthorized",
	"too_many_channels/a":        "over quota",
	"unmatched_topic/a":          "closed",
	"upgrade_bad_signature/a":    "key refused",
	"upgrade_bad_version/a":      "key refused",
	"upgrade_expired_key/a":      "key refused",
	"upgrade_no_key/a":           "key refused",
	"upgrade_not_a_jwt/a":        "key refused",
}

func kindOf(err error) string {
	if err == nil {
		return "joined"
	}
	for kind, sentinel := range map[string]error{
		"unreachable": realtime.ErrUnreachable, "key refused": realtime.ErrKeyRefused,
		"unauthorized": realtime.ErrUnauthorized, "over quota": realtime.ErrOverQuota,
		"not ready": realtime.ErrNotReady, "too many": realtime.ErrTooManyMessages,
		"too large": realtime.ErrPayloadTooLarge,
	} {
		if errors.Is(err, sentinel) {
			return kind
		}
	}
	return "closed"
}

func TestUnderstandsWhatTheRealServerSaid(t *testing.T) {
	for name, scene := range recorded.Scenes(t) {
		bySocket := map[string][]recorded.Step{}
		for _, step := range scene {
			if step.From == "server" {
				bySocket[step.Socket] = append(bySocket[step.Socket], step)
			}
		}
		for socket, steps := range bySocket {
			t.Run(name+"/"+socket, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					got := hear(t, steps, recorded.TextOnly(scene, socket))
					if want := understood[name+"/"+socket]; got != want {
						t.Errorf("\n got %s\nwant %s", got, want)
					}
				})
			})
		}
	}
}

// hear has a channel listen to a server that repeats steps, and returns what its callbacks got.
func hear(t *testing.T, steps []recorded.Step, textOnly bool) string {
	var heard record[string]
	script := &script{steps: steps, ended: make(chan struct{})}
	network, server := memnet.New(), &http.Server{Handler: script}
	listener := phoenix.SpoolListener{Listener: network.Listen()}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	client := newClient(t, realtime.Config{URL: "http://localhost", Key: "key", Dial: network.Dial, TextOnly: textOnly})
	defer client.Close()
	_, err := client.Join(realtime.ChannelConfig{
		Name:        "room",
		Token:       fixedToken(userToken("ada", time.Hour)),
		OnState:     func(state realtime.State) { heard.add(kindOf(state.Err)) },
		OnObjection: func(err error) { heard.add(kindOf(err)) },
		OnMessage: func(m realtime.Message) {
			if m.Binary {
				heard.add(fmt.Sprintf("%s %q", m.Event, m.Payload))
			} else {
				heard.add(fmt.Sprintf("%s %s", m.Event, m.Payload))
			}
		},
	})
	must(t, err)
	<-script.ended
	synctest.Wait()
	// A lost connection is reported by the join, and again by the socket.
	return strings.ReplaceAll(strings.Join(heard.all(), ", "), "unreachable, unreachable", "unreachable")
}

// script plays the server's side of one socket, under the client's own topic and join refs.
type script struct {
	steps   []recorded.Step
	started atomic.Bool
	ended   chan struct{}
}

func (s *script) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	first := !s.started.Swap(true)
	if first {
		defer close(s.ended)
	}
	if refusal := s.steps[0]; refusal.Status != 0 {
		w.WriteHeader(refusal.Status)
		_, _ = io.WriteString(w, refusal.Body)
		return
	}
	if !first {
		return
	}
	ws, err := new(websocket.Upgrader).Upgrade(w, request, nil)
	if err != nil {
		return
	}
	s.play(phoenix.NewSocket(ws, ws.NetConn().(*phoenix.Spool), phoenix.Version(request.FormValue("vsn"))))
}

func (s *script) play(socket *phoenix.Socket) {
	joins := make(chan string, 100)
	go func() {
		_ = socket.Receive(func(frame phoenix.Frame) {
			if frame.Event == phoenix.EventJoin {
				joins <- frame.Ref
			}
		})
		socket.Abort()
	}()
	refs := map[string]string{} // the client's join ref for each recorded one
	for _, step := range s.steps {
		synctest.Wait()
		if step.Closed != "" {
			socket.Close(step.CloseCode())
			return
		}
		opcode, data := step.Frame()
		frame, err := phoenix.Decode(socket.Version, opcode == websocket.BinaryMessage, data)
		if err != nil {
			panic(err)
		}
		if answersJoin(frame) {
			select {
			case refs[frame.Ref] = <-joins:
			case <-time.After(time.Second): // this client never joins twice at once
				continue
			}
		}
		if frame.Topic != phoenix.SocketTopic {
			frame.Topic = "realtime:room"
		}
		frame.JoinRef = refs[frame.JoinRef]
		if ref, isJoin := refs[frame.Ref]; isJoin {
			frame.Ref = ref
		}
		_ = socket.Write(frame)
	}
}

// answersJoin relies on the recorded clients, whose joins have one ref twice, and whose first ref is 1.
func answersJoin(frame phoenix.Frame) bool {
	return frame.Event == phoenix.EventReply && frame.Ref != "" && (frame.Ref == frame.JoinRef || frame.Ref == "1")
}
