package link

import (
	"bytes"
	"context"
	"reflect"
	"sync/atomic"
	"testing"
	"time"
)

func seedFrames(f *testing.F) {
	v, _ := loadVectors()
	for _, frame := range v.Frames {
		f.Add([]byte(frame.Plain))
	}
	for _, bad := range v.Refused {
		f.Add([]byte(bad.Bytes))
	}
}

// FuzzBroadcast feeds both ends what anyone on the channel can send.
func FuzzBroadcast(f *testing.F) {
	v, identity := loadVectors()
	f.Add([]byte(v.Hello))
	f.Add([]byte(v.Welcome))
	f.Add([]byte(v.Frames[2].Sealed))
	var served atomic.Bool
	s := NewServer(ServerConfig{Identity: identity, Handler: func(context.Context, []byte, Stamp) Message {
		served.Store(true)
		return Message{}
	}})
	f.Cleanup(s.Close)
	inject(s, v.Hello)
	f.Fuzz(func(t *testing.T, payload []byte) {
		c := NewClient(identity, new(antenna))
		defer c.Close()
		c.attempts = []*attempt{v.attempt()}
		for _, to := range []Endpoint{s, c} {
			inject(to, payload)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if status, _ := c.Status(); status.Online || served.Load() || len(s.peers) > 0 {
			t.Error("a stranger got in")
		}
	})
}

// FuzzFrame checks that whatever parses is written back with the same meaning.
func FuzzFrame(f *testing.F) {
	seedFrames(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second frame
		if !first.parse(data) {
			return
		}
		out, previous := appendFrameHeader(nil, first.header, len(first.status)), uint64(0)
		for _, s := range first.status {
			out, previous = appendStatus(out, s, previous), s.call
		}
		for _, p := range first.pieces {
			out = append(appendPieceHeader(out, p, len(p.data)), p.data...)
		}
		if !second.parse(out) || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v", first, second)
		}
	})
}

// FuzzPeer has a holder of the secret send any frame to a live connection, which
// must leave the server able to serve others.
func FuzzPeer(f *testing.F) {
	seedFrames(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		simulate(t, 0, func(r *rig) {
			s, c := r.server(), r.client(plan{}, true)
			r.echo(c, []byte("first"))
			forge := func(from *conn) []byte {
				from.nonce++
				return from.keys.seal(append(from.keys.begin(nil, from.nonce), data...))
			}
			time.Sleep(time.Second)
			c.mu.Lock()
			up, id := forge(c.conn), c.conn.keys.id
			c.mu.Unlock()
			s.mu.Lock()
			down := forge(s.peers[id].conn)
			s.mu.Unlock()
			inject(s, up)
			inject(c, down)
			r.echo(r.client(plan{}, true), []byte("second"))
		})
	})
}

func FuzzExpand(f *testing.F) {
	f.Add(encoder().EncodeAll(bytes.Repeat([]byte("abc"), 1000), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if out, err := expand(data, true); err == nil && len(out) > maxMessage {
			t.Errorf("expanded to %d bytes", len(out))
		}
	})
}
