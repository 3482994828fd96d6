//go:build linux

package helper

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
)

// connectFake returns a client, and a helper's end that sends replies of any size.
func connectFake(t *testing.T) (*Client, *wire) {
	ours, theirs, err := SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	far, err := net.FileConn(theirs)
	if err != nil {
		t.Fatal(err)
	}
	client := NewClient(ours, nil)
	t.Cleanup(client.Close)
	t.Cleanup(func() { far.Close() })
	return client, newWire(far.(*net.UnixConn), 2*maxRequest, maxRequest)
}

func answerOnce(helper *wire, r reply) {
	var req request
	if _, err := helper.receive(&req); err != nil {
		helper.conn.Close()
		return
	}
	r.ID = req.ID
	_ = helper.send(&r) // the client may hang up on it
}

func TestALargeReplyEndsTheConnection(t *testing.T) {
	client, helper := connectFake(t)
	// Each empty string is one byte on the wire, and sixteen in memory.
	go answerOnce(helper, reply{Env: make([]string, 2<<20)})
	if _, env, err := client.Hello(false); !errors.Is(err, ErrGone) {
		t.Errorf("got %d variables, and %v", len(env), err)
	}
}

func TestALargeRequestIsNotSent(t *testing.T) {
	client, helper := connectFake(t)
	go func() {
		answerOnce(helper, reply{})
		answerOnce(helper, reply{Active: true})
	}()
	if _, _, err := client.Hello(false); err != nil {
		t.Fatal(err)
	}
	_, err := client.Start(Program{Env: []string{strings.Repeat("x", maxRequest)}})
	if !errors.Is(err, syscall.E2BIG) || !client.Active() {
		t.Errorf("got %v, or the helper no longer answers", err)
	}
}
