package relay

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/realtime/wire"
)

const (
	upgradePause = 2 * time.Second
	joinPause    = 5 * time.Second
)

var upgrader = websocket.Upgrader{
	ReadBufferSize:  wire.ReadBufferSize,
	WriteBufferSize: wire.WriteBufferSize,
	WriteBufferPool: wire.WriteBuffers,
	// Pages may connect, as they may to Supabase. They need the key, which no browser adds unasked.
	CheckOrigin: func(*http.Request) bool { return true },
}

// socket is one client's connection.
type socket struct {
	*wire.Socket
	relay *Relay
	deaf  atomic.Bool // it neither hears nor speaks; see SetSilent

	// The relay's mutex guards these.
	members map[string]*member // by topic
	idle    int                // sweeps since the last byte
}

func (r *Relay) serveHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	silent := r.silent
	r.mu.Unlock()
	if silent {
		<-request.Context().Done()
		return
	}
	if path := request.URL.Path; path != "/realtime/v1/websocket" && path != "/socket/websocket" {
		http.Error(w, "This is a Towline relay. It serves WebSockets at /realtime/v1/websocket.", http.StatusNotFound)
		return
	}
	version := wire.Version(cmp.Or(request.URL.Query().Get("vsn"), string(wire.V1)))
	if version != wire.V1 && (version != wire.V2 || r.config.TextOnly) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if status, reason := r.admit(request); reason != "" {
		if r.config.SlowRefusals {
			r.pause(upgradePause)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(wire.Marshal(map[string]string{"error": reason}))
		return
	}
	ws, err := upgrader.Upgrade(w, request, nil)
	if err != nil {
		return // Upgrade has answered
	}
	r.serveSocket(wire.NewSocket(ws, ws.NetConn().(*wire.Spool), version))
}

// admit returns the reason to refuse a new socket, if there is one.
func (r *Relay) admit(request *http.Request) (status int, reason string) {
	key := cmp.Or(request.Header.Get("X-Api-Key"), request.URL.Query().Get("apikey"))
	if key == "" {
		return http.StatusUnauthorized, "API key is missing"
	}
	if !r.isKey(key) {
		return http.StatusUnauthorized, "The token provided is not a valid JWT"
	}
	if expiry, known := realtime.TokenExpiry(key); known && !time.Now().Before(expiry) {
		return http.StatusUnauthorized, "Token has expired"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	quota := r.config.Quota
	switch {
	case quota.Connections > 0 && len(r.sockets) >= quota.Connections:
		return http.StatusTooManyRequests, "Too many connected users"
	case r.meters.joins.over(quota.JoinsPerSecond):
		return http.StatusTooManyRequests, "Too many joins per second"
	}
	return 0, ""
}

func (r *Relay) isKey(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(r.config.Key)) == 1
}

func (r *Relay) serveSocket(conn *wire.Socket) {
	s := &socket{Socket: conn, relay: r, members: map[string]*member{}}
	r.mu.Lock()
	if r.ctx.Err() != nil {
		r.mu.Unlock()
		conn.Abort()
		return
	}
	r.running.Add(1)
	defer r.running.Done()
	r.sockets[s] = true
	r.stats.Accepted++
	s.deaf.Store(r.silent)
	r.mu.Unlock()

	_ = s.Receive(s.handle)

	r.mu.Lock()
	s.leaveAllLocked()
	delete(r.sockets, s)
	r.mu.Unlock()
	s.Close(websocket.CloseNormalClosure)
}

func (s *socket) leaveAllLocked() {
	for _, m := range s.members {
		m.removeLocked()
	}
}

func (s *socket) handle(frame wire.Frame) {
	switch {
	case s.deaf.Load(), frame.Kind == wire.Delivery:
	case frame.Topic == wire.SocketTopic && frame.Event == wire.EventHeartbeat:
		s.reply(frame, "ok", wire.Empty)
	case frame.Event == wire.EventJoin:
		s.join(frame)
	case frame.Event == wire.EventBroadcast:
		s.broadcast(frame)
	default:
		s.relay.mu.Lock()
		defer s.relay.mu.Unlock()
		if m := s.addresseeLocked(frame); m != nil {
			m.handleLocked(frame)
		}
	}
}

// addresseeLocked returns the member that a push is for, or nil if it goes to nobody.
func (s *socket) addresseeLocked(frame wire.Frame) *member {
	m := s.members[frame.Topic]
	switch {
	case m == nil && frame.Event == wire.EventLeave:
		s.reply(frame, "ok", wire.Empty)
	case m == nil:
		s.refuse(frame, "unmatched topic")
	case frame.Event == wire.EventLeave && frame.JoinRef != "" && frame.JoinRef != m.joinRef:
		return nil // it meant an earlier join
	}
	return m
}

// send drops a frame that cannot be written: then either it is too large, or
// the socket is closed and its reader is about to clean up.
func (s *socket) send(frame wire.Frame) {
	if s.Version == wire.V1 {
		frame.JoinRef = ""
	}
	if !s.deaf.Load() {
		_ = s.Write(frame)
	}
}

func (s *socket) reply(to wire.Frame, status string, response json.RawMessage) {
	payload := wire.Marshal(wire.Reply{Status: status, Response: response})
	s.send(wire.Frame{JoinRef: to.JoinRef, Ref: to.Ref, Topic: to.Topic, Event: wire.EventReply, Payload: payload})
}

func (s *socket) refuse(to wire.Frame, reason string) {
	s.reply(to, "error", wire.Marshal(map[string]string{"reason": reason}))
}
