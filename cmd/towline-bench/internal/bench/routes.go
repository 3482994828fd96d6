//go:build linux

package bench

import (
	"crypto/rand"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"os"
	"time"

	"github.com/towline-dev/towline/agentlink"
)

// route is one way for calls to reach a daemon. Each row names its own.
type route struct {
	label string
	// quota is the relay's. With none, a client on loopback neither compresses nor paces, which flatters it.
	quota  string
	direct bool
}

var (
	unlimitedRelay = route{label: "relay with no quota", quota: "none"}
	freeRelay      = route{label: "relay on the free quota", quota: "free"}
	proRelay       = route{label: "relay on the pro quota", quota: "pro"}
	directPath     = route{label: "direct path", quota: "free", direct: true}
)

// proRest is a little more than the pro quota takes to earn one call.
const proRest = 12 * time.Millisecond

func (r route) row(work string) string { return work + " (" + r.label + ")" }

// shareOver starts a relay and shares a new folder of small files by a route, whose round trips are longer by
// delay. A direct path has TLS, as a daemon demands by default.
func (b *bench) shareOver(r route, delay time.Duration) (*share, *smallFiles, error) {
	files, err := b.smallFiles("folder")
	if err != nil {
		return nil, nil, err
	}
	relay, err := b.serve("towline", nil, "relay", "--quota", r.quota)
	if err != nil {
		return nil, nil, err
	}
	// A new session has a new pairing, which names this relay.
	up := []string{"up", files.dir, "--url", relay.URL, "--key", relay.Key, "--name", rand.Text()}
	if r.direct {
		s, err := b.shareDirectly(up, delay)
		return s, files, err
	}
	daemon, err := b.serve("towline", nil, up...)
	if err != nil {
		return nil, nil, err
	}
	s, err := b.connect(daemon, agentlink.WithDialer(delayedDialer(delay)))
	return s, files, err
}

func (b *bench) shareDirectly(up []string, delay time.Duration) (*share, error) {
	hub := agentlink.NewHub()
	server := httptest.NewUnstartedServer(hub.DirectHandler())
	server.Listener = delayedListener{server.Listener, delay}
	server.StartTLS()
	b.atEnd(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(b.path("ca.pem"), authority, 0o644); err != nil {
		return nil, err
	}
	daemon, err := b.serve("towline", nil, append(up, "--direct", "any", "--ca-file", b.path("ca.pem"))...)
	if err != nil {
		return nil, err
	}
	b.atEnd(func() { hub.Close() })
	client, err := hub.Connect(b.ctx, daemon.Pairing, agentlink.WithDirectURL(server.URL))
	if err != nil {
		return nil, err
	}
	s := &share{client, b, daemon}
	return s, s.awaitDirect()
}

// awaitDirect makes calls until one costs no broadcast.
func (s *share) awaitDirect() error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		before := s.Usage().Broadcasts
		_, err := s.Do(s.b.ctx, readRequest(0))
		if err != nil || s.Usage().Broadcasts == before {
			return err
		}
	}
	return errors.New("calls did not move to the direct path")
}

// delayedListener holds back what is written to the connections that it accepts.
type delayedListener struct {
	net.Listener
	delay time.Duration
}

func (l delayedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return delayed(conn, l.delay), nil
}

// within runs a part of a suite, and then ends what that started.
func (b *bench) within(part func() error) error {
	defer b.cleanUpTo(len(b.cleanups))
	return part()
}
