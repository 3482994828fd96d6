package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/flynn/noise"
)

// AES-GCM is several times faster than ChaCha20 on processors with AES
// instructions, which is nearly all that run a daemon or a server.
var suite = noise.NewCipherSuite(noise.DH25519, noise.CipherAESGCM, noise.HashSHA256)

const (
	prologue = "towline link 1\x00"

	sealedHeader = packetHeader + 8 // and the nonce
	tagSize      = 16
	maxHandshake = 256

	termBinary   = 1 << 0
	termCompress = 1 << 1
	termsSize    = 1 + 4 + len(connID{})
)

var errHandshake = errors.New("bad handshake")

// Identity is what both ends of a link share.
type Identity struct {
	// Topic names the session, and binds the keys to it.
	Topic  string
	Secret [32]byte
}

// terms are what a hello asks for, and what a welcome grants.
type terms struct {
	binary, compress bool
	// payload bounds what the path carries at once.
	payload int
	// replaces names the client's previous connection, which the server then drops.
	replaces connID
}

func (t terms) encode() []byte {
	out := []byte{flagIf(t.binary, termBinary) | flagIf(t.compress, termCompress)}
	return append(binary.BigEndian.AppendUint32(out, uint32(t.payload)), t.replaces[:]...)
}

// parseTerms ignores unknown flags and further bytes, which leaves room to add terms.
func parseTerms(data []byte) (terms, error) {
	if len(data) < termsSize {
		return terms{}, errHandshake
	}
	return terms{
		binary: data[0]&termBinary != 0, compress: data[0]&termCompress != 0,
		payload:  int(min(max(binary.BigEndian.Uint32(data[1:]), MinPayload), MaxPayload)),
		replaces: connID(data[5:]),
	}, nil
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func (i Identity) handshake(id connID, initiator bool, random io.Reader) (*noise.HandshakeState, error) {
	return noise.NewHandshakeState(noise.Config{
		CipherSuite: suite, Pattern: noise.HandshakeNN, Initiator: initiator, Random: random,
		Prologue: slices.Concat([]byte(prologue), id[:], []byte(i.Topic)), PresharedKey: i.Secret[:],
	})
}

// attempt is the client's half of a handshake.
type attempt struct {
	id        connID
	ephemeral [32]byte
	terms     terms
	refused   bool
}

func (a *attempt) hello(identity Identity) ([]byte, *noise.HandshakeState, error) {
	state, err := identity.handshake(a.id, true, bytes.NewReader(a.ephemeral[:]))
	if err != nil {
		return nil, nil, err
	}
	packet, _, _, err := state.WriteMessage(appendHeader(nil, kindHello, a.id), a.terms.encode())
	return packet, state, err
}

// finish reads a welcome. It starts from a new state each time, so that a forged
// welcome cannot spoil the attempt for the real one.
func (a *attempt) finish(identity Identity, packet []byte) (*keys, terms, error) {
	_, state, err := a.hello(identity)
	if err != nil || len(packet) > maxHandshake {
		return nil, terms{}, errHandshake
	}
	payload, up, down, err := state.ReadMessage(nil, packet[packetHeader:])
	if err != nil {
		return nil, terms{}, err
	}
	granted, err := parseTerms(payload)
	return &keys{id: a.id, kind: kindUp, sender: up.Cipher(), receiver: down.Cipher()}, granted, err
}

// greeting is the server's half of a handshake.
type greeting struct {
	id    connID
	state *noise.HandshakeState
	terms terms
}

// readHello checks a hello, which takes hashing but no curve arithmetic. It may
// be a replay: only a sealed frame proves that its sender holds the keys.
func readHello(identity Identity, packet []byte, random io.Reader) (*greeting, error) {
	id := connID(packet[2:])
	state, err := identity.handshake(id, false, random)
	if err != nil || packet[0] != version || len(packet) > maxHandshake {
		return nil, errHandshake
	}
	payload, _, _, err := state.ReadMessage(nil, packet[packetHeader:])
	if err != nil {
		return nil, err
	}
	asked, err := parseTerms(payload)
	return &greeting{id, state, asked}, err
}

func (g *greeting) welcome() ([]byte, *keys, error) {
	packet, up, down, err := g.state.WriteMessage(appendHeader(nil, kindWelcome, g.id), g.terms.encode())
	if err != nil {
		return nil, nil, err
	}
	return packet, &keys{id: g.id, kind: kindDown, sender: down.Cipher(), receiver: up.Cipher()}, nil
}

// keys seal one connection's frames. seal and open may run at the same time,
// but neither alongside itself.
type keys struct {
	id               connID
	kind             byte // of the packets that this end sends
	sender, receiver noise.Cipher
	window           replayWindow
}

// begin starts a packet, to which the caller appends a frame.
func (k *keys) begin(out []byte, nonce uint64) []byte {
	return binary.BigEndian.AppendUint64(appendHeader(out, k.kind, k.id), nonce)
}

// seal encrypts, in place, the frame in a packet from begin.
func (k *keys) seal(packet []byte) []byte {
	packet = slices.Grow(packet, tagSize)
	nonce := binary.BigEndian.Uint64(packet[packetHeader:])
	k.sender.Encrypt(packet[sealedHeader:sealedHeader], nonce, packet[:sealedHeader], packet[sealedHeader:])
	return packet[:len(packet)+tagSize]
}

// open decrypts a packet in place. It accepts each nonce once.
func (k *keys) open(packet []byte) (plain []byte, nonce uint64, ok bool) {
	if len(packet) < sealedHeader+tagSize {
		return nil, 0, false
	}
	nonce = binary.BigEndian.Uint64(packet[packetHeader:])
	if !k.window.fresh(nonce) {
		return nil, 0, false
	}
	head, body := packet[:sealedHeader], packet[sealedHeader:]
	plain, err := k.receiver.Decrypt(body[:0], nonce, head, body)
	if err != nil {
		return nil, 0, false
	}
	k.window.accept(nonce)
	return plain, nonce, true
}

// replayWindow remembers which of the latest 64 nonces have arrived. An older
// frame is dropped, and the link repairs that as it would a loss.
type replayWindow struct {
	highest uint64
	seen    uint64 // bit i stands for highest-i
}

func (w *replayWindow) fresh(nonce uint64) bool {
	return nonce > w.highest || (nonce > 0 && w.highest-nonce < 64 && w.seen&(1<<(w.highest-nonce)) == 0)
}

func (w *replayWindow) accept(nonce uint64) {
	if nonce > w.highest {
		w.seen <<= nonce - w.highest
		w.highest = nonce
	}
	w.seen |= 1 << (w.highest - nonce)
}
