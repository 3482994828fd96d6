package relay

import (
	"encoding/json"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// broadcast hands a push to the channel's other members, on the sender's
// goroutine and straight from its read buffer.
func (s *socket) broadcast(push phoenix.Frame) {
	r := s.relay
	r.mu.Lock()
	sender := s.addresseeLocked(push)
	if sender == nil {
		r.mu.Unlock()
		return
	}
	var buffer [4]*member
	receivers := buffer[:0]
	oversize := r.config.Quota.exceededBy(push)
	if oversize {
		r.stats.Oversize++
	} else {
		for _, m := range r.rooms[sender.room] {
			if m != sender || m.self {
				receivers = append(receivers, m)
			}
		}
	}
	r.stats.Broadcasts++
	r.stats.Bytes += len(push.Payload)
	r.stats.Deliveries += len(receivers)
	r.meters.messages.add(1 + len(receivers))
	overRate := r.meters.messages.over(r.config.Quota.MessagesPerSecond)
	r.mu.Unlock()

	for _, m := range receivers {
		m.deliver(push)
		if overRate {
			m.closeForRate()
		}
	}
	push.JoinRef = sender.joinRef // a reply names the current join, whichever the push named
	switch {
	case !sender.ack:
	case oversize:
		s.reply(push, "error", json.RawMessage(`"payload_size_exceeded"`))
	case push.Ref != "": // an "ok" that names no push tells the client nothing
		s.reply(push, "ok", phoenix.Empty)
	}
}

// deliver sends a push on, in the form that m's wire version calls for.
func (m *member) deliver(push phoenix.Frame) {
	frame := phoenix.Frame{Topic: push.Topic, Event: phoenix.EventBroadcast, Payload: push.Payload}
	switch {
	case m.gone.Load():
		return
	case push.Kind == phoenix.Text:
	case m.socket.Version == phoenix.V2:
		frame.Kind = phoenix.Delivery
		frame.Name = push.Name
		frame.Raw = push.Raw
	case push.Raw:
		return // version 1.0.0 has no form for bytes
	default:
		var err error
		frame.Payload, err = phoenix.WrapBroadcast(push.Name, push.Payload)
		if err != nil {
			return
		}
	}
	m.socket.send(frame)
}

func (m *member) closeForRate() {
	r := m.socket.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if !m.gone.Load() {
		r.stats.RateCloses++
		m.shutDownLocked("Too many messages per second")
	}
}
