package link

import (
	"bytes"
	"crypto/rand"
)

// Probe finds out whether a server that holds the secret is on a path. It is a client's hello that no frame
// follows, so any release answers it, and counts no connection for it. It is safe for concurrent use.
type Probe struct {
	identity Identity
	attempt  attempt
}

// NewProbe returns a probe that no recorded packet can answer.
func NewProbe(identity Identity) *Probe {
	p := &Probe{identity: identity, attempt: attempt{terms: terms{payload: MinPayload}}}
	rand.Read(p.attempt.id[:])
	rand.Read(p.attempt.ephemeral[:])
	return p
}

// Packet returns what to send.
func (p *Probe) Packet() ([]byte, error) {
	packet, _, err := p.attempt.hello(p.identity)
	return packet, err
}

// Owns reports whether a packet is the probe itself, or claims to answer it.
func (p *Probe) Owns(packet []byte) bool {
	return len(packet) >= packetHeader && bytes.Equal(packet[2:packetHeader], p.attempt.id[:])
}

// Answered reports whether a packet is an answer that only a holder of the secret can have made.
func (p *Probe) Answered(packet []byte) bool {
	if !p.Owns(packet) || packet[1] != kindWelcome {
		return false
	}
	_, _, err := p.attempt.finish(p.identity, packet)
	return err == nil
}
