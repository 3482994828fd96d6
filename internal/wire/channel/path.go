package channel

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"sync"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// sealedEvent names the broadcasts that hold the link's packets.
const sealedEvent = "sealed"

// A packet's text form, for a server that carries only JSON, is base64 between these two.
const textOpen, textClose = `{"b":"`, `"}`

var textBuffers = sync.Pool{New: func() any { return new([]byte) }}

// path is a channel as a [link.Path]: each packet is one broadcast.
type path struct {
	*membership
	endpoint link.Endpoint
	// loopback means that the Realtime server is on this machine.
	loopback bool
}

func (p *path) Send(ctx context.Context, packet []byte, binary bool) error {
	if binary {
		return p.channel.Send(ctx, sealedEvent, packet)
	}
	buffer := textBuffers.Get().(*[]byte)
	defer textBuffers.Put(buffer)
	*buffer = appendText((*buffer)[:0], packet)
	return p.channel.SendJSON(ctx, sealedEvent, *buffer)
}

func (p *path) Traits() link.Traits {
	plan := p.account.currentPlan()
	return link.Traits{Binary: p.binary(), Compress: !p.loopback || plan.Rate > 0, Payload: plan.room()}
}

func (p *path) MaxPacket(payload int, binary bool) int {
	payload = p.payload.apply(payload)
	if binary {
		return payload
	}
	return base64.StdEncoding.DecodedLen(payload - len(textOpen+textClose))
}

func (p *path) Budget() link.Budget { return p.account }

func (p *path) up()            { p.endpoint.Up(p) }
func (p *path) down(err error) { p.endpoint.Down(p, err) }

func (p *path) receive(message realtime.Message) {
	packet := packetIn(message)
	if packet != nil {
		p.endpoint.Receive(p, packet)
	}
}

func appendText(out, packet []byte) []byte {
	out = append(out, textOpen...)
	out = base64.StdEncoding.AppendEncode(out, packet)
	return append(out, textClose...)
}

// packetIn returns the packet in a broadcast of either form, or nil.
func packetIn(message realtime.Message) []byte {
	if message.Event != sealedEvent || len(message.Payload) > link.MaxPayload {
		return nil
	}
	if message.Binary {
		return message.Payload
	}
	var text struct {
		Packet []byte `json:"b"`
	}
	if err := json.Unmarshal(message.Payload, &text); err != nil {
		return nil
	}
	return text.Packet
}
