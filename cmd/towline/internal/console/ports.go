//go:build linux

package console

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/internal/state/controls"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// The sandbox's port 3000 is served on the console's listener, as http://3000-KEY.localhost. Another
// port of 127.0.0.1 would not do. Cookies ignore ports, so the agent's server would get those of the
// owner's own local apps; and a service worker would stay behind for a later console on that port.
// KEY is not the console's token. It keeps other users and other sites from the sandbox's servers.
const portDomain = ".localhost"

// maxPortLinks bounds the row of links, since the agent decides how many ports there are.
const maxPortLinks = 32

// portLink leaves the console's own port to the page, which may have come through ssh -L.
type portLink struct {
	Port int    `json:"port"`
	Host string `json:"host"`
	// Viewer is set on the desktop's port. The daemon wrote it, not the sandbox.
	Viewer string `json:"viewer,omitzero"`
}

func init() { routes["POST /api/ports"] = (*Console).listPorts }

// portHost returns the host name under which a port of the sandbox is served.
func (c *Console) portHost(port int) string {
	return fmt.Sprintf("%d-%s%s", port, c.portKey, portDomain)
}

func (c *Console) listPorts(w http.ResponseWriter, _ *http.Request) {
	ports, err := controls.Of(c.daemon.Load()).Ports()
	if err != nil {
		http.Error(w, safetext.Line(err.Error()), http.StatusConflict)
		return
	}
	links := []portLink{}
	if desktop := controls.Of(c.daemon.Load()).Desktop(); desktop != nil {
		links = append(links, portLink{desktop.Port, c.portHost(desktop.Port), desktop.Viewer})
		ports = slices.DeleteFunc(ports, func(port int) bool { return port == desktop.Port })
	}
	for _, port := range ports[:min(len(ports), maxPortLinks)] {
		links = append(links, portLink{Port: port, Host: c.portHost(port)})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(links) // the page has gone if this fails
}

// withPorts serves the sandbox's ports under their host names, and leaves every other host to the console.
func (c *Console) withPorts(console http.Handler) http.Handler {
	// Each connection serves one request, so that none is left when the sandbox or the console ends.
	transport := &http.Transport{DialContext: c.dialSandbox, DisableKeepAlives: true, DisableCompression: true}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.HasSuffix(host, portDomain) {
			console.ServeHTTP(w, r)
			return
		}
		digits, _, _ := strings.Cut(host, "-")
		port, err := strconv.Atoi(digits)
		if err != nil || subtle.ConstantTimeCompare([]byte(host), []byte(c.portHost(port))) != 1 {
			http.Error(w, "This link is new at each start. The console has the current one.", http.StatusForbidden)
			return
		}
		// Closing the server would not end a WebSocket.
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		stopWatching := context.AfterFunc(c.life, cancel)
		defer stopWatching()
		proxyTo(port, transport).ServeHTTP(w, r.WithContext(ctx))
	})
}

// proxyTo keeps the browser's Host, which servers compare with Origin and build their links from.
func proxyTo(port int, transport http.RoundTripper) http.Handler {
	return &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = net.JoinHostPort("sandbox", strconv.Itoa(port))
			r.Out.URL.RawQuery = r.In.URL.RawQuery // the proxy would drop what it cannot parse
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			text := fmt.Sprintf("The sandbox's port %d gave no HTTP answer: %s", port, safetext.Short(err.Error(), 200))
			http.Error(w, text, http.StatusBadGateway)
		},
	}
}

func (c *Console) dialSandbox(ctx context.Context, _, address string) (net.Conn, error) {
	port, err := strconv.Atoi((&url.URL{Host: address}).Port())
	if err != nil {
		return nil, err
	}
	return controls.Of(c.daemon.Load()).Dial(ctx, port)
}
