package supaauth

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

var jwtSecret = []byte("a secret that only tests use")

// mockAuth gives 20-second access tokens for refresh tokens that work once.
type mockAuth struct {
	config    RefreshConfig
	rotations atomic.Int32
	failures  atomic.Int32 // how many of the next refreshes fail
	refusals  atomic.Int32
	during    atomic.Pointer[func()] // runs after a rotation, before its answer
}

func newMockAuth(t *testing.T, file string) *mockAuth {
	network := memnet.New()
	auth := &mockAuth{
		config: RefreshConfig{
			URL: "http://localhost", Key: "public", Dial: network.Dial, Path: filepath.Join(t.TempDir(), "token"),
		},
	}
	must(t, os.WriteFile(auth.config.Path, []byte(file), 0o644))
	server, listener := &http.Server{Handler: auth}, network.Listen()
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return auth
}

func (a *mockAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body map[string]string
	_ = json.NewDecoder(r.Body).Decode(&body)
	switch {
	case r.Method+r.RequestURI != "POST/auth/v1/token?grant_type=refresh_token" || r.Header.Get("apikey") != "public":
		w.WriteHeader(http.StatusNotFound)
	case a.failures.Load() > 0:
		a.failures.Add(-1)
		w.WriteHeader(http.StatusBadGateway)
	case body["refresh_token"] != fmt.Sprint("refresh-", a.rotations.Load()):
		a.refusals.Add(1)
		http.Error(w, `{"code":400,"msg":"Invalid Refresh Token: `+body["refresh_token"]+`"}`, http.StatusBadRequest)
	default:
		next := fmt.Sprint("refresh-", a.rotations.Add(1))
		if during := a.during.Swap(nil); during != nil {
			(*during)()
		}
		claims := jwt.MapClaims{"role": "authenticated", "exp": time.Now().Add(20 * time.Second).Unix()}
		token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(jwtSecret)
		_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token, "refresh_token": next, "expires_in": 20})
	}
}

func (a *mockAuth) source(t *testing.T) realtime.TokenSource {
	source, err := Refresh(a.config)
	must(t, err)
	return source
}

func (a *mockAuth) expectSaved(t *testing.T) {
	t.Helper()
	stored, err := loadSession(a.config.Path)
	if want := fmt.Sprint("refresh-", a.rotations.Load()); err != nil || stored.RefreshToken != want {
		t.Fatalf("the file holds %q (%v), want %q", stored.RefreshToken, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTokenLifecycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth, network := newMockAuth(t, "refresh-0"), memnet.New()
		r, err := relay.Start(relay.Config{Listener: network.Listen(), JWTSecret: jwtSecret})
		must(t, err)
		defer func() { must(t, r.Close()) }()

		for run := range 2 { // the second is a restart, after the access token has expired
			client, err := realtime.NewClient(realtime.Config{URL: r.URL(), Key: r.Key(), Dial: network.Dial})
			must(t, err)
			var heard atomic.Int32
			config := realtime.ChannelConfig{
				Name: "room", Private: true, Token: auth.source(t), OnMessage: func(realtime.Message) { heard.Add(1) },
			}
			var ends [2]*realtime.Channel
			for i := range ends {
				ends[i], err = client.Join(config)
				must(t, err)
				must(t, ends[i].Wait(t.Context()))
			}
			auth.failures.Store(1)
			for range 600 {
				must(t, ends[0].Send(t.Context(), "e", nil))
				time.Sleep(100 * time.Millisecond)
			}
			client.Close()
			if heard.Load() != 600 || r.Stats().Joins != 2*(run+1) || auth.failures.Load() != 0 {
				t.Fatalf("%d of 600 arrived, with %+v", heard.Load(), r.Stats())
			}
			auth.expectSaved(t)
			time.Sleep(time.Hour)
		}
		if n := auth.rotations.Load(); n < 6 || n > 14 || auth.refusals.Load() != 0 {
			t.Errorf("%d rotations and %d refusals in two minutes", n, auth.refusals.Load())
		}
	})
}

func TestFirstFileAsPeopleSaveIt(t *testing.T) {
	for _, file := range []string{"refresh-0", "\ufeff{\"version\":1,\"refresh_token\":\"refresh-0\"}\r\n",
		"\ufeffrefresh-0\r\n",
		"\ufeff{\"refresh_token\":\"refresh-0\",\r\n\"access_token\":\"old\",\"expires_at\":1}"} {
		synctest.Test(t, func(t *testing.T) {
			auth := newMockAuth(t, file)
			source := auth.source(t)
			var callers sync.WaitGroup
			for range 50 {
				callers.Go(func() {
					if _, err := source(t.Context()); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			auth.expectSaved(t)
			info, err := os.Stat(auth.config.Path)
			must(t, err)
			if auth.rotations.Load() != 1 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
				t.Errorf("%q: %d rotations, mode %v", file, auth.rotations.Load(), info.Mode())
			}
		})
	}
}

func TestBadFileIsRefusedAndKept(t *testing.T) {
	for file, want := range map[string]string{
		"": "one refresh token", "two words": "one refresh token", `{"refresh_token":`: "one refresh token",
		`{"version":2,"refresh_token":"x"}`: "upgrade", strings.Repeat("x", maxSession+1): "1 MiB",
	} {
		auth := newMockAuth(t, file)
		_, err := Refresh(auth.config)
		if after, _ := os.ReadFile(auth.config.Path); err == nil || !strings.Contains(err.Error(), want) ||
			string(after) != file {
			t.Errorf("%.40q: %v", file, err)
		}
	}
}

func TestOpensVersion1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/session-v1.json")
	must(t, err)
	synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000
		auth := newMockAuth(t, string(fixture))
		if token, err := auth.source(t)(t.Context()); token != "stored.access.token" || auth.rotations.Load() != 0 {
			t.Errorf("got %q, %v", token, err)
		}
	})
}

func TestRefusedTokenCanBeReplacedWithoutARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth := newMockAuth(t, "spent-token")
		source := auth.source(t)
		for range 10 {
			if _, err := source(t.Context()); err == nil || !strings.Contains(err.Error(), "sign in again") ||
				strings.Contains(err.Error(), "spent-token") {
				t.Fatal(err)
			}
		}
		must(t, os.WriteFile(auth.config.Path, []byte("refresh-0"), 0o600))
		time.Sleep(retryPause)
		if _, err := source(t.Context()); err != nil || auth.refusals.Load() != 1 {
			t.Errorf("%v, after %d refusals", err, auth.refusals.Load())
		}
	})
}

func TestRotationSurvivesAFailedSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth := newMockAuth(t, "refresh-0")
		source := auth.source(t)
		auth.during.Store(new(func() { // nothing can be renamed over a directory
			_ = os.Remove(auth.config.Path)
			_ = os.Mkdir(auth.config.Path, 0o700)
		}))
		if token, err := source(t.Context()); err == nil {
			t.Fatalf("got %q before its refresh token was saved", token)
		}
		must(t, os.Remove(auth.config.Path))
		time.Sleep(retryPause)
		_, err := source(t.Context())
		must(t, err)
		auth.expectSaved(t)
	})
}

func TestRotationSurvivesACallerThatLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth := newMockAuth(t, "refresh-0")
		ctx, cancel := context.WithCancel(t.Context())
		auth.during.Store(new(func() {
			cancel()
			time.Sleep(time.Second)
		}))
		_, _ = auth.source(t)(ctx)
		auth.expectSaved(t)
	})
}
