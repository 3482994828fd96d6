package channel

import (
	"context"
	"fmt"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

// Sizes say how much content one request or result should carry.
type Sizes struct {
	// Safe always fits.
	Safe int
	// File is for a part of a file, which can be split if it proves too large.
	File int
}

// Caller sends requests to a daemon, sealed or plain. It is safe for concurrent use.
type Caller interface {
	// Exchange sends req until it has the result or ctx ends. With an error, sent
	// says whether the daemon may have got it.
	Exchange(ctx context.Context, req *protocol.Request) (result *protocol.Result, sent bool, err error)
	Sizes() Sizes
	// Status, Seek and Usage are as in [link.Client].
	Status() (link.Status, <-chan struct{})
	Seek() (release func())
	Usage() link.Usage
	// Close ends the exchanges in flight, and leaves the channel.
	Close()
}

// Dial joins the pairing's channel as an agent, sealed or plain as the pairing says, and keeps it joined until the
// caller is closed. It does not wait for the join.
func Dial(sockets *realtime.Client, budget *Budget, p pairing.Pairing, options Options) (Caller, error) {
	m := newMembership(budget)
	if p.Plain {
		plain := newPlainCaller(m)
		if err := m.join(sockets, p, options, plain); err != nil {
			plain.stop()
			return nil, err
		}
		return plain, nil
	}
	over := &path{membership: m, loopback: p.Loopback()}
	client := link.NewClient(identityOf(p), over)
	over.endpoint = client
	withdraw := func() {}
	if options.Invite != nil {
		withdraw = options.Invite(client)
	}
	if err := m.join(sockets, p, options, over); err != nil {
		withdraw()
		client.Close()
		return nil, err
	}
	return sealedCaller{client, m, withdraw}, nil
}

func identityOf(p pairing.Pairing) link.Identity {
	return link.Identity{Topic: p.Topic(), Secret: p.Secret}
}

// sealedCaller sends the protocol's binary form over the link.
type sealedCaller struct {
	*link.Client
	membership *membership
	withdraw   func()
}

func (s sealedCaller) Exchange(ctx context.Context, req *protocol.Request) (*protocol.Result, bool, error) {
	message, err := binaryForm(req)
	if err != nil {
		return nil, false, err
	}
	data, sent, err := s.Call(ctx, message)
	if err != nil {
		return nil, sent, err
	}
	result := new(protocol.Result)
	if err := result.UnmarshalBinary(data); err != nil {
		return nil, true, fmt.Errorf("the daemon's result cannot be read: %v", err)
	}
	return result, true, nil
}

// binaryForm encodes req without copying its content, which follows the header.
func binaryForm(req *protocol.Request) (link.Message, error) {
	bare := *req
	if len(req.Content) > 0 {
		bare.Content = nil
	}
	head, err := bare.MarshalBinary()
	message := link.Message{Head: head, Body: req.Content}
	if err == nil && message.Len() > protocol.MaxMessage {
		_, err = req.MarshalBinary() // for its error, which says by how much
	}
	return message, err
}

func (sealedCaller) Sizes() Sizes { return Sizes{Safe: 1 << 20, File: 1 << 20} }

func (s sealedCaller) Close() {
	s.withdraw()
	s.Client.Close()
	s.membership.channel.Close()
}
