package relay

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const (
	upgradePause = 2 * time.Second
	joinPause    = 5 * time.Second
)

var upgrader = websocket.Upgrader{
	ReadBufferSize:  phoenix.ReadBufferSize,
	WriteBufferSize: phoenix.WriteBufferSize,
	WriteBufferPool: phoenix.WriteBuffers,
	// Pages may connect, as they may to Supabase. They need the key, which no browser adds unasked.
	CheckOrigin: func(*http.Request) bool { return true },
}

// socket is one client's connection.
type socket struct {
	*phoenix.Socket
	relay *Relay

	// The relay's mutex guards these.
	members map[string]*member // by topic
	idle    int                // sweeps since the last byte
}

func (r *Relay) serveHTTP(w http.ResponseWriter, request *http.Request) {
	if path := request.URL.Path; path != "/realtime/v1/websocket" && path != "/socket/websocket" {
		http.Error(w, "This is a Towline relay. It serves WebSockets at /realtime/v1/websocket.", http.StatusNotFound)
		return
	}
	version := phoenix.Version(cmp.Or(request.URL.Query().Get("vsn"), string(phoenix.V1)))
	if version != phoenix.V1 && (version != phoenix.V2 || r.config.TextOnly) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	status, reason := r.admit(request)
	if reason != "" {
		if r.config.SlowRefusals {
			r.pause(upgradePause)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(phoenix.Marshal(map[string]string{"error": reason}))
		return
	}
	ws, err := upgrader.Upgrade(w, request, nil)
	if err != nil {
		return // Upgrade has answered
	}
	r.serveSocket(phoenix.NewSocket(ws, ws.NetConn().(*phoenix.Spool), version))
}

// admit returns the reason to refuse a new socket, if there is one.
func (r *Relay) admit(request *http.Request) (status int, reason string) {
	key := cmp.Or(request.Header.Get("X-Api-Key"), request.URL.Query().Get("apikey"))
	if key == "" {
		return http.StatusUnauthorized, "API key is missing"
	}
	if !r.isKey(key) {
		return http.StatusUnauthorized, r.explainWrongKey(key)
	}
	if hasExpired(key) {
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

func (r *Relay) serveSocket(conn *phoenix.Socket) {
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

func (s *socket) handle(frame phoenix.Frame) {
	switch {
	case frame.Kind == phoenix.Delivery:
	case frame.Topic == phoenix.SocketTopic && frame.Event == phoenix.EventHeartbeat:
		s.reply(frame, "ok", phoenix.Empty)
	case frame.Event == phoenix.EventJoin:
		s.join(frame)
	case frame.Event == phoenix.EventBroadcast:
		s.broadcast(frame)
	default:
		s.relay.mu.Lock()
		defer s.relay.mu.Unlock()
		m := s.addresseeLocked(frame)
		if m != nil {
			frame.JoinRef = m.joinRef // a reply names the current join, whichever the push named
			m.handleLocked(frame)
		}
	}
}

// addresseeLocked returns the member that a push is for, or nil if it goes to nobody.
func (s *socket) addresseeLocked(frame phoenix.Frame) *member {
	m := s.members[frame.Topic]
	switch {
	case m == nil && frame.Event == phoenix.EventLeave:
		s.reply(frame, "ok", phoenix.Empty)
	case m == nil:
		s.refuseTopic(frame)
	case frame.Event == phoenix.EventLeave && frame.JoinRef != "" && frame.JoinRef != m.joinRef:
		return nil // it meant an earlier join
	}
	return m
}

// send drops a frame that cannot be written: then either it is too large, or
// the socket is closed and its reader is about to clean up.
func (s *socket) send(frame phoenix.Frame) {
	if s.Version == phoenix.V1 {
		frame.JoinRef = ""
	}
	_ = s.Write(frame)
}

func (s *socket) reply(to phoenix.Frame, status string, response json.RawMessage) {
	payload := phoenix.Marshal(phoenix.Reply{Status: status, Response: response})
	s.send(phoenix.Frame{
		JoinRef: to.JoinRef, Ref: to.Ref, BlankRef: to.BlankRef,
		Topic: to.Topic, Event: phoenix.EventReply, Payload: payload,
	})
}

func (s *socket) refuse(to phoenix.Frame, reason string) {
	s.reply(to, "error", phoenix.Marshal(map[string]string{"reason": reason}))
}

// refuseTopic answers a frame for a topic that has no channel, and so no join ref.
func (s *socket) refuseTopic(to phoenix.Frame) {
	to.JoinRef = ""
	s.refuse(to, "unmatched topic")
}
