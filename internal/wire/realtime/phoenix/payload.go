package phoenix

import (
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"
)

// Empty is the payload of events that have nothing to say.
var Empty = json.RawMessage("{}")

// Join is the payload of phx_join.
type Join struct {
	Config struct {
		Broadcast struct {
			Self bool `json:"self"`
			Ack  bool `json:"ack"`
		} `json:"broadcast"`
		Presence struct {
			Key     string `json:"key"`
			Enabled bool   `json:"enabled"`
		} `json:"presence"`
		Private bool `json:"private"`
	} `json:"config"`
	Token
}

// Joined is the response to a good join.
type Joined struct {
	PostgresChanges [0]struct{} `json:"postgres_changes"`
	// Limits is the relay's addition. Supabase does not say what a project's are.
	Limits *Limits `json:"towline_limits,omitempty"`
}

// Limits is the part of a quota that paces a sender. Zero is no limit.
type Limits struct {
	MessagesPerSecond int `json:"messages_per_second"`
	MaxPayload        int `json:"max_payload"`
}

// Token is the payload of access_token.
type Token struct {
	AccessToken string `json:"access_token,omitempty"`
}

// Reply is the payload of phx_reply.
type Reply struct {
	Status   string          `json:"status"` // "ok" or "error"
	Response json.RawMessage `json:"response"`
}

// Reason returns the text of an error reply, in whichever shape it came.
func (r Reply) Reason() string {
	var bare string
	if err := json.Unmarshal(r.Response, &bare); err == nil {
		return bare
	}
	var object struct{ Reason, Error string }
	_ = json.Unmarshal(r.Response, &object) // any other shape gives no reason
	return object.Reason + object.Error
}

// System is the payload of system, with which the server explains a close.
type System struct {
	Extension string `json:"extension"`
	Status    string `json:"status"`
	Message   string `json:"message"`
	Channel   string `json:"channel"`
}

// Envelope is the payload of a text broadcast and of a presence push.
type Envelope struct {
	Type    string          `json:"type"`
	Event   string          `json:"event"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// Presences is the payload of presence_state: the entries under each key.
type Presences map[string]Metas

// Metas holds one key's entries. Each is the tracked object plus "phx_ref".
type Metas struct {
	Metas []json.RawMessage `json:"metas"`
}

// PresenceDiff is the payload of presence_diff.
type PresenceDiff struct {
	Joins  Presences `json:"joins"`
	Leaves Presences `json:"leaves"`
}

// Marshal encodes a value that cannot fail to encode, such as the types above.
func Marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// WrapBroadcast returns the payload of a text broadcast. It checks payload,
// which could otherwise break out of the frame around it.
func WrapBroadcast(name string, payload []byte) ([]byte, error) {
	if !json.Valid(payload) || !utf8.Valid(payload) {
		return nil, errors.New("the broadcast's payload is not valid JSON")
	}
	return slices.Concat([]byte(`{"type":"broadcast","event":`), quote(name), []byte(`,"payload":`), payload,
		[]byte("}")), nil
}

// Broadcast returns the application's event and payload from a broadcast of
// any kind. Both are empty if a text broadcast lacks the usual envelope.
func (f Frame) Broadcast() (name string, payload []byte) {
	if f.Kind != Text {
		return f.Name, f.Payload
	}
	var envelope Envelope
	if err := json.Unmarshal(f.Payload, &envelope); err != nil {
		return "", nil
	}
	return envelope.Event, envelope.Payload
}
