package link

import "sync"

// A packet is the version, a kind, a connection's id, and a body.
const (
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

var buffers = sync.Pool{New: func() any { return new([]byte) }}
