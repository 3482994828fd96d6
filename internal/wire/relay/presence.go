package relay

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const (
	presenceWindow   = 30 * time.Second
	maxPresenceCalls = 5 // in each window, under a quota
	// maxPresence bounds an entry whatever the quota, since the relay parses and keeps it.
	maxPresence      = 256 << 10
	tooManyPresences = "Too many presence messages per second"
)

func (m *member) handlePresenceLocked(frame phoenix.Frame) {
	r := m.socket.relay
	quota := r.config.Quota
	if time.Since(m.presenceSince) >= presenceWindow {
		m.presenceSince, m.presenceCalls = time.Now(), 0
	}
	m.presenceCalls++

	var request phoenix.Envelope
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(frame.Payload, &request) // anything else is an unknown event
	switch {
	case quota.PresencePerSecond > 0 && m.presenceCalls > maxPresenceCalls:
		m.shutDownLocked("Client presence rate limit exceeded")
	case request.Event == "untrack":
		m.socket.reply(frame, "ok", phoenix.Empty)
		m.trackLocked(nil)
	case request.Event != "track":
		m.socket.refuse(frame, "Unknown presence event")
	case quota.exceededBy(frame) || len(frame.Payload) > maxPresence:
		m.shutDownLocked("Track message size exceeded")
	case r.meters.presence.over(quota.PresencePerSecond):
		m.shutDownLocked(tooManyPresences)
	case json.Unmarshal(request.Payload, &fields) != nil || fields == nil:
		m.socket.refuse(frame, "Presence track payload must be a map")
	default:
		r.meters.presence.add(1)
		r.refs++
		if m.tracked != nil {
			fields["phx_ref_prev"] = phoenix.Marshal(m.presenceRef)
		}
		m.presenceRef = strconv.Itoa(r.refs)
		fields["phx_ref"] = phoenix.Marshal(m.presenceRef)
		m.socket.reply(frame, "ok", phoenix.Empty)
		m.trackLocked(phoenix.Marshal(fields))
	}
}

// trackLocked replaces m's entry, or removes it for nil, and tells the room.
func (m *member) trackLocked(entry json.RawMessage) {
	if m.tracked == nil && entry == nil {
		return
	}
	only := func(entry json.RawMessage) phoenix.Presences {
		if entry == nil {
			return phoenix.Presences{}
		}
		return phoenix.Presences{m.presenceKey: {Metas: []json.RawMessage{entry}}}
	}
	diff := phoenix.Marshal(phoenix.PresenceDiff{Joins: only(entry), Leaves: only(m.tracked)})
	m.tracked = entry
	r := m.socket.relay
	for _, other := range r.rooms[m.room] {
		r.meters.presence.add(1)
		other.socket.send(phoenix.Frame{Topic: m.room.topic, Event: phoenix.EventPresenceDiff, Payload: diff})
	}
}

func (m *member) sendPresenceStateLocked() {
	r := m.socket.relay
	if r.meters.presence.over(r.config.Quota.PresencePerSecond) {
		m.shutDownLocked(tooManyPresences)
		return
	}
	r.meters.presence.add(1)
	state := phoenix.Presences{}
	size := 0
	for _, other := range r.rooms[m.room] {
		if other.tracked != nil {
			state[other.presenceKey] = phoenix.Metas{Metas: append(state[other.presenceKey].Metas, other.tracked)}
			size += len(other.tracked)
		}
	}
	if size <= phoenix.MaxFrame { // no frame could carry more
		m.send(phoenix.EventPresenceState, state)
	}
}
