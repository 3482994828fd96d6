package realtime

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/wire"
)

const (
	// The server closes a channel at its sixth presence call in 30 seconds. These allow four.
	trackBurst    = 2
	trackInterval = 15 * time.Second

	// Anyone on a public channel can add entries, so larger and further ones are ignored.
	maxPresenceEntry   = 16 << 10
	maxPresenceEntries = 1000
)

// Presence holds the objects tracked under each key, each with the server's
// "phx_ref" added. Like broadcasts, they prove nothing about who wrote them.
type Presence map[string][]json.RawMessage

// Track publishes a JSON object as this channel's presence, now and after each
// rejoin. Nil withdraws it. Changes that come too fast for the server's limit
// are merged: the latest one is sent when it may be.
func (ch *Channel) Track(object []byte) error {
	var fields map[string]json.RawMessage
	if object != nil && (len(object) > maxPresenceEntry/2 || json.Unmarshal(object, &fields) != nil || fields == nil) {
		return fmt.Errorf("presence must be a JSON object of at most %d bytes", maxPresenceEntry/2)
	}
	ch.mu.Lock()
	ch.tracked = bytes.Clone(object)
	ch.mu.Unlock()
	ch.askToTrack()
	return nil
}

func (ch *Channel) askToTrack() {
	select {
	case ch.retrack <- struct{}{}:
	default:
	}
}

func (ch *Channel) trackedState() json.RawMessage {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.tracked
}

func trackRequest(object json.RawMessage) wire.Envelope {
	if object == nil {
		return wire.Envelope{Type: wire.EventPresence, Event: "untrack"}
	}
	return wire.Envelope{Type: wire.EventPresence, Event: "track", Payload: object}
}

// presenceTable follows a channel's presence through its state and diffs.
type presenceTable []presenceEntry

type presenceEntry struct {
	key, ref string
	object   json.RawMessage
}

// apply reports whether frame was a presence state or diff.
func (t *presenceTable) apply(frame wire.Frame) bool {
	var diff wire.PresenceDiff
	switch {
	case frame.Event == wire.EventPresenceState && json.Unmarshal(frame.Payload, &diff.Joins) == nil:
		*t = nil
	case frame.Event == wire.EventPresenceDiff && json.Unmarshal(frame.Payload, &diff) == nil:
	default:
		return false
	}
	joins := presenceEntries(diff.Joins)
	gone := map[[2]string]bool{} // a join can repeat what the state already had
	for _, entry := range append(presenceEntries(diff.Leaves), joins...) {
		gone[[2]string{entry.key, entry.ref}] = true
	}
	*t = slices.DeleteFunc(*t, func(entry presenceEntry) bool { return gone[[2]string{entry.key, entry.ref}] })
	*t = append(*t, joins[:min(len(joins), maxPresenceEntries-len(*t))]...)
	return true
}

func presenceEntries(presences wire.Presences) (entries []presenceEntry) {
	for key, held := range presences {
		for _, object := range held.Metas {
			var meta struct {
				Ref string `json:"phx_ref"`
			}
			if len(key)+len(object) <= maxPresenceEntry && json.Unmarshal(object, &meta) == nil {
				entries = append(entries, presenceEntry{key, meta.Ref, object})
			}
		}
	}
	return entries
}

func (t presenceTable) snapshot() Presence {
	presence := Presence{}
	for _, entry := range t {
		presence[entry.key] = append(presence[entry.key], entry.object)
	}
	return presence
}
