package direct

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Limits on what strangers cost a [Listener].
const (
	maxStrangers = 1024 // connections that are not sockets yet
	maxHeader    = 8 << 10
	headerTime   = 5 * time.Second
)

// Listener is what --direct-listen starts: a server for nothing but the direct path.
type Listener struct {
	// URL is what to offer daemons.
	URL string

	listener  net.Listener
	server    http.Server
	strangers atomic.Int32
	serving   sync.WaitGroup
}

// Listen takes the values of --direct-listen and --direct-url, of which the second may be empty. Secure is nil if
// there is no TLS, or a proxy in front provides it.
func Listen(address, offered string, secure *tls.Config) (*Listener, error) {
	if address == "" {
		return nil, errors.New("--direct-url needs --direct-listen, the address that the URL leads to")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--direct-listen: %w", err)
	}
	scheme := "ws://"
	if secure != nil {
		scheme = "wss://"
		secure = secure.Clone()
		secure.NextProtos = []string{"http/1.1"}
		listener = tls.NewListener(listener, secure)
	}
	if offered == "" && listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		listener.Close()
		return nil, fmt.Errorf("--direct-listen %s is on every address, so name the one to dial in --direct-url", address)
	}
	if offered == "" {
		offered = scheme + listener.Addr().String()
	}
	if _, err := ParseURL(offered); err != nil {
		listener.Close()
		return nil, fmt.Errorf("--direct-url: %w", err)
	}
	return &Listener{URL: offered, listener: listener}, nil
}

// Serve gives handler the requests for [Path], in the background, until Close.
func (l *Listener) Serve(handler http.Handler) {
	l.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != Path {
			refuse(w, http.StatusNotFound)
			return
		}
		handler.ServeHTTP(w, r)
	})
	l.server.MaxHeaderBytes = maxHeader
	l.server.ReadTimeout = headerTime
	l.server.WriteTimeout = headerTime
	l.server.ErrorLog = log.New(io.Discard, "", 0) // it would hold only strangers' failures
	l.server.ConnState = l.count
	l.server.SetKeepAlivesEnabled(false)
	l.serving.Go(func() { _ = l.server.Serve(l.listener) }) // calls go on through Realtime without it
}

func (l *Listener) count(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		strangers := l.strangers.Add(1)
		if strangers > maxStrangers {
			_ = conn.Close()
		}
	case http.StateHijacked, http.StateClosed:
		l.strangers.Add(-1)
	}
}

// Close stops listening. The sockets that are open end with their clients.
func (l *Listener) Close() {
	_ = l.server.Close()
	_ = l.listener.Close() // in case it was never served
	l.serving.Wait()
}
