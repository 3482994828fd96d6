package agentlink

import (
	"context"
	"errors"
	"slices"

	"github.com/towline-dev/towline/protocol"
)

// Batch runs up to [protocol.MaxBatch] requests in order, in one round trip,
// and returns a result for each. A step that fails does not stop the rest, and
// is no error of the batch: check each result's Err.
func (c *Client) Batch(ctx context.Context, steps ...*protocol.Request) ([]*protocol.Result, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpBatch, Requests: steps})
	if res != nil && len(res.Results) == len(steps) {
		return res.Results, nil
	}
	if err == nil {
		err = malformed(protocol.OpBatch, "results")
	}
	return nil, err
}

// FileContent is one answer of [Client.ReadFiles].
type FileContent struct {
	Path    string
	Content []byte
	// Err is why this file could not be read.
	Err error
}

// ReadFiles is [Client.ReadFile] for many files, in one round trip when they
// fit in one message. The answers are in the order of paths. A file above
// [protocol.MaxContent] is not fetched, and gets [protocol.TooLarge].
func (c *Client) ReadFiles(ctx context.Context, paths ...string) ([]FileContent, error) {
	files := make([]FileContent, len(paths))
	for i, path := range paths {
		files[i].Path = path
	}
	for group := range slices.Chunk(files, protocol.MaxBatch) {
		if err := c.readGroup(ctx, group); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (c *Client) readGroup(ctx context.Context, files []FileContent) error {
	if len(files) == 1 {
		file := &files[0]
		file.Content, file.Err = c.newRead(file.Path, protocol.MaxContent).do(ctx)
		if _, answered := errors.AsType[*protocol.Error](file.Err); answered {
			return nil
		}
		return file.Err
	}
	reads, steps := make([]wholeRead, len(files)), make([]*protocol.Request, len(files))
	for i, file := range files {
		reads[i] = c.newRead(file.Path, protocol.MaxContent)
		steps[i] = reads[i].request()
	}
	results, err := c.Batch(ctx, steps...)
	// One invalid path refuses the whole batch, so halving isolates that too.
	if errors.Is(err, protocol.TooLarge) || errors.Is(err, protocol.BadRequest) {
		if err := c.readGroup(ctx, files[:len(files)/2]); err != nil {
			return err
		}
		return c.readGroup(ctx, files[len(files)/2:])
	}
	for i, res := range results {
		files[i].Content, files[i].Err = reads[i].finish(ctx, res)
	}
	return err
}
