// Package phoenix reads and writes the frames of Supabase Realtime, which are
// those of Phoenix channels, for the client and the relay alike.
//
// A [Frame] is one message in any of the protocol's forms: the JSON object of
// version 1.0.0, and the JSON array and two binary broadcasts of 2.0.0. A
// [Socket] carries frames over a WebSocket without ever blocking a sender.
package phoenix

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// Version is a wire version, as the query parameter "vsn" spells it.
type Version string

// Only V2 has binary frames.
const (
	V1 Version = "1.0.0"
	V2 Version = "2.0.0"
)

const (
	// MaxFrame is the most bytes in one WebSocket message. A larger one ends the socket.
	MaxFrame = 5_000_000
	// MaxField is the most bytes in a ref, topic or name of a binary frame.
	MaxField = 255
	// MaxChannels is the most channels that a server lets one socket join.
	MaxChannels = 100

	// TopicPrefix turns a channel's name into its topic.
	TopicPrefix = "realtime:"
	// SocketTopic is the topic of heartbeats.
	SocketTopic = "phoenix"
)

// The protocol's events.
const (
	EventJoin          = "phx_join"
	EventLeave         = "phx_leave"
	EventReply         = "phx_reply"
	EventClose         = "phx_close"
	EventError         = "phx_error"
	EventHeartbeat     = "heartbeat"
	EventBroadcast     = "broadcast"
	EventPresence      = "presence"
	EventPresenceState = "presence_state"
	EventPresenceDiff  = "presence_diff"
	EventAccessToken   = "access_token"
	EventSystem        = "system"
)

// Kind is a frame's form. The value of a binary kind is the frame's first byte.
type Kind byte

// The kinds of frame.
const (
	Text     Kind = 0
	Push     Kind = 3 // a binary broadcast, from a client
	Delivery Kind = 4 // a binary broadcast, from the server
)

// ErrTooLarge reports a frame above [MaxFrame].
var ErrTooLarge = fmt.Errorf("a frame may hold at most %d bytes", MaxFrame)

// Frame is one message. An empty ref is null on the wire, unless BlankRef is set.
type Frame struct {
	Kind         Kind
	JoinRef, Ref string
	// BlankRef means that Ref is the empty string. A binary push has no null, and its reply repeats its ref.
	BlankRef     bool
	Topic, Event string
	// Payload is the protocol's JSON in a text frame, and the application's
	// payload in a binary one.
	Payload []byte

	// Only binary frames have the rest. Their Event is EventBroadcast.
	Name     string // the application's event
	Metadata []byte
	Raw      bool // Payload is bytes, not JSON
}

// Decode reads one WebSocket message. A binary frame keeps pointing into data.
func Decode(version Version, binary bool, data []byte) (Frame, error) {
	switch {
	case len(data) > MaxFrame:
		return Frame{}, ErrTooLarge
	case binary && version == V2:
		return decodeBinary(data)
	case binary:
		return Frame{}, errors.New("version 1.0.0 has no binary frames")
	case !utf8.Valid(data):
		return Frame{}, errors.New("a text frame is not UTF-8")
	default:
		return decodeText(version, data)
	}
}

func decodeText(version Version, data []byte) (Frame, error) {
	var parts []json.RawMessage // in the order of version 2.0.0
	if version == V2 {
		var array [6]json.RawMessage // one spare, to notice a longer array without storing it
		if err := json.Unmarshal(data, &array); err != nil {
			return Frame{}, err
		}
		if array[5] != nil {
			return Frame{}, errors.New("a text frame has more than five parts")
		}
		parts = array[:5]
	} else {
		object := struct {
			JoinRef                    json.RawMessage `json:"join_ref"`
			Ref, Topic, Event, Payload json.RawMessage
		}{JoinRef: json.RawMessage("null")}
		if err := json.Unmarshal(data, &object); err != nil {
			return Frame{}, err
		}
		parts = []json.RawMessage{object.JoinRef, object.Ref, object.Topic, object.Event, object.Payload}
	}
	frame := Frame{Payload: parts[4], BlankRef: string(parts[1]) == `""`}
	for i, field := range []*string{&frame.JoinRef, &frame.Ref, &frame.Topic, &frame.Event} {
		if err := json.Unmarshal(parts[i], field); err != nil {
			return Frame{}, errors.New("a text frame's refs, topic and event must be present, and strings or null")
		}
	}
	if frame.Payload == nil {
		return Frame{}, errors.New("a text frame has no payload")
	}
	return frame, nil
}

func decodeBinary(data []byte) (Frame, error) {
	var fields [5][]byte // join ref, ref, topic, name, metadata
	var present [][]byte
	switch {
	case len(data) >= 7 && Kind(data[0]) == Push:
		present = fields[:]
	case len(data) >= 5 && Kind(data[0]) == Delivery:
		present = fields[2:]
	default:
		return Frame{}, errors.New("a binary frame is short or of an unknown kind")
	}
	encoding, rest := data[1+len(present)], data[2+len(present):]
	for i := range present {
		size := int(data[1+i])
		if size > len(rest) {
			return Frame{}, errors.New("a binary frame is shorter than its header says")
		}
		present[i], rest = rest[:size], rest[size:]
	}
	return Frame{
		Kind: Kind(data[0]), JoinRef: string(fields[0]), Ref: string(fields[1]), Topic: string(fields[2]),
		Event: EventBroadcast, Name: string(fields[3]), Metadata: fields[4], Raw: encoding == 0, Payload: rest,
		BlankRef: Kind(data[0]) == Push && len(fields[1]) == 0,
	}, nil
}

// envelope returns the bytes that go before and after the payload, which is
// then written where it lies. A text frame's payload must be valid JSON.
func (f Frame) envelope(version Version) (head, tail []byte, err error) {
	switch {
	case f.Kind != Text:
		head, err = f.binaryHead(version)
	case version == V2:
		head = fmt.Appendf(nil, "[%s,%s,%s,%s,", quoteRef(f.JoinRef), f.quotedRef(), quote(f.Topic), quote(f.Event))
		tail = []byte("]")
	default:
		head = fmt.Appendf(nil, `{"topic":%s,"event":%s,"ref":%s,`, quote(f.Topic), quote(f.Event), f.quotedRef())
		if f.JoinRef != "" {
			head = fmt.Appendf(head, `"join_ref":%s,`, quote(f.JoinRef))
		}
		head, tail = append(head, `"payload":`...), []byte("}")
	}
	if err == nil && len(head)+len(f.Payload)+len(tail) > MaxFrame {
		err = ErrTooLarge
	}
	return head, tail, err
}

func (f Frame) binaryHead(version Version) ([]byte, error) {
	if version != V2 {
		return nil, errors.New("version 1.0.0 has no binary frames")
	}
	fields := []string{f.JoinRef, f.Ref, f.Topic, f.Name, string(f.Metadata)}
	if f.Kind == Delivery {
		fields = fields[2:]
	}
	head := append(make([]byte, 0, 96), byte(f.Kind))
	for _, field := range fields {
		if len(field) > MaxField {
			return nil, fmt.Errorf("a ref, topic or event may hold at most %d bytes", MaxField)
		}
		head = append(head, byte(len(field)))
	}
	if f.Raw {
		head = append(head, 0)
	} else {
		head = append(head, 1)
	}
	for _, field := range fields {
		head = append(head, field...)
	}
	return head, nil
}

func quote(text string) []byte { return Marshal(text) }

func (f Frame) quotedRef() []byte {
	if f.BlankRef {
		return quote(f.Ref)
	}
	return quoteRef(f.Ref)
}

func quoteRef(ref string) []byte {
	if ref == "" {
		return []byte("null")
	}
	return quote(ref)
}
