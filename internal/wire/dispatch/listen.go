package dispatch

import (
	"context"

	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/internal/wire/journal"
	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

type (
	// ListenOptions describe a listener.
	ListenOptions = channel.Options
	// Listener takes requests from a session's channel.
	Listener = channel.Listener
)

// Listen joins the pairing's channel, sealed or plain as the pairing says, and
// keeps it joined until the listener is closed. It does not wait for the join.
func (d *Dispatcher) Listen(client *realtime.Client, p pairing.Pairing, options ListenOptions) (*Listener, error) {
	return channel.Listen(client, p, d.handlers(), options)
}

func (d *Dispatcher) handlers() channel.Handlers {
	return channel.Handlers{
		Sealed:    d.serveSealed,
		Mark:      func() link.Mark { return link.Mark(d.journal.Mark()) },
		Plain:     d.servePlain,
		Malformed: d.refuse,
	}
}

func (d *Dispatcher) servePlain(req *protocol.Request) *protocol.Result {
	return d.do(context.Background(), req, arrival{remote: true, broadcast: true})
}

func (d *Dispatcher) serveSealed(ctx context.Context, data []byte, stamp link.Stamp) link.Message {
	req := new(protocol.Request)
	if err := req.UnmarshalBinary(data); err != nil {
		return link.Message{Head: encodeResult(req, d.refuse(req, err))}
	}
	result := d.do(ctx, req, arrival{remote: true, stamp: &stamp})
	if result == nil {
		return link.Message{}
	}
	// In the binary form content follows the header, so it need not be copied.
	if len(result.Content) > 0 {
		bare := *result
		bare.Content = nil
		head, err := bare.MarshalBinary()
		if err == nil && len(head)+len(result.Content) <= protocol.MaxMessage {
			return link.Message{Head: head, Body: result.Content}
		}
	}
	return link.Message{Head: encodeResult(req, result)}
}

// wouldRemember reports whether the journal would hold a request with this stamp, had it ever run.
func (d *Dispatcher) wouldRemember(stamp link.Stamp) bool {
	if d.journal.Vouches(journal.Mark(stamp.Mark)) {
		return true
	}
	// An idle client's mark may be old, but its first transmission is recent.
	return !stamp.Again && d.journal.VouchesForLast(2*link.MaxLife)
}
