package direct

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// Mode says which offers a daemon takes up. Any other value means Auto.
type Mode string

// The modes.
const (
	Auto Mode = "auto" // only wss, to a public address
	Off  Mode = "off"
	Any  Mode = "any"
)

// Limits on what an agent can make a daemon do. A dial counts until its socket is proved.
const (
	dialBurst = 8
	dialEvery = 30 * time.Second
	// maxAnswer is the most bytes that a server may send before the socket is open.
	maxAnswer = 64 << 10
)

// Change is news of a direct path, for the owner alone.
type Change struct {
	// URL is empty if the offer held no valid one.
	URL string
	// InUse means that calls have moved to the path. Otherwise they have left it or, with Err, never took it.
	InUse bool
	Err   error
}

// Dialer opens the sockets that agents offer, as far as the owner's mode allows. It is safe for concurrent use.
type Dialer struct {
	// Mode returns the mode in force.
	Mode func() Mode
	// RootCAs replaces the system's certificate authorities.
	RootCAs *x509.CertPool
	// OnChange hears of each change, but not of a failure that repeats the last. It must not wait for long.
	OnChange func(Change)

	// Lookup, Connect and Networks replace the system's resolver, TCP, and the list of this machine's networks.
	Lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Connect  realtime.DialFunc
	Networks func() ([]netip.Prefix, error)

	mu sync.Mutex
	// earned is when the dials that still count will have been earned.
	earned      time.Time
	earnedUnder Mode
	inUse       []string
	lastFailure string
}

// InUse returns the URL of each path that carries calls.
func (d *Dialer) InUse() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.inUse)
}

var (
	errOff      = errors.New("the direct path is off")
	errTooOften = errors.New("too many dials have failed lately")
	errNoAnswer = errors.New("no answer in time")
	errHungUp   = errors.New("it closed the connection without an answer")
	errUnwanted = errors.New("the agent left, or the setting changed, before the dial was done")
	errUnproved = errors.New("the socket ended before the agent's server had used it")
)

// Dial is a [link.ServerConfig.Dial].
func (d *Dialer) Dial(ctx context.Context, offer []byte) (link.Socket, error) {
	mode := d.Mode()
	if mode == Off {
		return nil, errOff
	}
	// Even a refusal counts, so that an agent cannot fill the log with them.
	allowed := d.spend(mode)
	if !allowed {
		d.failed("", errTooOften)
		return nil, errTooOften
	}
	t, address, err := parseOffer(offer)
	if err != nil {
		d.failed("", err)
		return nil, err
	}
	opened, err := d.upgrade(ctx, mode, address, t)
	if err != nil {
		switch cause := context.Cause(ctx); {
		case errors.Is(cause, context.DeadlineExceeded):
			err = errNoAnswer
		case cause != nil:
			err = errUnwanted
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			err = errHungUp
		}
		d.failed(origin(address), err)
		return nil, err
	}
	s := &dialed{socket: opened, dialer: d, url: origin(address)}
	s.open, s.stopPinging = context.WithCancel(context.Background())
	return s, nil
}

func (d *Dialer) spend(mode Mode) (allowed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	// An owner who has just allowed more should not wait out what was refused before.
	if mode != d.earnedUnder {
		d.earned, d.earnedUnder = now, mode
	}
	owed := max(d.earned.Sub(now), 0) + dialEvery
	if owed > dialBurst*dialEvery {
		return false
	}
	d.earned = now.Add(owed)
	return true
}

// upgrade sends one request, and follows no redirect.
func (d *Dialer) upgrade(ctx context.Context, mode Mode, address *url.URL, t ticket) (*socket, error) {
	conn, err := d.reach(ctx, mode, address)
	if err != nil {
		return nil, err
	}
	// The library does not watch ctx while it waits for the answer.
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	beneath := &gatherer{Conn: phoenix.NewSpool(conn)}
	bounded := &phoenix.HandshakeConn{Conn: beneath, Limit: maxAnswer}
	client := websocket.Dialer{
		TLSClientConfig: &tls.Config{RootCAs: d.RootCAs},
		ReadBufferSize:  phoenix.ReadBufferSize,
		WriteBufferSize: phoenix.WriteBufferSize,
		WriteBufferPool: phoenix.WriteBuffers,
		NetDialContext:  func(context.Context, string, string) (net.Conn, error) { return bounded, nil },
	}
	header := http.Header{ticketHeader: {hex.EncodeToString(t[:])}}
	ws, response, err := client.DialContext(ctx, address.String(), header)
	switch {
	case err == nil:
		bounded.Limit = 0
		opened := newSocket(ws)
		if address.Scheme == "wss" {
			opened.beneath = beneath
		}
		return opened, nil
	case response != nil:
		err = fmt.Errorf("it answered HTTP %d", response.StatusCode)
	}
	_ = conn.Close()
	return nil, err
}

func (d *Dialer) failed(url string, err error) {
	failure := url + " " + err.Error()
	d.mu.Lock()
	repeats := failure == d.lastFailure
	d.lastFailure = failure
	d.mu.Unlock()
	if !repeats {
		d.OnChange(Change{URL: url, Err: err})
	}
}

// dialed is the daemon's end of a socket. Its writes never wait, so a stalled socket cannot hold up the way back.
type dialed struct {
	*socket
	dialer      *Dialer
	url         string
	open        context.Context
	stopPinging context.CancelFunc
	pinging     sync.WaitGroup

	// mu keeps the news of the socket in order.
	mu     sync.Mutex
	proved bool
}

func (s *dialed) Proved() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return
	}
	s.proved = true
	s.pinging.Go(func() { s.ping(s.open) })
	d := s.dialer
	d.mu.Lock()
	d.earned = d.earned.Add(-dialEvery)
	d.inUse = append(d.inUse, s.url)
	d.lastFailure = ""
	d.mu.Unlock()
	d.OnChange(Change{URL: s.url, InUse: true})
}

func (s *dialed) Close() {
	s.socket.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return
	}
	s.stopPinging()
	s.pinging.Wait()
	d := s.dialer
	if !s.proved {
		d.failed(s.url, errUnproved)
		return
	}
	d.mu.Lock()
	i := slices.Index(d.inUse, s.url)
	d.inUse = slices.Delete(d.inUse, i, i+1)
	d.mu.Unlock()
	d.OnChange(Change{URL: s.url})
}
