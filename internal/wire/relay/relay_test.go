package relay

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const heartbeat = `[null,"9","phoenix","heartbeat",{}]`

func TestUpgradeRefusals(t *testing.T) {
	key, _ := jwt.NewWithClaims(jwt.SigningMethodHS256,
		jwt.MapClaims{"role": "anon", "exp": 946688400}).SignedString([]byte("s"))
	simulate(t, Config{Key: key, Quota: Quota{Connections: 1}}, func(w *world) {
		refused := func(query, want string) {
			w.Helper()
			if _, got := w.upgrade(query); got != want {
				w.Errorf("%s: got %s, want %s", query, got, want)
			}
		}
		refused("", `401 {"error":"API key is missing"}`)
		refused("apikey="+key[1:], `401 {"error":"The token provided is not a valid JWT"}`)
		refused("vsn=3.0.0&apikey="+key, "403 ")
		w.connect(phoenix.V1).expect()
		refused("apikey="+key, `429 {"error":"Too many connected users"}`)
		time.Sleep(time.Hour) // the simulated clock starts an hour before the key's expiry
		refused("apikey="+key, `401 {"error":"Token has expired"}`)
	})
}

func TestKeysAreUnguessableAndARestartKeepsTheAddress(t *testing.T) {
	if _, err := Start(Config{Key: "short"}); err == nil {
		t.Error("a short key was accepted")
	}
	first := start(t, Config{})
	if other := start(t, Config{}); len(first.Key()) < 26 || other.Key() == first.Key() ||
		!strings.HasPrefix(first.URL(), "http://127.0.0.1:") {
		t.Errorf("%s has key %s, and another has %s", first.URL(), first.Key(), other.Key())
	}
	_ = first.Close()
	if again := start(t,
		Config{Listen: strings.TrimPrefix(first.URL(), "http://"), Key: first.Key()}); again.URL() != first.URL() {
		t.Errorf("restarted at %s", again.URL())
	}
}

func TestJoinsRepliesAndLeaves(t *testing.T) {
	simulate(t, Config{HideQuota: true}, func(w *world) {
		c := w.connect(phoenix.V2)
		c.send("not a frame")
		c.send(`["1","1","r","phx_join",{}]`)
		c.broadcast("early")
		c.expect(`{"reason":"unmatched topic"}`, `{"reason":"unmatched topic"}`)

		c.send(`["1","1","realtime:r","phx_join",{"config":{"private":"no","broadcast":{"self":true,"ack":true}}}]`)
		c.broadcast("x")
		c.expect(`["1","1","realtime:r","phx_reply",{"status":"ok","response":{"postgres_changes":[]}}]`,
			"\x04\x0a\x01\x00\x00realtime:rex", `["1","2","realtime:r","phx_reply",{"status":"ok","response":{}}]`)

		c.send(`["3","3","realtime:r","phx_join",{"config":{}}]`)
		c.expect(`["3","3","realtime:r","phx_reply"`, `["1","1","realtime:r","phx_close",{}]`)
		c.broadcast("neither echoed nor acknowledged")
		c.send(`["1","4","realtime:r","phx_leave",{}]`)
		c.send(`["3","5","realtime:r","phx_leave",{}]`)
		c.expect(`["3","5","realtime:r","phx_reply"`, `["3","3","realtime:r","phx_close",{}]`)
	})
}

func TestSocketLimits(t *testing.T) {
	simulate(t, Config{}, func(w *world) {
		c := w.connect(phoenix.V2)
		for i := range 101 {
			c.send(fmt.Sprintf(`["1","1","realtime:%d","phx_join",{"config":{}}]`, i))
		}
		c.expect(append(slices.Repeat([]string{`"ok"`}, 100), "ChannelRateLimitReached: Too many channels")...)
		time.Sleep(59 * time.Second)
		c.expect()
		time.Sleep(12 * time.Second)
		c.expect("close 1000")

		c = w.member("{}")
		c.broadcast(strings.Repeat("x", phoenix.MaxFrame))
		c.expect("close 1009")
	})
}

func TestSlowReaderIsCutAndDelaysNobody(t *testing.T) {
	simulate(t, Config{}, func(w *world) {
		sender, healthy := w.member("{}"), w.member("{}")
		slow, _ := w.upgrade("vsn=2.0.0&apikey=" + w.Key())
		_ = slow.WriteMessage(websocket.TextMessage, []byte(`["1","1","realtime:r","phx_join",{"config":{}}]`))
		sender.expect()
		began, payload := time.Now(), strings.Repeat("x", 4_000_000)
		for i := range 13 {
			if sockets := w.Stats().Sockets; sockets != 3 {
				w.Fatalf("%d sockets after %d broadcasts", sockets, i)
			}
			sender.broadcast(payload)
			healthy.expect("xxx")
		}
		if w.Stats().Sockets != 2 || time.Since(began) != 0 {
			w.Errorf("%+v after %v of simulated time", w.Stats(), time.Since(began))
		}
	})
}

func TestMessageRateIsAMinutesAverage(t *testing.T) {
	simulate(t, Config{Quota: Free}, func(w *world) {
		a, b := w.member(`{"broadcast":{"ack":true}}`), w.member("{}")
		second := func(broadcasts int) {
			for range broadcasts {
				a.broadcast("x")
			}
			b.send(heartbeat)
			a.received()
			b.received()
			time.Sleep(time.Second)
		}
		for range 60 {
			second(49)
		}
		for range 5 {
			second(61) // the last minute now holds exactly 6,000 messages
		}
		a.broadcast("last")
		b.expect("last",
			`["1",null,"realtime:r","system",{"extension":"system","status":"error",`+
				`"message":"Too many messages per second","channel":"r"}]`, "phx_close")
		a.expect(`"ok"`)
		a.broadcast(strings.Repeat("x", 256_500))
		a.expect(`{"status":"error","response":"payload_size_exceeded"}`)

		time.Sleep(5 * time.Second)
		b = w.member("{}")
		a.broadcast("again")
		b.expect("again")
	})
}

func TestJoinAndPresenceRates(t *testing.T) {
	const track = `["1","2","realtime:r","presence",{"type":"presence","event":"track","payload":{}}]`
	simulate(t, Config{Quota: Quota{JoinsPerSecond: 1, PresencePerSecond: 2, MaxPayload: 100}}, func(w *world) {
		c := w.member("{}")
		for range 5 {
			c.send(track)
			c.expect(`"ok"`, "presence_diff")
		}
		c.send(track)
		c.expect("Client presence rate limit exceeded", "phx_close")
		c = w.member("{}")
		c.send(strings.Replace(track, "{}", `{"a":"`+strings.Repeat("x", 100)+`"}`, 1))
		c.expect("Track message size exceeded", "phx_close")

		// A new counter averages over ten seconds, so it takes ten more joins, with presence, to trip both.
		for range 10 {
			watcher := w.connect(phoenix.V2)
			watcher.send(`["1","1","realtime:other","phx_join",{"config":{"presence":{"enabled":true}}}]`)
		}
		c = w.member("{}")
		time.Sleep(5 * time.Second)
		c.send(track)
		c.send(`["3","3","realtime:r","phx_join",{"config":{}}]`)
		c.expect("Too many presence messages per second", "phx_close",
			"ClientJoinRateLimitReached: Too many joins per second", "close 1001")
		if _, answer := w.upgrade("apikey=" + w.Key()); answer != `429 {"error":"Too many joins per second"}` {
			w.Error(answer)
		}
	})
}

// FuzzClientFrames checks that no frame stops a socket, or makes the relay send a broken one.
func FuzzClientFrames(f *testing.F) {
	f.Add(
		`["2","2","realtime:r","phx_join",{"config":{"private":true,"presence":{"enabled":true}},` +
			`"access_token":"e30.e30.e30"}]`)
	f.Add(`["1","2","realtime:r","presence",{"event":"track","payload":{"a":[1]}}]`)
	f.Add(`["1","2","realtime:r","access_token",{"access_token":"a.b.c"}]`)
	f.Add(`["1","2","realtime:r","broadcast",{"event":"e"}]`)
	f.Add("\x03\x01\x01\x0a\x01\x00\x0112realtime:r\xff{}")
	f.Fuzz(func(t *testing.T, frame string) {
		simulate(t, Config{Quota: Free}, func(w *world) {
			sender, old := w.member("{}"), w.connect(phoenix.V1)
			old.send(`{"topic":"realtime:r","event":"phx_join","payload":{"config":{}},"ref":"1"}`)
			old.expect(`"ok"`)
			sender.send(frame)
			sender.received()
			for _, text := range old.received() {
				if _, err := phoenix.Decode(phoenix.V1, false, []byte(text)); err != nil {
					t.Errorf("%q: %v", text, err)
				}
			}
			sender.send(heartbeat)
			sender.expect(`"ok"`)
		})
	})
}
