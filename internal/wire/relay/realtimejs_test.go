package relay

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestWithRealtimeJS(t *testing.T) {
	const dir = "../../../testdata/node"
	testenv.Need(t, "node")
	if _, err := os.Stat(filepath.Join(dir, "node_modules/@supabase/realtime-js")); err != nil {
		testenv.Missing(t, "npm install has not run in testdata/node")
	}
	secret := []byte("a secret that only tests use")
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256,
		jwt.MapClaims{"role": "authenticated", "exp": time.Now().Add(time.Hour).Unix()}).SignedString(secret)
	r := start(t, Config{Quota: Free, JWTSecret: secret})

	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	defer cancel()
	script := exec.CommandContext(ctx, "node", filepath.Join(dir, "relay.mjs"))
	script.Env = append(os.Environ(), "RELAY_URL="+r.URL(), "RELAY_KEY="+r.Key(), "RELAY_TOKEN="+token)
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if stats := r.Stats(); stats.Broadcasts != 6 || stats.Oversize != 1 {
		t.Errorf("stats %+v", stats)
	}
}
