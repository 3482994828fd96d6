package link

import (
	"context"
	"time"
)

// Path carries packets between a client and a server. It may lose, repeat and reorder them, and strangers may
// read and write it. Paths are compared with ==. Only Send may wait.
type Path interface {
	// Send does not keep packet. With binary false, it uses a form that peers without [Traits.Binary] get too.
	Send(ctx context.Context, packet []byte, binary bool) error
	Traits() Traits
	// MaxPacket returns the size of the largest packet that fits in a payload, in one form or the other. It
	// may be less, if the path has learnt that it carries less.
	MaxPacket(payload int, binary bool) int
	Budget() Budget
}

// Traits are what a client asks for in a handshake over a path.
type Traits struct {
	// Binary means that the path carries raw bytes to this end, and not only text.
	Binary bool
	// Compress means that saving bytes is worth the time that it takes.
	Compress bool
	// Payload is the most bytes that the path carries at once.
	Payload int
}

// Budget rations a path's packets. The client paces both directions, so a server asks only for Cost.
type Budget interface {
	// Cost returns what one packet costs while a server has that many clients.
	Cost(peers int) int
	// Limited reports whether Wait may ever wait.
	Limited() bool
	// Wait spends cost, and waits for the spender's turn or the end of ctx.
	Wait(ctx context.Context, cost int)
	// Charge spends cost for a packet that the server has already sent.
	Charge(cost int)
	// Pace returns how long the server should leave between packets that the client has not paid for.
	Pace(cost int) time.Duration
	// Count adds a packet to the totals, and spends nothing.
	Count(cost, bytes int)
}

// Endpoint is a [Client] or a [Server], as a path sees it. Its methods never wait.
type Endpoint interface {
	// Up reports that the path has begun to carry packets, or begun again.
	Up(path Path)
	// Down reports that it carries none, and why, if that is known.
	Down(path Path, err error)
	// Receive may change packet, and does not keep it.
	Receive(path Path, packet []byte)
}
