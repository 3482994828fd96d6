package direct

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/hex"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/link"
)

// maxSockets bounds one client's sockets: the one in use, and those that wait to be proved or are closing.
const maxSockets = 4

// A small call fits in these buffers, and most of a larger packet bypasses them.
var upgrader = websocket.Upgrader{
	HandshakeTimeout: writeTime, ReadBufferSize: 8 << 10, WriteBufferSize: 8 << 10, WriteBufferPool: new(sync.Pool),
}

// Acceptor is an [http.Handler] that gives each daemon's socket to the client that offered it. A request without
// a client's ticket costs one lookup. The zero value is ready, and safe for concurrent use.
type Acceptor struct {
	mu      sync.Mutex
	clients map[string]*invitation // by ticket, as the header has it
}

type invitation struct {
	client  *link.Client
	sockets atomic.Int32
}

// Invite has client offer its daemon the address at which the acceptor is served, until withdraw is called.
func (a *Acceptor) Invite(client *link.Client, address *url.URL) (withdraw func()) {
	var t ticket
	rand.Read(t[:])
	key := hex.EncodeToString(t[:])
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.clients == nil {
		a.clients = map[string]*invitation{}
	}
	a.clients[key] = &invitation{client: client}
	client.Offer(encodeOffer(t, address))
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.clients, key)
	}
}

// ServeHTTP returns when the socket has ended.
func (a *Acceptor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	invited := a.clients[r.Header.Get(ticketHeader)]
	a.mu.Unlock()
	if invited == nil {
		refuse(w, http.StatusNotFound)
		return
	}
	open := invited.sockets.Add(1)
	defer invited.sockets.Add(-1)
	if open > maxSockets {
		refuse(w, http.StatusTooManyRequests)
		return
	}
	ws, err := upgrader.Upgrade(hijackable{w}, r, nil)
	if err != nil {
		return // the upgrader has answered
	}
	invited.client.ServeDirect(accepted{newSocket(ws)})
}

// refuse answers, and spares the server from waiting for a body or for another request.
func refuse(w http.ResponseWriter, status int) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now()) // a writer without deadlines has its own limits
	w.Header().Set("Connection", "close")
	http.Error(w, http.StatusText(status), status)
}

// hijackable finds the connection beneath a middleware's writer, which the upgrader would not look for.
type hijackable struct{ http.ResponseWriter }

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(h.ResponseWriter).Hijack()
}

// accepted is the server's end of a socket. Unlike the daemon's, its writes wait for the network.
type accepted struct{ *socket }

func (accepted) Proved() {}

func (a accepted) Send(ctx context.Context, packet []byte) error {
	written := make(chan struct{})
	defer close(written)
	stopWatching := context.AfterFunc(ctx, func() {
		select {
		case <-written:
		case <-time.After(cancelGrace):
			a.Close()
		}
	})
	defer stopWatching()
	return a.socket.Send(ctx, packet)
}
