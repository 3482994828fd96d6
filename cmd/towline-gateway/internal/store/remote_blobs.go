package store

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Remote wraps blobs that are on a server, so that each of its failures is [ErrBlobsDown].
// A failed read could otherwise pass for a damaged archive, which is the user's fault.
// While isDown says so, no transfer begins, since a silent server would keep it waiting.
func Remote(blobs Blobs, isDown func() bool) Blobs { return remote{blobs, isDown} }

type remote struct {
	blobs  Blobs
	isDown func() bool
}

func blobsError(err error) error {
	if err == nil || err == io.EOF || errors.Is(err, ErrNotFound) || errors.Is(err, context.Canceled) {
		return err
	}
	// Not wrapped, or the disk's or a library's error could be taken for this machine's own.
	return fmt.Errorf("%w: %v", ErrBlobsDown, err)
}

func (r remote) PutBlob(ctx context.Context, name string, write func(io.Writer) error) error {
	if r.isDown() {
		return ErrBlobsDown
	}
	var failure error
	err := r.blobs.PutBlob(ctx, name, func(w io.Writer) error {
		failure = write(remoteWriter{w})
		return failure
	})
	if failure != nil {
		return failure
	}
	return blobsError(err)
}

func (r remote) OpenBlob(ctx context.Context, name string) (io.ReadCloser, error) {
	if r.isDown() {
		return nil, ErrBlobsDown
	}
	blob, err := r.blobs.OpenBlob(ctx, name)
	if err != nil {
		return nil, blobsError(err)
	}
	return remoteReader{blob}, nil
}

func (r remote) DeleteBlob(ctx context.Context, name string) error {
	return blobsError(r.blobs.DeleteBlob(ctx, name))
}

type remoteWriter struct{ io.Writer }

func (w remoteWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	return n, blobsError(err)
}

type remoteReader struct{ io.ReadCloser }

func (r remoteReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	return n, blobsError(err)
}
