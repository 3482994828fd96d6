package agentlink

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/towline-dev/towline/protocol"
)

// cleanupTime bounds a request that tidies up after its caller has left.
const cleanupTime = 10 * time.Second

// rangesInFlight is how far a transfer runs ahead, which bounds its memory.
const rangesInFlight = 4

// rangeSize is the most content that is sure to fit in one request or result.
func (c *Client) rangeSize() int { return c.transport.sizes().Safe }

// partSize is how much of a file to move in one call. In plain mode it is more than rangeSize, and the server or an
// older daemon may find it too large.
func (c *Client) partSize() int { return c.transport.sizes().File }

// worthSplitting reports whether a call that moved size bytes might work as two.
func (c *Client) worthSplitting(err error, size int) bool {
	return errors.Is(err, protocol.TooLarge) && size > c.rangeSize()
}

// File reads a file of any size in bounded memory. If the file changes on the
// way, reading fails with [protocol.Conflict] rather than mix two versions.
// A File is not safe for concurrent use.
type File struct {
	client  *Client
	ctx     context.Context
	cancel  context.CancelFunc
	path    string
	version string
	size    int64

	offset   int64          // of the next Read
	buffered []byte         // the bytes from offset on
	ahead    []chan fetched // the ranges after those, in order
	asked    int64          // where the last of them ends
	fetching sync.WaitGroup
	closed   bool
}

type fetched struct {
	content []byte
	err     error
}

// Open opens a file for reading. The context governs every later Read too.
func (c *Client) Open(ctx context.Context, path string) (*File, error) {
	first, err := c.Do(ctx, c.firstRange(path))
	if err != nil {
		return nil, err
	}
	return c.newFile(ctx, path, first)
}

func (c *Client) firstRange(path string) *protocol.Request {
	return &protocol.Request{Type: protocol.OpRead, Path: path, Length: int64(c.rangeSize())}
}

func (c *Client) newFile(ctx context.Context, path string, first *protocol.Result) (*File, error) {
	if first.Size == nil || *first.Size < 0 {
		return nil, malformed(protocol.OpRead, "size")
	}
	f := &File{
		client: c, path: path, version: first.Version, size: *first.Size, buffered: first.Content,
		asked: int64(len(first.Content)),
	}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f, nil
}

// Size returns the file's size in bytes.
func (f *File) Size() int64 { return f.size }

// fill makes sure that something is buffered, or returns why nothing is.
func (f *File) fill() error {
	if f.closed {
		return fs.ErrClosed
	}
	if len(f.buffered) > 0 {
		return nil
	}
	for len(f.ahead) < rangesInFlight && f.asked < f.size {
		f.fetchNext()
	}
	if len(f.ahead) == 0 {
		return io.EOF
	}
	next := <-f.ahead[0]
	if next.err != nil {
		f.restartAt(f.offset)
		return next.err
	}
	f.buffered = next.content
	f.ahead = f.ahead[1:]
	return nil
}

func (f *File) fetchNext() {
	offset := f.asked
	length := min(int64(f.client.partSize()), f.size-offset)
	done := make(chan fetched, 1)
	f.ahead = append(f.ahead, done)
	f.asked += length
	f.fetching.Go(func() {
		content, err := f.fetch(offset, length)
		done <- fetched{content, err}
	})
}

func (f *File) fetch(offset, length int64) ([]byte, error) {
	req := &protocol.Request{Type: protocol.OpRead, Path: f.path, Offset: offset, Length: length, IfVersion: f.version}
	res, err := f.client.Do(f.ctx, req)
	switch {
	case f.client.worthSplitting(err, int(length)):
		return f.fetchHalves(offset, length)
	case err != nil:
		return nil, err
	case int64(len(res.Content)) != length:
		return nil, protocol.Errorf(protocol.Conflict, "%s changed while it was being read; read it again", f.path)
	}
	return res.Content, nil
}

func (f *File) fetchHalves(offset, length int64) ([]byte, error) {
	half := length / 2
	first, err := f.fetch(offset, half)
	if err != nil {
		return nil, err
	}
	second, err := f.fetch(offset+half, length-half)
	return append(first, second...), err
}

// restartAt drops what was read ahead, once it has arrived, so that seeking
// never adds to the ranges in flight.
func (f *File) restartAt(offset int64) {
	f.fetching.Wait()
	f.offset = offset
	f.asked = offset
	f.buffered = nil
	f.ahead = nil
}

func (f *File) advance(n int) {
	f.buffered, f.offset = f.buffered[n:], f.offset+int64(n)
}

// Read implements [io.Reader].
func (f *File) Read(p []byte) (int, error) {
	if err := f.fill(); err != nil {
		return 0, err
	}
	n := copy(p, f.buffered)
	f.advance(n)
	return n, nil
}

// WriteTo implements [io.WriterTo].
func (f *File) WriteTo(w io.Writer) (total int64, err error) {
	for {
		err := f.fill()
		if err == io.EOF {
			return total, nil
		}
		if err != nil {
			return total, err
		}
		n, err := w.Write(f.buffered)
		f.advance(n)
		total += int64(n)
		if err != nil {
			return total, err
		}
	}
}

// Seek implements [io.Seeker].
func (f *File) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.size
	default:
		offset = -1
	}
	if offset < 0 {
		return 0, &fs.PathError{Op: "seek", Path: f.path, Err: fs.ErrInvalid}
	}
	if skip := offset - f.offset; skip >= 0 && skip <= int64(len(f.buffered)) {
		f.advance(int(skip))
	} else {
		f.restartAt(offset)
	}
	return offset, nil
}

// Close stops reading ahead.
func (f *File) Close() error {
	f.closed = true
	f.cancel()
	f.restartAt(f.offset)
	return nil
}

// Upload is [Client.WriteFile] for all that r holds, in bounded memory. It
// carries on after a lost connection, and if r fails the file is left as it was.
func (c *Client) Upload(ctx context.Context, path string, r io.Reader, options ...WriteOption) (Outcome, error) {
	// Growing a buffer spares a small file the memory of a whole range.
	var first bytes.Buffer
	_, err := io.CopyN(&first, r, int64(c.rangeSize()))
	if err == io.EOF {
		return c.WriteFile(ctx, path, first.Bytes(), options...)
	}
	if err != nil {
		return Outcome{}, err
	}

	write := writeRequest(path, options)
	write.Upload = rand.Text()
	scope, id := suppliedID(ctx)
	if id != "" {
		// A retry must repeat the fs.write exactly, or it is another request.
		write.Upload = hashOf([]byte(scope + "\x00" + id))
	}
	var outcome Outcome
	err = c.stage(ctx, write, io.MultiReader(&first, r))
	if err == nil {
		outcome, err = c.change(ctx, write)
	}
	switch {
	case id != "" && err == nil:
		// A retry was answered from the journal, and left its copy staged.
		c.abandon(ctx, write.Upload)
	case id == "" && err != nil:
		// With a supplied id the caller may retry, and this could then remove the retry's copy.
		go c.abandon(context.WithoutCancel(ctx), write.Upload)
	}
	return outcome, err
}

// stage sends r to the upload that write names, and gives write its size and checksum.
func (c *Client) stage(ctx context.Context, write *protocol.Request, r io.Reader) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	sending, ctx := errgroup.WithContext(ctx)
	sending.SetLimit(rangesInFlight)
	checksum := crc32.NewIEEE()
	spare := make(chan []byte, rangesInFlight) // buffers whose part has been sent
	for ctx.Err() == nil {
		var buffer []byte
		select {
		case buffer = <-spare:
		default:
			buffer = make([]byte, c.partSize())
		}
		part, err := readFull(r, buffer)
		if err != nil {
			cancel(err)
			_ = sending.Wait() // its errors only echo this one
			return err
		}
		if len(part) == 0 {
			write.CRC32 = new(checksum.Sum32())
			return sending.Wait()
		}
		checksum.Write(part)
		offset := write.Size
		sending.Go(func() error {
			err := c.uploadPart(ctx, write.Upload, offset, part)
			select {
			case spare <- buffer:
			default:
			}
			return err
		})
		write.Size += int64(len(part))
	}
	_ = sending.Wait() // the cause is its first error, or the caller's
	return context.Cause(ctx)
}

func (c *Client) uploadPart(ctx context.Context, upload string, offset int64, part []byte) error {
	_, err := c.Do(ctx, &protocol.Request{Type: protocol.OpUpload, Upload: upload, Offset: offset, Content: part})
	if !c.worthSplitting(err, len(part)) {
		return err
	}
	half := len(part) / 2
	if err := c.uploadPart(ctx, upload, offset, part[:half]); err != nil {
		return err
	}
	return c.uploadPart(ctx, upload, offset+int64(half), part[half:])
}

// readFull fills buffer until r ends. Unlike io.ReadFull, it does not confuse
// the end with r's own io.ErrUnexpectedEOF, which means a cut download.
func readFull(r io.Reader, buffer []byte) ([]byte, error) {
	filled := 0
	for filled < len(buffer) {
		n, err := r.Read(buffer[filled:])
		filled += n
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return buffer[:filled], nil
}

// abandon frees a staged file early. The daemon would drop it in time anyway.
func (c *Client) abandon(ctx context.Context, upload string) {
	ctx, cancel := context.WithTimeout(ctx, cleanupTime)
	defer cancel()
	_, _ = c.Do(ctx, &protocol.Request{Type: protocol.OpUpload, Upload: upload, EOF: true})
}
