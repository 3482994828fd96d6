package agentlink

import (
	"bytes"
	"context"
	"io"
)

// pump hands all of r to send, one call at a time. Whatever arrives during a
// call goes together in the next, so that keystrokes and small writes do not
// cost a round trip each. The last call has eof set.
//
// A Read cannot be interrupted, so one may still be waiting when pump returns.
func (c *Client) pump(ctx context.Context, r io.Reader, send func(data []byte, eof bool) error) error {
	const pieceSize, piecesQueued = 16 << 10, 64
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces := make(chan []byte, piecesQueued)
	var readErr error // set before pieces closes
	go func() {
		defer close(pieces)
		buffer := make([]byte, pieceSize)
		for readErr == nil {
			var n int
			n, readErr = r.Read(buffer)
			if n == 0 {
				continue
			}
			select {
			case pieces <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				readErr = ctx.Err()
			}
		}
	}()

	open := true
	for open {
		var data, piece []byte
		select {
		case data, open = <-pieces:
		case <-ctx.Done():
			return ctx.Err()
		}
	gather:
		for open && len(data)+pieceSize <= c.rangeSize() {
			select {
			case piece, open = <-pieces:
				data = append(data, piece...)
			default:
				break gather
			}
		}
		if !open && readErr != io.EOF {
			return readErr
		}
		if err := send(data, !open); err != nil {
			return err
		}
	}
	return nil
}
