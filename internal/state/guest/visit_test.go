//go:build linux

package guest

import (
	"context"
	"net"
	"testing"

	"github.com/towline-dev/towline/protocol"
)

func TestARequestHasEndedOnceItsResultArrives(t *testing.T) {
	answer := func(context.Context, *protocol.Request) *protocol.Result { return &protocol.Result{OK: true} }
	server := &Server{session: Session{Do: answer, Terms: func() Terms { return Terms{} }}}
	defer server.Close()
	// A pipe holds the server within its write, until all of the result is read.
	near, far := net.Pipe()
	defer near.Close()
	server.mu.Lock()
	server.admitLocked(far)
	server.mu.Unlock()

	guest := &wire{Conn: near}
	if err := guest.sendJSON(kindHello, hello{Version: version}); err != nil {
		t.Fatal(err)
	}
	if f, err := guest.receive(); err != nil || f.kind != kindWelcome {
		t.Fatalf("got %+v, %v", f, err)
	}
	request, _ := (&protocol.Request{Type: protocol.OpHello, ID: "a"}).MarshalBinary()
	if err := guest.send(frame{kind: kindRequest, call: 1, body: request}); err != nil {
		t.Fatal(err)
	}
	if _, err := near.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	if server.isAnswering() {
		t.Error("a request that is answered would keep `towline up` from taking over")
	}
}
