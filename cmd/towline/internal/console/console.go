//go:build linux

package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/daemon"
)

//go:embed page
var page embed.FS

// Trusted types make the browser refuse to parse any string as HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types 'none'"

// readTime bounds the arrival of a whole request. Its answer may take any time,
// since net/http lifts the deadline once the body has been read.
var readTime = time.Minute

// Console is the page's server. It is safe for concurrent use.
type Console struct {
	listener net.Listener
	token    string
	// portKey is part of the host names under which the sandbox's ports are served.
	portKey string
	feed    feed
	daemon  atomic.Pointer[daemon.Daemon]
	folder  string

	server *http.Server
	// life ends the streams. Each request holds answering for reading, so that
	// Close can wait for them.
	life      context.Context
	endLife   context.CancelFunc
	answering sync.RWMutex
}

// ParseAddress reads a loopback address, given as PORT or HOST:PORT.
func ParseAddress(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = "", address
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("%.64q is not on, off, a port or an address such as 127.0.0.1:7777", address)
	}
	if !isLoopback(host) {
		return "", fmt.Errorf("%.64q is not a loopback address; "+
			"to reach the console from another machine, forward its port with ssh -L", address)
	}
	return net.JoinHostPort(host, port), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// Listen takes a loopback address, or any free port if it is empty.
func Listen(address string) (*Console, error) {
	address, err := ParseAddress(cmp.Or(address, "0"))
	if err != nil {
		return nil, err
	}
	c := &Console{token: strings.ToLower(rand.Text()), portKey: strings.ToLower(rand.Text())}
	c.listener, err = net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	c.life, c.endLife = context.WithCancel(context.Background())
	return c, nil
}

// Address returns the host and port.
func (c *Console) Address() string { return c.listener.Addr().String() }

// Link returns the page's address. Whoever has it can act as the owner.
func (c *Console) Link() string { return "http://" + c.Address() + "/" + c.token + "/" }

// Serve begins to answer for d, until Close.
func (c *Console) Serve(d *daemon.Daemon) {
	c.folder = d.Status().Folder
	c.daemon.Store(d)
	files, _ := fs.Sub(page, "page")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /api/feed", c.stream)
	for pattern, serve := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { serve(c, w, r) })
	}
	c.server = &http.Server{
		Handler:           c.withPorts(c.guard(http.StripPrefix("/"+c.token, mux))),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: readTime, IdleTimeout: time.Minute, MaxHeaderBytes: 256 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go c.server.Serve(c.listener) //nolint:errcheck // it ends with Close
}

func (c *Console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff",
			"Referrer-Policy": "same-origin", "Cache-Control": "no-store",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		c.answering.RLock()
		defer c.answering.RUnlock()
		token, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		origin, host := r.Header.Get("Origin"), url.URL{Host: r.Host}
		switch {
		case c.life.Err() != nil:
			http.Error(w, "Towline is stopping.", http.StatusServiceUnavailable)
		case !isLoopback(host.Hostname()): // any port will do, for ssh -L
			http.Error(w, "The console answers only to localhost and loopback addresses.", http.StatusForbidden)
		case origin != "http://"+r.Host && (origin != "" || r.Method == http.MethodPost):
			http.Error(w, "The console answers only to its own page.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(token), []byte(c.token)) != 1:
			http.Error(w, "This link lacks the console's token, which is new at each start. "+
				"`towline status --show console` prints the current link.", http.StatusUnauthorized)
		case !slash:
			http.Redirect(w, r, "/"+c.token+"/", http.StatusFound)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// Close frees the port, and waits for what the page has asked for.
func (c *Console) Close() error {
	c.endLife()
	var err error
	if c.server != nil {
		err = c.server.Close()
	}
	if closing := c.listener.Close(); !errors.Is(closing, net.ErrClosed) {
		err = errors.Join(err, closing)
	}
	c.answering.Lock()
	defer c.answering.Unlock()
	return err
}
