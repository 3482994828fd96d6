package link

import (
	"context"
	"time"
)

// Limits of a direct path that both ends rely on.
const (
	// MaxOffer bounds what a client offers, which the link only carries.
	MaxOffer = 512
	// directPacket is the largest packet. It stays in the processor's cache while it is copied and sealed.
	directPacket = 257 << 10
	// proofTime is how long a direct path may take from its dial to its first frame.
	proofTime = 10 * time.Second
	// offerCall is the call that a piece names when it holds an offer. No real call has that number, so a
	// server that knows no offers skips the piece.
	offerCall = 0
)

// nearby is the round trip below which a direct path is taken for a local network, where compressing a message
// takes longer than sending it.
const nearby = 5 * time.Millisecond

// Socket is a connection that a server has opened straight to one client. Strangers may be at its other end.
type Socket interface {
	// Send does not keep packet, and closes the socket if it fails. It may be called concurrently.
	Send(ctx context.Context, packet []byte) error
	// Receive waits for one packet of at most limit bytes, which is valid until handle returns.
	Receive(limit int, handle func(packet []byte)) error
	// Proved says that the other end holds the secret, and that calls now take the socket.
	Proved()
	// Close may be called more than once, and makes the other methods return.
	Close()
}

// directPath is a socket as a [Path].
type directPath struct {
	socket Socket
	// hangUp has the socket closed, and does not wait.
	hangUp context.CancelFunc
}

// newDirectPath returns a path whose socket closes when ctx ends, at the latest.
func newDirectPath(ctx context.Context, socket Socket) *directPath {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, socket.Close)
	return &directPath{socket, cancel}
}

func (d *directPath) Send(ctx context.Context, packet []byte, _ bool) error {
	return d.socket.Send(ctx, packet)
}

func (*directPath) Traits() Traits {
	return Traits{Binary: true, Compress: true, Payload: directPacket}
}

// MaxPacket ignores the payload, which was agreed for the path of the handshake.
func (*directPath) MaxPacket(int, bool) int { return directPacket }

func (*directPath) Budget() Budget { return noBudget{} }

// noBudget is the budget of a path whose packets cost nothing.
type noBudget struct{}

func (noBudget) Cost(int) int              { return 0 }
func (noBudget) Limited() bool             { return false }
func (noBudget) Wait(context.Context, int) {}
func (noBudget) Charge(int)                {}
func (noBudget) Pace(int) time.Duration    { return 0 }
func (noBudget) Count(int, int)            {}

// isNearby reports whether the connection takes a direct path that is not known to be long.
func (c *conn) isNearby(path Path) bool {
	_, direct := path.(*directPath)
	return direct && c.flow.shortest < nearby
}

// appendOffer adds the client's offer to a frame, unless its calls might need every piece.
func (c *conn) appendOffer(out []byte) []byte {
	if len(c.offer) == 0 || len(c.calls) == maxCalls {
		return out
	}
	out = appendPieceHeader(out, piece{call: offerCall, size: len(c.offer)}, len(c.offer))
	return append(out, c.offer...)
}
