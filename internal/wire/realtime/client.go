// Package realtime is a client for Supabase Realtime's broadcast.
//
// Make one [Client] for each project, and [Client.Join] any number of channels.
// They share sockets, and each keeps itself joined until it is closed, through
// dead connections, sleep, expiring tokens and closes by the server. Delivery
// is the server's: a broadcast may be lost, and nothing says who sent it.
//
// No error of this package holds the key or a token.
package realtime

import (
	"context"
	"crypto/x509"
	"net"
	"slices"
	"sync"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// Config says how to reach a project.
type Config struct {
	// URL is a Supabase project's URL, a relay's, or a whole WebSocket URL.
	URL string
	// Key is the project's publishable or anon key. A secret one is refused.
	Key string
	// RootCAs replaces the system's authorities. See [LoadCAs].
	RootCAs *x509.CertPool
	// Dial opens connections to the server or to the proxy that the
	// environment names. Nil means TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TextOnly speaks wire version 1.0.0, which otherwise serves only where
	// 2.0.0 is refused.
	TextOnly bool
}

// Client holds channels on as few sockets as the server allows. It opens a
// socket with the first channel on it and closes it with the last. It is safe
// for concurrent use.
type Client struct {
	dialer  *dialer
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lines []*line
}

// NewClient checks config and reads the proxy variables. It does not connect.
func NewClient(config Config) (*Client, error) {
	dialer, err := newDialer(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &Client{dialer: dialer, ctx: ctx, cancel: cancel}, nil
}

// Close ends every channel and socket, and returns when no callback is running.
// A callback must not call it.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// assignLocked puts topic on a line, making one if need be. A second
// join of a topic would replace the first, so the two never share a line.
func (c *Client) assignLocked(topic string, probation bool) *line {
	for _, l := range c.lines {
		if l.probation == probation && len(l.topics) < phoenix.MaxChannels && !l.topics[topic] {
			l.topics[topic] = true
			return l
		}
	}
	ctx, cancel := context.WithCancel(c.ctx)
	l := &line{cancel: cancel, probation: probation, topics: map[string]bool{topic: true}, changed: make(chan struct{})}
	c.lines = append(c.lines, l)
	c.running.Go(func() { l.run(ctx, c.dialer) })
	return l
}

func (c *Client) release(l *line, topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(l.topics, topic)
	if len(l.topics) == 0 {
		l.cancel()
		c.lines = slices.DeleteFunc(c.lines, func(other *line) bool { return other == l })
	}
}

// isolate moves a topic whose join was refused away from the others. Supabase
// stops a whole socket for 5 seconds at each refusal.
func (c *Client) isolate(l *line, topic string) *line {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.probation || len(l.topics) == 1 {
		l.probation = true
		return l
	}
	delete(l.topics, topic)
	return c.assignLocked(topic, true)
}
