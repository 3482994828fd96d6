package link

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"
)

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// vectors is testdata/vectors.json: one conversation, and packets to refuse.
type vectors struct {
	Topic              string
	Secret, Connection hexBytes
	ClientEphemeral    hexBytes `json:"client_ephemeral"`
	ServerEphemeral    hexBytes `json:"server_ephemeral"`
	Terms              hexBytes
	Hello, Welcome     hexBytes

	Request, Result string
	Frames          []struct{ Plain, Sealed hexBytes }
	Refused         []struct {
		Why, Stage string
		Bytes      hexBytes
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func loadVectors() (v vectors, identity Identity) {
	if err := json.Unmarshal(must(os.ReadFile("testdata/vectors.json")), &v); err != nil {
		panic(err)
	}
	return v, Identity{v.Topic, [32]byte(v.Secret)}
}

func (v vectors) attempt() *attempt {
	return &attempt{
		id: connID(v.Connection), ephemeral: [32]byte(v.ClientEphemeral), terms: terms{
			binary: true, compress: true, payload: free.Payload,
		},
	}
}

func (v vectors) accept(identity Identity) (welcome []byte, server *conn) {
	g := must(readHello(identity, v.Hello, bytes.NewReader(v.ServerEphemeral)))
	welcome, k, err := g.welcome()
	return must(welcome, err), newConn(k, g.terms)
}

func wantBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("%s:\n got %x\nwant %x", what, got, want)
	}
}

func TestVectorsAreWhatWeSend(t *testing.T) {
	v, identity := loadVectors()
	hello, _, _ := v.attempt().hello(identity)
	wantBytes(t, "hello", hello, v.Hello)
	welcome, server := v.accept(identity)
	wantBytes(t, "welcome", welcome, v.Welcome)
	k, granted, err := v.attempt().finish(identity, welcome)
	client, now, mark := newConn(must(k, err), granted), time.Now(), Mark{Epoch: 77, Position: 1}

	pass := func(i int, from, to *conn, h header, describe func(*call, *piece)) *frame {
		packet, _ := from.build(nil, h, MinPayload, now, describe)
		wantBytes(t, "frame", packet[sealedHeader:], v.Frames[i].Plain)
		packet = from.keys.seal(packet)
		wantBytes(t, "sealed frame", packet, v.Frames[i].Sealed)
		f, _ := to.open(packet, now)
		return f
	}
	binaryForm := func(text string) outgoing {
		return outgoing{Message: Message{binary.BigEndian.AppendUint32(nil, uint32(len(text))), []byte(text)}}
	}
	fromServer := header{clock: time.Second, peers: 1, mark: mark}
	pass(0, client, server, header{flags: frameAsk}, nil)
	pass(1, server, client, fromServer, nil)
	client.calls = []*call{{number: 1, out: binaryForm(v.Request)}}
	f := pass(2, client, server, header{
		clock: time.Second, pace: 25 * time.Millisecond,
	}, func(_ *call, p *piece) { p.life, p.mark = MaxLife, mark })
	server.calls = []*call{{number: 1, out: binaryForm(v.Result)}}
	server.calls[0].in.add(f.pieces[0])
	wantBytes(t, "request", server.calls[0].in.data[4:], []byte(v.Request))
	wantBytes(t, "result", pass(3, server, client, fromServer, nil).pieces[0].data[4:], []byte(v.Result))
}

func TestVectorsToRefuse(t *testing.T) {
	v, identity := loadVectors()
	if len(v.Refused) == 0 {
		t.Fatal("there are none")
	}
	for _, bad := range v.Refused {
		accepted := true
		switch bad.Stage {
		case "hello":
			_, err := readHello(identity, bad.Bytes, nil)
			accepted = err == nil
		case "welcome":
			_, _, err := v.attempt().finish(identity, bad.Bytes)
			accepted = err == nil
		case "sealed":
			_, server := v.accept(identity)
			server.keys.open(bytes.Clone(v.Frames[0].Sealed))
			_, _, accepted = server.keys.open(bad.Bytes)
		case "frame":
			accepted = new(frame).parse(bad.Bytes)
		}
		if accepted {
			t.Errorf("accepted at stage %s: %s", bad.Stage, bad.Why)
		}
	}
}

// TestVectorsFollowNoise derives the packets from the Noise specification with
// the standard library alone, as an implementation in another language would.
func TestVectorsFollowNoise(t *testing.T) {
	v, _ := loadVectors()
	h := []byte("Noise_NNpsk0_25519_AESGCM_SHA256") // exactly as long as a hash
	chain, key := h, []byte(nil)
	mixHash := func(data []byte) { sum := sha256.Sum256(slices.Concat(h, data)); h = sum[:] }
	derive := func(input []byte) []byte { return must(hkdf.Key(sha256.New, input, chain, "", 96)) }
	mixKey := func(input []byte) { out := derive(input); chain, key = out[:32], out[32:64] }
	encrypt := func(key []byte, nonce uint64, ad, plain []byte) []byte {
		return must(cipher.NewGCM(must(aes.NewCipher(key)))).Seal(nil,
			binary.BigEndian.AppendUint64(make([]byte, 4), nonce), plain, ad)
	}
	client, server := must(ecdh.X25519().NewPrivateKey(v.ClientEphemeral)), must(ecdh.X25519().NewPrivateKey(
		v.ServerEphemeral))
	message := func(kind byte, sender *ecdh.PrivateKey) []byte {
		public := sender.PublicKey().Bytes()
		mixHash(public)
		if mixKey(public); kind == 2 {
			mixKey(must(server.ECDH(client.PublicKey())))
		}
		sealed := encrypt(key, 0, h, v.Terms)
		mixHash(sealed)
		return slices.Concat([]byte{1, kind}, v.Connection, public, sealed)
	}
	mixHash(slices.Concat([]byte("towline link 1\x00"), v.Connection, []byte(v.Topic)))
	psk := derive(v.Secret)
	chain = psk[:32]
	mixHash(psk[32:64])
	wantBytes(t, "hello", message(1, client), v.Hello)
	wantBytes(t, "welcome", message(2, server), v.Welcome)
	split := derive(nil)
	for i, f := range v.Frames {
		nonce := uint64(i/2 + 1)
		head := binary.BigEndian.AppendUint64(append([]byte{1, byte(3 + i%2)}, v.Connection...), nonce)
		wantBytes(t, "sealed frame", append(head, encrypt(split[i%2*32:][:32], nonce, head, f.Plain)...), f.Sealed)
	}
}
