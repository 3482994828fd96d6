package realtime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func expectCause(t testing.TB, err, want error, words string, secrets ...string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %q with %q", err, want, words)
	}
	for _, secret := range secrets {
		if secret != "" && strings.Contains(fmt.Sprintf("%v %#v", err, err), secret) {
			t.Errorf("the error holds a secret: %v", err)
		}
	}
}

func TestFailuresAreToldApart(t *testing.T) {
	onlyAda := func(_ string, claims map[string]any) bool { return claims["sub"] == "ada" }
	simulate(t, relay.Config{JWTSecret: jwtSecret, Authorize: onlyAda, SlowRefusals: true}, func(w *world) {
		try := func(config realtime.Config, token realtime.TokenSource) error {
			return join(w, newClient(w, config), realtime.ChannelConfig{
				Name: "room", Private: true, Token: token,
			}).Wait(w.Context())
		}
		good := userToken("ada", time.Hour)
		must(w, try(w.config(), fixedToken(good)))
		expectCause(w, try(w.config(), nil), realtime.ErrUnauthorized, "needs an access token")
		for token, words := range map[string]string{
			userToken("bob", time.Hour):       "policy",
			userToken("ada", -time.Hour):      "Token has expired",
			good[:len(good)-8] + "AAAAAAAA":   "signature",
			"not-a-token":                     "not a valid JWT",
			sign(jwt.MapClaims{"sub": "ada"}): "`role` and `exp`",
		} {
			expectCause(w, try(w.config(), fixedToken(token)), realtime.ErrUnauthorized, words, token)
		}
		broken := func(context.Context) (string, error) { return "", errors.New("not signed in") }
		expectCause(w, try(w.config(), broken), realtime.ErrNoToken, "not signed in")
		hung := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
		expectCause(w, try(w.config(), hung), realtime.ErrNoToken, "deadline")

		config := w.config()
		config.Key = "another-key"
		expectCause(w, try(config, nil), realtime.ErrKeyRefused, "HTTP 401", config.Key)
		config = w.config()
		config.URL += "/elsewhere?apikey=" + config.Key
		expectCause(w, try(config, nil), realtime.ErrUnreachable, "check the URL", config.Key)
		must(w, w.relay.Close())
		expectCause(w, try(w.config(), nil), realtime.ErrUnreachable, "connection refused", config.Key)
	})
}

func TestGatewayThatEchoesTheKey(t *testing.T) {
	const key = "key/with+signs"
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf(`{"message":"bad %s in %s"}`, r.FormValue("apikey"), r.RequestURI),
			http.StatusUnauthorized)
	}))
	defer gateway.Close()
	err := join(t, newClient(t, realtime.Config{URL: gateway.URL, Key: key}), room).Wait(t.Context())
	expectCause(t, err, realtime.ErrKeyRefused, "bad [secret]", "signs")
}

func TestOversizeAnswerToTheUpgrade(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Filler", strings.Repeat("x", 1<<20))
	}))
	defer server.Close()
	err := join(t, newClient(t, realtime.Config{URL: server.URL, Key: "the-key"}), room).Wait(t.Context())
	expectCause(t, err, realtime.ErrUnreachable, "longer than 256 KiB")
}

func TestPrivateAndPublicChannelsAreApart(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		private := realtime.ChannelConfig{Name: "room", Private: true, Token: fixedToken(userToken("ada", time.Hour))}
		a, b := joined(w, w.client(), private), joined(w, w.client(), private)
		c, d := w.pair()
		w.expectDelivery(a, b)
		w.expectDelivery(c, d)
		if stats := w.relay.Stats(); stats.Deliveries != 2 {
			w.Errorf("stats %+v", stats)
		}
	})
}

func TestExpiredTokenEndsTheStayAndAFreshOneResumesIt(t *testing.T) {
	simulate(t, relay.Config{JWTSecret: jwtSecret}, func(w *world) {
		var down atomic.Bool
		source := func(context.Context) (string, error) {
			if down.Load() {
				return "", errors.New("offline")
			}
			return userToken("ada", 20*time.Second), nil
		}
		p := joined(w, w.client(), realtime.ChannelConfig{Name: "room", Private: true, Token: source})
		pass(10 * time.Minute)
		if states := p.states.all(); len(states) != 1 {
			w.Fatalf("while tokens came: %+v", states)
		}
		down.Store(true)
		pass(time.Minute)
		expectCause(w, p.states.all()[1].Err, realtime.ErrUnauthorized, "Token has expired 0 seconds ago")
		down.Store(false)
		pass(30 * time.Second)
		must(w, p.State().Err)
	})
}

func TestSecretKeysAreRefused(t *testing.T) {
	service := sign(jwt.MapClaims{"role": "service_role"})
	unknownAlgorithm := "eyJhbGciOiJYWCJ9" + service[strings.Index(service, "."):]
	for _, key := range []string{"sb_secret_abc", "sbp_abc", sign(jwt.MapClaims{"role": "postgres"}), " sb_secret_abc",
		"\ufeffsb_secret_abc", service, service + "\n", unknownAlgorithm, ""} {
		_, err := realtime.NewClient(realtime.Config{URL: "http://localhost", Key: key})
		if err == nil || key != "" && strings.Contains(err.Error(), key) {
			t.Errorf("%q: %v", key, err)
		}
	}
	must(t, realtime.CheckKey("sb_publishable_abc"))
	must(t, realtime.CheckKey(sign(jwt.MapClaims{"role": "anon"})))
}

func TestURLForms(t *testing.T) {
	for given, want := range map[string]string{
		"https://p.example":                               "wss://p.example/realtime/v1/websocket",
		" HTTPS://p.example/\r\n":                         "wss://p.example/realtime/v1/websocket",
		"http://[::1]:8000/base":                          "ws://[::1]:8000/base/realtime/v1/websocket",
		"wss://p.example/realtime/v1":                     "wss://p.example/realtime/v1/websocket",
		"ws://t.localhost/socket/websocket?apikey=SECRET": "ws://t.localhost/socket/websocket",
		"": "", "p.example?apikey=SECRET": "", "ftp://p.example": "", "https://me:SECRET@p.example": "",
		"https://p.example:x/?apikey=SECRET": "",
	} {
		got, err := realtime.SocketURL(given)
		if err != nil && (want != "" || strings.Contains(err.Error(), "SECRET")) || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v; want %q", given, got, err, want)
		}
	}
}

func TestOversizeCAFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Truncate(path, 160<<20))
	if _, err := realtime.LoadCAs(path); err == nil || !strings.Contains(err.Error(), "larger than 16 MiB") {
		t.Errorf("got %v", err)
	}
}
