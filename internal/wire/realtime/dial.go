package realtime

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const (
	dialTimeout = 15 * time.Second
	socketPath  = "/realtime/v1/websocket"
	// maxHandshake is the most bytes that a server may send before the socket is open.
	maxHandshake = 256 << 10
	maxCAFile    = 16 << 20
)

// SocketURL returns the WebSocket address, without the key, for any form that
// [Config.URL] takes.
func SocketURL(raw string) (*url.URL, error) {
	// Neither the URL nor the parser's error is quoted: they may hold the key.
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("the Realtime URL is not valid; it looks like https://PROJECT.supabase.co")
	}
	switch u.Scheme {
	case "https", "wss":
		u.Scheme = "wss"
	case "http", "ws":
		u.Scheme = "ws"
	default:
		return nil, errors.New("the Realtime URL must start with https://, http://, wss:// or ws://")
	}
	if u.User != nil {
		return nil, errors.New("the Realtime URL must not hold a user name or password")
	}
	u.Path = strings.TrimRight(u.Path, "/")
	switch {
	case strings.HasSuffix(u.Path, "/websocket"):
	case strings.HasSuffix(u.Path, "/realtime/v1"), strings.HasSuffix(u.Path, "/socket"):
		u.Path += "/websocket"
	default:
		u.Path += socketPath
	}
	query := u.Query()
	query.Del("apikey")
	query.Del("vsn")
	u.RawQuery = query.Encode()
	u.RawPath = ""
	u.Fragment = ""
	return u, nil
}

// LoadCAs returns the system's certificate authorities plus those in a PEM
// file. For an empty path it returns nil, which means the system's alone.
func LoadCAs(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	defer file.Close()
	pem, err := io.ReadAll(io.LimitReader(file, maxCAFile+1))
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	if len(pem) > maxCAFile {
		return nil, fmt.Errorf("the CA file %s is larger than 16 MiB", path)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
		return nil, fmt.Errorf("the CA file %s holds no PEM certificate", path)
	}
	return pool, nil
}

// dialer opens sockets to one project.
type dialer struct {
	Config
	address *url.URL
	proxy   *url.URL // nil for none
}

func newDialer(config Config) (*dialer, error) {
	address, err := SocketURL(config.URL)
	if err != nil {
		return nil, err
	}
	if err := CheckKey(config.Key); err != nil {
		return nil, err
	}
	proxy, err := ProxyFor(address)
	if err != nil {
		return nil, err
	}
	config.Dial = DialLocalhost(config.Dial)
	return &dialer{Config: config, address: address, proxy: proxy}, nil
}

func (d *dialer) dial(ctx context.Context) (*phoenix.Socket, error) {
	if !d.TextOnly {
		socket, err := d.dialVersion(ctx, phoenix.V2)
		if !errors.Is(err, errBareRefusal) {
			return socket, err
		}
	}
	return d.dialVersion(ctx, phoenix.V1)
}

func (d *dialer) dialVersion(ctx context.Context, version phoenix.Version) (*phoenix.Socket, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	var spool *phoenix.Spool
	handshake := &phoenix.HandshakeConn{Limit: maxHandshake}
	keep := func() bool { return true }
	upgrader := websocket.Dialer{
		TLSClientConfig: &tls.Config{RootCAs: d.RootCAs},
		ReadBufferSize:  phoenix.ReadBufferSize,
		WriteBufferSize: phoenix.WriteBufferSize,
		WriteBufferPool: phoenix.WriteBuffers,
		NetDialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			conn, err := d.connect(ctx, address)
			if err != nil {
				return nil, err
			}
			// The library does not watch ctx while it waits for the upgrade.
			keep = context.AfterFunc(ctx, func() { _ = conn.Close() })
			spool = phoenix.NewSpool(conn)
			handshake.Conn = spool
			return handshake, nil
		},
	}
	address := *d.address
	query := address.Query()
	query.Set("apikey", d.Key)
	query.Set("vsn", string(version))
	address.RawQuery = query.Encode()

	ws, response, err := upgrader.DialContext(ctx, address.String(), nil)
	inTime := keep()
	switch {
	case !inTime || err != nil && ctx.Err() != nil:
		return nil, d.unreachable(errors.New("no answer in time"))
	case response != nil && err != nil:
		return nil, d.refusal(response)
	case err != nil:
		return nil, d.unreachable(err)
	}
	handshake.Limit = 0
	return phoenix.NewSocket(ws, spool, version), nil
}

// errBareRefusal is how a server says that it lacks a wire version.
var errBareRefusal = errors.New("HTTP 403 with no reason")

func (d *dialer) refusal(response *http.Response) error {
	body, _ := io.ReadAll(response.Body) // the library keeps its first 1,024 bytes
	var said struct{ Error, Message string }
	_ = json.Unmarshal(body, &said) // a page of HTML explains nothing
	answer := fmt.Sprintf("%s answered HTTP %d", d.address.Host, response.StatusCode)
	if reason := strings.TrimSpace(said.Error + " " + said.Message); reason != "" {
		answer += " " + quoteServer(reason, d.Key, url.QueryEscape(d.Key))
	}
	switch status := response.StatusCode; {
	case status == http.StatusForbidden && len(body) == 0:
		return fmt.Errorf("%w: %s answered %w", ErrKeyRefused, d.address.Host, errBareRefusal)
	case status == http.StatusUnauthorized, status == http.StatusForbidden && !strings.Contains(said.Error, "disabled"):
		return fmt.Errorf("%w: %s; check that the key belongs to this URL", ErrKeyRefused, answer)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: %s", ErrOverQuota, answer)
	default:
		return fmt.Errorf("%w: %s; check the URL, and that the project is running", ErrUnreachable, answer)
	}
}

func (d *dialer) unreachable(cause error) error {
	route := d.address.Host
	if d.proxy != nil {
		route += " through the proxy " + d.proxy.Host
	}
	// The cause becomes text, since its own fields may hold the URL or a server's words.
	text := quoteServer(cause.Error(), d.Key, url.QueryEscape(d.Key))
	text = text[1 : len(text)-1]
	if errors.As(cause, new(x509.UnknownAuthorityError)) {
		text += "; if a private authority signed it, name that authority's CA file"
	}
	return fmt.Errorf("%w at %s: %s", ErrUnreachable, route, text)
}
