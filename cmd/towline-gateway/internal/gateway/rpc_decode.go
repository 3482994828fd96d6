package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/items"
	"github.com/towline-dev/towline/protocol"
)

// codec is one of Connect's own codecs, with the count of items checked first.
type codec struct {
	name      string
	check     func([]byte) error
	marshal   func(proto.Message) ([]byte, error)
	unmarshal func([]byte, proto.Message) error
}

func binaryCodec() connect.HandlerOption {
	unmarshal := func(data []byte, message proto.Message) error {
		if err := proto.Unmarshal(data, message); err != nil {
			return err
		}
		return refuseUnknownNumbers(message.ProtoReflect())
	}
	return connect.WithCodec(codec{"proto", items.CheckProto, proto.Marshal, unmarshal})
}

func jsonCodecs(unknown unknownFields) connect.HandlerOption {
	unmarshal := func(data []byte, message proto.Message) error {
		if err := unknown.checkJSON(data, message.ProtoReflect()); err != nil {
			return err
		}
		return protojson.UnmarshalOptions{DiscardUnknown: !unknown.strict}.Unmarshal(data, message)
	}
	return connect.WithHandlerOptions(
		connect.WithCodec(codec{"json", items.CheckJSON, protojson.Marshal, unmarshal}),
		connect.WithCodec(codec{"json; charset=utf-8", items.CheckJSON, protojson.Marshal, unmarshal}),
	)
}

// mayBeJSON reports whether Connect could pick one of the JSON codecs for a request.
func mayBeJSON(r *http.Request) bool {
	return strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "json")
}

func (c codec) Name() string { return c.name }

func (c codec) Marshal(message any) ([]byte, error) { return c.marshal(message.(proto.Message)) }

func (c codec) Unmarshal(data []byte, message any) error {
	if err := c.check(data); err != nil {
		return err
	}
	if err := c.unmarshal(data, message.(proto.Message)); err != nil {
		// The error may quote a value of any length.
		return fmt.Errorf("%.200s", err.Error())
	}
	return nil
}

// mayBeCompressed reports whether a request names a compression for its messages,
// in the header of Connect, of its streams, or of gRPC.
func mayBeCompressed(r *http.Request) bool {
	for _, header := range []string{"Content-Encoding", "Connect-Content-Encoding", "Grpc-Encoding"} {
		if name := r.Header.Get(header); name != "" && name != "identity" {
			return true
		}
	}
	return false
}

// countedGzip replaces Connect's gzip with one that charges a request's account for
// what its messages expand to.
func (g *Gateway) countedGzip(memory *account) connect.HandlerOption {
	return connect.WithCompression("gzip",
		func() connect.Decompressor { return &decompressor{gateway: g, account: memory} },
		func() connect.Compressor { return gzip.NewWriter(io.Discard) },
	)
}

type decompressor struct {
	gateway  *Gateway
	account  *account
	gzip     gzip.Reader
	expanded io.Reader
}

func (d *decompressor) Reset(message io.Reader) error {
	// Connect has this limit too, but then expands the rest only to report its size.
	bounded := &boundedBody{ReadCloser: &d.gzip, limit: protocol.MaxMessage}
	d.expanded = rpcBody{countedBody{bounded, d.account}, d.gateway}
	return d.gzip.Reset(message)
}

func (d *decompressor) Read(p []byte) (int, error) { return d.expanded.Read(p) }

func (d *decompressor) Close() error { return d.gzip.Close() }

// rpcBody gives a body's faults their gRPC codes. Connect reads a message before
// any interceptor runs, and keeps the code of an error only if it has one already.
type rpcBody struct {
	io.ReadCloser
	gateway *Gateway
}

func (b rpcBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, coded := errors.AsType[*protocol.Error](err); coded {
		return n, b.gateway.rpcError(err)
	}
	return n, err
}
