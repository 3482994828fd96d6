package agentcmd

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"

	"github.com/towline-dev/towline/protocol"
)

// eachRequest calls handle for each line that is not blank, until the input or
// the context ends. For a bad line, req has at most its id.
func eachRequest(ctx context.Context, in io.Reader, handle func(req *protocol.Request, invalid error)) error {
	type parsed struct {
		req     *protocol.Request
		invalid error
	}
	requests := make(chan parsed)
	var readErr error // set before requests closes
	// A read of standard input cannot be interrupted, so nobody waits for this.
	go func() {
		defer close(requests)
		for lines := decoded(in); readErr == nil; {
			var line []byte
			var size int
			if line, size, readErr = readLine(lines); size <= protocol.MaxMessage && len(bytes.Trim(line, " \t\r\n\ufeff")) == 0 {
				continue
			}
			req := new(protocol.Request)
			invalid := req.UnmarshalJSON(line)
			if size > protocol.MaxMessage {
				invalid = protocol.Errorf(protocol.TooLarge, "the line has %d bytes and the limit is %d; send a large file in parts with fs.upload", size, protocol.MaxMessage)
			}
			select {
			case requests <- parsed{req, invalid}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case next, open := <-requests:
			if open {
				handle(next.req, next.invalid)
			} else if readErr == io.EOF {
				return nil
			} else {
				return fmt.Errorf("reading requests: %w", readErr)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// decoded reads UTF-16 with a byte order mark, as PowerShell writes it, as UTF-8.
func decoded(in io.Reader) *bufio.Reader {
	const bufferSize = 64 << 10
	reader := bufio.NewReaderSize(in, bufferSize)
	if mark, _ := reader.Peek(2); string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		decoder := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder()
		return bufio.NewReaderSize(decoder.Reader(reader), bufferSize)
	}
	return reader
}

// readLine returns a line and its size without its ending. Of an oversize line
// it keeps only the two ends, where the id is likely to be.
func readLine(r *bufio.Reader) (line []byte, size int, err error) {
	const kept = 8 << 10
	for {
		var part []byte
		part, err = r.ReadSlice('\n')
		if err != bufio.ErrBufferFull {
			part = bytes.TrimRight(part, "\r\n")
		}
		line = append(line, part...)
		if size += len(part); size > protocol.MaxMessage {
			line = append(line[:kept], line[len(line)-kept:]...)
		}
		if err != bufio.ErrBufferFull {
			return line, size, err
		}
	}
}
