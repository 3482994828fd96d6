//go:build linux

package gateway

import (
	"strings"
	"testing"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

func TestMintingAPairing(t *testing.T) {
	const relay = "ws://127.0.0.1:1"
	w := start(t, func(c *Config) { c.AllowRealtime, c.Fleet.Host = []string{relay}, nil })
	alice := w.as("alice", auth.User).with("Content-Type", jsonType)
	for _, route := range []string{"POST pairings", "POST " + pb.PairingsMintPairingProcedure} {
		request := object{"key": "public", "label": "Acme"}
		p, err := pairing.Parse(alice.ok(route, request).text("pairing"))
		if err != nil || p.URL != relay || p.Key != "public" || p.Label != "Acme" {
			t.Errorf("%s gave %v with the label %q: %v", route, p, p.Label, err)
		}
		if a := w.bearing("").with("Content-Type", jsonType).send(route, request); a.status != 401 {
			t.Errorf("%s without a token: status %d", route, a.status)
		}
	}
	alice.refused("POST pairings", object{"key": "public", "url": "ws://127.0.0.1:2"}, 403, denied)
	for _, bad := range []object{
		{}, {"key": "sb_secret_abc"}, {"key": "k", "label": strings.Repeat("x", 129)}, {"key": "k", "label": "a\nb"},
	} {
		alice.refused("POST pairings", bad, 400, "bad_request")
	}
}
