//go:build linux

package daemon

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/internal/wire/direct"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

// Link says how the agent reaches the daemon.
type Link struct {
	// Pairing is the string that agentlink mints and connects with.
	Pairing string
	// Token returns a current access token, which a private channel needs.
	Token func(context.Context) (string, error)
	// RootCAs replaces the system's certificate authorities.
	RootCAs *x509.CertPool
	// Exclusive is for a pairing that another folder may have been given too. The daemon then looks
	// for another that serves it, for up to a second before it first does, and gives way to one.
	Exclusive bool
}

type linkSlot struct {
	mu       sync.Mutex
	pairing  pairing.Pairing
	client   *realtime.Client
	listener *dispatch.Listener
	direct   *direct.Dialer
	// last is the channel's state; nil before the first attempt has ended.
	last *realtime.State
}

func (l *linkSlot) close() {
	l.mu.Lock()
	client, listener := l.client, l.listener
	l.client, l.listener = nil, nil
	l.mu.Unlock()
	if listener != nil {
		listener.Close()
		client.Close()
	}
}

// Listen joins the pairing's channel and serves it until the daemon closes,
// rejoining by itself. It returns when the first attempt has ended. A refusal of
// the key or token is an error, and so is an exclusive pairing that is in use. A
// server that cannot be reached is an event.
func (d *Daemon) Listen(ctx context.Context, link Link) error {
	p, err := pairing.Parse(link.Pairing)
	if err != nil {
		return err
	}
	if p.Private && link.Token == nil {
		return errors.New("a private channel needs an access token; give --token-command or --refresh-token-file")
	}
	first := make(chan error, 1)
	if err := d.join(p, link, first); err != nil {
		return err
	}
	select {
	case err = <-first:
		refused := errors.Is(err, realtime.ErrKeyRefused) || errors.Is(err, realtime.ErrUnauthorized) ||
			errors.Is(err, realtime.ErrNoToken) || errors.Is(err, channel.ErrPairingInUse)
		if !refused {
			return nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	d.link.close()
	return err
}

func (d *Daemon) join(p pairing.Pairing, link Link, first chan<- error) error {
	l := &d.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listener != nil || d.closed.Load() || d.unpaired.Load() {
		return errors.New("a daemon serves one pairing, and this one has had its own or is closed")
	}
	client, err := realtime.NewClient(realtime.Config{URL: p.URL, Key: p.Key, RootCAs: link.RootCAs})
	if err != nil {
		return err
	}
	l.direct = d.newDirectDialer(link.RootCAs)
	listener, err := d.dispatcher.Listen(client, p, dispatch.ListenOptions{
		Token:       link.Token,
		Exclusive:   link.Exclusive,
		DialDirect:  l.direct.Dial,
		OnObjection: func(err error) { d.warn(err.Error()) },
		OnState: func(state realtime.State) {
			d.linkChanged(state)
			select {
			case first <- state.Err:
			default:
			}
		},
	})
	if err != nil {
		client.Close()
		return err
	}
	l.pairing, l.client, l.listener, l.last = p, client, listener, nil
	return nil
}

func (d *Daemon) linkChanged(state realtime.State) {
	defer d.contain()
	d.link.mu.Lock()
	last := d.link.last
	d.link.last = &state
	d.link.mu.Unlock()
	switch {
	case state.Joined:
		d.emit(Event{Kind: EventOnline})
	case state.Err == nil || errors.Is(state.Err, realtime.ErrClosed):
	case errors.Is(state.Err, channel.ErrPairingInUse):
		if last != nil { // or else Listen returns it
			d.warn(state.Err.Error())
		}
	case last == nil || last.Err == nil || last.Err.Error() != state.Err.Error():
		d.emit(Event{Kind: EventOffline, Message: state.Err.Error()})
	}
}

// Revoke cuts off the pairing's secret at once, and returns the pairing that replaces
// it. Every process in the sandbox is killed, however it was started, and what those
// had written but not committed is set aside.
func (d *Daemon) Revoke() (string, error) {
	next, replaced, err := d.replaceSecret()
	if !replaced {
		return "", err
	}
	// A full disk must not leave the old secret's work running, so errors wait.
	forgetErr := d.approvals.Forget()
	cutErr := d.cutOff(protocol.Errorf(protocol.Denied, "the owner revoked the pairing"))
	d.emit(Event{Kind: EventRevoked})
	if err := errors.Join(err, forgetErr, cutErr); err != nil {
		return "", fmt.Errorf("the old pairing no longer works, but revoke it again once this is mended: %w", err)
	}
	return next.Encode(), nil
}

// replaceSecret may report an error although it has replaced the secret, if it could not save it.
func (d *Daemon) replaceSecret() (next pairing.Pairing, replaced bool, err error) {
	l := &d.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listener == nil || d.unpaired.Load() {
		return next, false, errors.New("this daemon serves no pairing")
	}
	next, err = d.session.Revoke(l.pairing)
	if next.Secret == l.pairing.Secret {
		return next, false, err
	}
	l.pairing = next
	setErr := l.listener.SetSecret(next.Secret)
	return next, true, errors.Join(err, setErr)
}

// unpairGrace keeps the channel open after unpair, for nothing but its result.
const unpairGrace = 2 * time.Second

var errUnpaired = protocol.Errorf(protocol.Denied, "the pairing has ended; the owner must pair again")

func (d *Daemon) unpair() error {
	forgotten, err := d.forgetPairing()
	if !forgotten {
		return err
	}
	if err := d.cutOff(errUnpaired); err != nil {
		d.warn(fmt.Sprintf("The agent ended the pairing, but its work may not all have stopped: %v.", err))
	}
	d.background.Go(func() {
		defer d.contain()
		select {
		case <-time.After(unpairGrace):
		case <-d.life.Done():
		}
		d.link.close()
		d.emit(Event{Kind: EventUnpaired})
	})
	return nil
}

// forgetPairing reports whether this call was the one that ended the pairing.
func (d *Daemon) forgetPairing() (bool, error) {
	d.link.mu.Lock()
	defer d.link.mu.Unlock()
	if d.unpaired.Load() {
		return false, nil
	}
	if d.link.listener == nil {
		return false, protocol.Errorf(protocol.Denied, "this daemon has no pairing to end")
	}
	if err := d.approvals.Forget(); err != nil {
		return false, err
	}
	if err := d.session.SaveLink(session.Link{}); err != nil {
		return false, err
	}
	d.unpaired.Store(true)
	return true, nil
}
