package s3blobs

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
)

// stallPatience is how long a transfer may make no progress. Tests shorten it.
var stallPatience = 30 * time.Second

// newTransport is the library's, but gives up on a server that goes silent in the middle of a body.
// A session is locked while its snapshot travels.
func newTransport(secure bool) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	dial, patience := transport.DialContext, stallPatience
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn, patience}, nil
	}
	// Or a connection could be taken from the pool just as its deadline passes.
	transport.IdleConnTimeout = patience / 2
	return transport, nil
}

// impatientConn moves both deadlines at each step, since the read of an answer is under way all through an upload.
type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // the read reports a closed connection
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // as does the write
	return c.Conn.Write(p)
}
