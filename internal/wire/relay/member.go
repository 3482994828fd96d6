package relay

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const tooManyJoins = "ClientJoinRateLimitReached: Too many joins per second"

// member is one socket's join of one channel.
type member struct {
	socket      *socket
	room        roomKey
	joinRef     string
	self, ack   bool
	presenceKey string
	gone        atomic.Bool

	// The relay's mutex guards these.
	index         int             // in its room
	presenceRef   string          // of its presence entry
	expiry        *time.Timer     // of its token
	tracked       json.RawMessage // its presence entry
	presenceSince time.Time
	presenceCalls int // since presenceSince
}

func (s *socket) join(frame phoenix.Frame) {
	r := s.relay
	if !strings.HasPrefix(frame.Topic, phoenix.TopicPrefix) {
		s.refuseTopic(frame)
		return
	}
	r.mu.Lock()
	replaced := s.members[frame.Topic]
	if replaced != nil {
		replaced.removeLocked()
	}
	reason := s.joinLocked(frame)
	r.mu.Unlock()

	if reason != "" {
		if r.config.SlowRefusals {
			r.pause(joinPause)
		}
		frame.JoinRef = cmp.Or(frame.JoinRef, frame.Ref)
		s.refuse(frame, reason)
	}
	if replaced != nil {
		replaced.sendClose() // after the reply, as Supabase does
	}
	if reason == tooManyJoins {
		s.Close(websocket.CloseGoingAway)
	}
}

// joinLocked adds a member and tells it so, or returns the reason not to.
func (s *socket) joinLocked(frame phoenix.Frame) (reason string) {
	r := s.relay
	var request phoenix.Join
	_ = json.Unmarshal(frame.Payload, &request) // a badly typed field keeps its default
	config := request.Config
	m := &member{
		socket: s, room: roomKey{frame.Topic, config.Private}, joinRef: cmp.Or(frame.JoinRef, frame.Ref),
		self: config.Broadcast.Self, ack: config.Broadcast.Ack, presenceKey: config.Presence.Key,
	}
	if m.presenceKey == "" {
		m.presenceKey = rand.Text()
	}
	switch {
	case m.name() == "":
		return "TopicNameRequired: You must provide a topic name"
	case max(len(frame.Topic), len(m.joinRef), len(m.presenceKey)) > phoenix.MaxField:
		return "A topic, ref or presence key may have at most 255 bytes"
	case r.meters.joins.over(r.config.Quota.JoinsPerSecond):
		return tooManyJoins
	case len(s.members) >= phoenix.MaxChannels:
		return "ChannelRateLimitReached: Too many channels"
	}
	r.meters.joins.add(1)
	code, text := m.authorizeLocked(request.AccessToken)
	if code != "" {
		return code + ": " + text
	}

	// The reply goes first, so that no delivery can overtake it.
	frame.JoinRef = m.joinRef
	limits := phoenix.Limits{MessagesPerSecond: r.config.Quota.MessagesPerSecond, MaxPayload: r.config.Quota.MaxPayload}
	response := phoenix.Joined{Limits: &limits}
	if r.config.HideQuota {
		response.Limits = nil
	}
	s.reply(frame, "ok", phoenix.Marshal(response))
	s.members[frame.Topic] = m
	m.index = len(r.rooms[m.room])
	r.rooms[m.room] = append(r.rooms[m.room], m)
	r.meters.messages.add(0) // Supabase starts the counter at the first join
	r.stats.Joins++
	if config.Presence.Enabled {
		m.sendPresenceStateLocked()
	}
	return ""
}

func (m *member) name() string { return strings.TrimPrefix(m.room.topic, phoenix.TopicPrefix) }

// handleLocked acts on any push but a broadcast.
func (m *member) handleLocked(frame phoenix.Frame) {
	switch frame.Event {
	case phoenix.EventLeave:
		m.socket.reply(frame, "ok", phoenix.Empty)
		m.removeLocked()
		m.sendClose()
	case phoenix.EventPresence:
		m.handlePresenceLocked(frame)
	case phoenix.EventAccessToken:
		var request phoenix.Token
		err := json.Unmarshal(frame.Payload, &request)
		if err != nil || !m.socket.relay.isAccessToken(request.AccessToken) {
			return
		}
		code, text := m.authorizeLocked(request.AccessToken)
		if code != "" {
			m.shutDownLocked(text)
		}
	default:
		m.socket.relay.meters.messages.add(1)
	}
}

// shutDownLocked ends the channel from the server's side. The socket lives on.
func (m *member) shutDownLocked(message string) {
	if m.gone.Load() {
		return
	}
	m.removeLocked()
	notice := phoenix.System{Extension: "system", Status: "error", Message: message, Channel: m.name()}
	m.send(phoenix.EventSystem, notice)
	m.sendClose()
}

func (m *member) send(event string, payload any) {
	frame := phoenix.Frame{JoinRef: m.joinRef, Topic: m.room.topic, Event: event, Payload: phoenix.Marshal(payload)}
	m.socket.send(frame)
}

func (m *member) sendClose() {
	m.socket.send(phoenix.Frame{
		JoinRef: m.joinRef, Ref: m.joinRef, Topic: m.room.topic, Event: phoenix.EventClose, Payload: phoenix.Empty,
	})
}

func (m *member) removeLocked() {
	r := m.socket.relay
	m.gone.Store(true)
	if m.expiry != nil {
		m.expiry.Stop()
	}
	delete(m.socket.members, m.room.topic)
	// The last member takes its place, so that leaving costs the same in a room of any size.
	room := r.rooms[m.room]
	last := len(room) - 1
	room[m.index] = room[last]
	room[m.index].index = m.index
	r.rooms[m.room] = slices.Delete(room, last, last+1)
	if len(r.rooms[m.room]) == 0 {
		delete(r.rooms, m.room)
	}
	m.trackLocked(nil)
}
