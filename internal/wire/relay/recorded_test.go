package relay

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/internal/testkit/recorded"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

var projectSecret = []byte("the secret of the recorded project")

func token(secret []byte, role, user string, life time.Duration) string {
	claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(life).Unix()}
	if role != "" {
		claims["role"] = role
	}
	signed, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
	return signed
}

// tokensOf returns what stood for each <JWT> of a scene, in order.
func tokensOf(scene string) []string {
	owner := func(life time.Duration) string { return token(projectSecret, "authenticated", "owner", life) }
	return map[string][]string{
		"private_owner":            {owner(time.Hour), owner(time.Hour)},
		"refusal_bad_signature":    {token([]byte("another secret"), "authenticated", "owner", time.Hour)},
		"refusal_expired_token":    {owner(-time.Minute)},
		"refusal_no_role":          {token(projectSecret, "", "owner", time.Hour)},
		"refusal_private_stranger": {token(projectSecret, "authenticated", "stranger", time.Hour)},
		"token_expiry":             {owner(4 * time.Second)},
		"token_refresh_then_bad":   {owner(4 * time.Second), owner(time.Hour), owner(time.Second)},
	}[scene]
}

func upgradeQuery(scene, key string) string {
	return map[string]string{
		"upgrade_bad_signature": "apikey=" + token([]byte("another secret"), "anon", "", time.Hour),
		"upgrade_bad_version":   "vsn=9.0.0&apikey=" + key,
		"upgrade_expired_key":   "apikey=" + token(projectSecret, "anon", "", -time.Hour),
		"upgrade_not_a_jwt":     "apikey=nonsense",
	}[scene]
}

// notForTheRelay names the scenes that need a database or a project's settings, or that record no cause.
var notForTheRelay = []string{
	"refusal_cold_project", "refusal_database_down", "refusal_private_only", "tenant_reload", "sigterm",
}

func TestAnswersAsTheRealServerDid(t *testing.T) {
	config := Config{
		Quota: Free, HideQuota: true, SlowRefusals: true, JWTSecret: projectSecret,
		Authorize: func(_ string, claims map[string]any) bool { return claims["sub"] == "owner" },
	}
	for name, scene := range recorded.Scenes(t) {
		if slices.Contains(notForTheRelay, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			simulate(t, config, func(w *world) {
				if scene[0].Status == 0 {
					r := replay{world: w, scene: scene, start: time.Now(), tokens: tokensOf(name)}
					r.run()
					return
				}
				_, got := w.upgrade(upgradeQuery(name, w.Key()))
				if want := fmt.Sprint(scene[0].Status, " ", scene[0].Body); got != want {
					w.Errorf("got %s, want %s", got, want)
				}
			})
		})
	}
}

// replay sends what the clients of a scene sent, when they did.
type replay struct {
	*world
	scene   []recorded.Step
	start   time.Time
	tokens  []string
	sockets map[string]*rawClient
	// probing means that each join is followed by a broadcast that the recording leaves out.
	probing bool
}

func (r *replay) run() {
	r.sockets = map[string]*rawClient{}
	want := map[string][]string{}
	for _, step := range r.scene {
		if step.Note != "" {
			r.actOut(step)
			continue
		}
		time.Sleep(time.Until(r.start.Add(step.At())))
		synctest.Wait()
		if step.From == "client" {
			r.send(step)
			continue
		}
		_, data := step.Frame()
		want[step.Socket] = append(want[step.Socket], string(data)+step.Closed)
	}
	time.Sleep(5 * time.Second) // the relay looks for idle sockets less often
	for name, socket := range r.sockets {
		got, want := r.comparable(socket.received()), r.comparable(want[name])
		if !slices.Equal(got, want) {
			r.Errorf("socket %s\n got %.300q\nwant %.300q", name, got, want)
		}
	}
}

func (r *replay) socket(name string) *rawClient {
	if r.sockets[name] == nil {
		version := phoenix.V2
		if recorded.TextOnly(r.scene, name) {
			version = phoenix.V1
		}
		r.sockets[name] = r.connect(version)
	}
	return r.sockets[name]
}

func (r *replay) send(step recorded.Step) {
	if strings.Contains(step.Text, "<JWT>") {
		step.Text = strings.Replace(step.Text, "<JWT>", r.tokens[0], 1)
		r.tokens = r.tokens[1:]
	}
	_, data := step.Frame()
	r.socket(step.Socket).send(string(data))
	if r.probing {
		synctest.Wait()
		r.sendUnrecorded("realtime:rate", 0, "x")
	}
}

// sendUnrecorded broadcasts from socket a, with no ref and under the event "sealed".
func (r *replay) sendUnrecorded(topic string, encoding byte, payload string) {
	r.socket("a").send(string([]byte{3, 1, 0, byte(len(topic)), 6, 0, encoding}) + "1" + topic + "sealed" + payload)
}

// actOut does what a note says was done.
func (r *replay) actOut(note recorded.Step) {
	var form string
	var size int
	_, notASize := fmt.Sscanf(note.Note, "largest %s payload under event sealed: %d", &form, &size)
	switch {
	case notASize == nil:
		r.expectLargest(form, size)
	case note.Note == "after 100 joins":
		for i := range 100 {
			r.socket("a").send(fmt.Sprintf(`["1","1","realtime:many%d","phx_join",{"config":{}}]`, i))
		}
		r.socket("a").received()
	case strings.HasPrefix(note.Note, "a sends 100 broadcasts a second"):
		r.probing = true
		for r.Stats().RateCloses == 0 && time.Since(r.start) < time.Minute {
			r.sendUnrecorded("realtime:rate", 0, "x")
			time.Sleep(10 * time.Millisecond)
		}
		if took := time.Since(r.start) - note.At(); took < 9*time.Second || took > 11*time.Second {
			r.Errorf("a new counter tripped after %v, and the real one after 10 s", took)
		}
	}
}

// expectLargest checks that a payload of size bytes is the largest of its form to pass.
func (r *replay) expectLargest(form string, size int) {
	for extra := range 2 {
		before := r.Stats().Oversize
		payload := `"` + strings.Repeat("x", size+extra-2) + `"`
		sender := r.connect(phoenix.V2)
		sender.send(`["1","1","realtime:r","phx_join",{"config":{}}]`)
		sender.send(map[string]string{
			"binary":      "\x03\x01\x00\x0a\x06\x00\x001realtime:rsealed" + payload,
			"json-binary": "\x03\x01\x00\x0a\x06\x00\x011realtime:rsealed" + payload,
			"text": `["1",null,"realtime:r","broadcast",{"type":"broadcast","event":"sealed","payload":` +
				payload + `}]`,
		}[form])
		synctest.Wait()
		if dropped := r.Stats().Oversize - before; dropped != extra {
			r.Errorf("%d %s payloads of %d bytes were dropped", dropped, form, size+extra)
		}
	}
}

var (
	presenceRef = regexp.MustCompile(`("phx_ref(?:_prev)?"):"[^"]*"`)
	// The relay leaves out the ok for a broadcast with no ref, by design.
	okWithoutRef = regexp.MustCompile(`^\["\d+","",.*"ok"|"phx_reply".*"ok"},"ref":null`)
)

// comparable returns frames with their keys sorted, and without what may differ.
func (r *replay) comparable(frames []string) (out []string) {
	for _, frame := range frames {
		var value any
		if json.Unmarshal([]byte(frame), &value) == nil {
			frame = presenceRef.ReplaceAllString(string(phoenix.Marshal(value)), `$1:""`)
		}
		if strings.HasPrefix(frame, "websocket: close") {
			frame = frame[:len("websocket: close 1000")]
		}
		unrecorded := r.probing && frame[0] == byte(phoenix.Delivery)
		if !unrecorded && !okWithoutRef.MatchString(frame) {
			out = append(out, frame)
		}
	}
	return out
}
