package link

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

// A packet is the payload of one broadcast: the version, a kind, a connection's
// id, and a body.
const (
	event   = "sealed"
	version = 1

	kindHello   = 1 // client: the first handshake message
	kindWelcome = 2 // server: the second
	kindUp      = 3 // client: a sealed frame
	kindDown    = 4 // server: a sealed frame
	// Anyone can forge the last three, so they are only hints.
	kindRefused  = 5 // server: that hello was not made with my secret
	kindUnknown  = 6 // server: I have no such connection
	kindAnnounce = 7 // server: I have just joined the channel

	packetHeader = 2 + len(connID{})
)

// connID is chosen at random by the client, for each handshake.
type connID [8]byte

func appendHeader(out []byte, kind byte, id connID) []byte {
	return append(append(out, version, kind), id[:]...)
}

// textPacket is the form of a packet where the server carries only JSON.
type textPacket struct {
	Base64 []byte `json:"b"`
}

// readPacket returns the packet in a broadcast, or nil.
func readPacket(message realtime.Message) []byte {
	packet := message.Payload
	if message.Event != event || len(packet) > maxPacket {
		return nil
	}
	if !message.Binary {
		var text textPacket
		if json.Unmarshal(packet, &text) != nil {
			return nil
		}
		packet = text.Base64
	}
	if len(packet) < packetHeader {
		return nil
	}
	return packet
}

func sendPacket(ctx context.Context, channel Channel, packet []byte, binary bool) error {
	if binary {
		return channel.Send(ctx, event, packet)
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = append(base64.StdEncoding.AppendEncode(append((*buffer)[:0], `{"b":"`...), packet), `"}`...)
	return channel.SendJSON(ctx, event, *buffer)
}

// packetRoom returns the size of the largest packet that fits in a payload.
func packetRoom(payload int, binary bool) int {
	if binary {
		return payload
	}
	return (payload - len(`{"b":""}`)) / 4 * 3
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// PayloadCap is a limit on a broadcast's size that falls when the server objects.
type PayloadCap struct {
	mu     sync.Mutex
	limit  int // zero until the first objection
	used   int
	shrunk time.Time
}

// Apply returns payload, or less if the server has objected to that size.
func (c *PayloadCap) Apply(payload int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit > 0 {
		payload = min(payload, c.limit)
	}
	c.used = payload
	return payload
}

// Shrink lowers the limit to the free plan's, and from there by halves, once for
// the objections that arrive together.
func (c *PayloadCap) Shrink() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.shrunk) > 500*time.Millisecond {
		c.limit, c.shrunk = min(max(c.used/2, minPacket), Free.Room()), time.Now()
	}
}
