package agentlink

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math"

	"github.com/towline-dev/towline/protocol"
)

// Outcome says what became of a call's changes: whether they reached the
// owner's folder, and which paths are held or in conflict.
type Outcome struct {
	protocol.Effects
	// Notice is anything else that the agent should know.
	Notice string
}

func outcomeOf(res *protocol.Result) Outcome {
	if res == nil {
		return Outcome{}
	}
	return Outcome{Effects: res.Effects, Notice: res.Notice}
}

func (c *Client) change(ctx context.Context, req *protocol.Request) (Outcome, error) {
	res, err := c.Do(ctx, req)
	return outcomeOf(res), err
}

// malformed reports a successful result that lacks what its operation promises.
func malformed(op, field string) error {
	return protocol.Errorf(protocol.Internal, "the daemon answered %s without a valid %q", op, field)
}

// Hello describes the daemon: its versions, runtime, network policy and limits.
func (c *Client) Hello(ctx context.Context) (*protocol.Hello, error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpHello})
	if err != nil {
		return nil, err
	}
	if res.Hello == nil {
		return nil, malformed(protocol.OpHello, "protocol")
	}
	return res.Hello, nil
}

// ReadFile returns a file's content. It always asks the daemon, so the content
// is never stale, but content that the client has already seen is not sent
// again. Use [Client.Open] for a file that should not be held in memory.
func (c *Client) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return c.newRead(path, math.MaxInt64).do(ctx)
}

// A WriteOption adjusts [Client.WriteFile] and [Client.Upload].
type WriteOption func(*writeOptions)

type writeOptions struct {
	mode    fs.FileMode
	ifMatch string
}

// Mode sets the file's permission bits. Without it an existing file keeps its own.
func Mode(perm fs.FileMode) WriteOption {
	return func(o *writeOptions) { o.mode = perm.Perm() }
}

// IfMatch makes the write fail with [protocol.Conflict] unless the file's
// content has this SHA-256, given in hexadecimal.
func IfMatch(sha256 string) WriteOption {
	return func(o *writeOptions) { o.ifMatch = sha256 }
}

func writeRequest(path string, options []WriteOption) *protocol.Request {
	var o writeOptions
	for _, option := range options {
		option(&o)
	}
	return &protocol.Request{Type: protocol.OpWrite, Path: path, Mode: uint32(o.mode), IfMatch: o.ifMatch}
}

// WriteFile creates or replaces a file of any size, and makes its parent
// directories. The file appears whole or not at all.
func (c *Client) WriteFile(ctx context.Context, path string, data []byte, options ...WriteOption) (Outcome, error) {
	if len(data) >= c.rangeSize() {
		return c.Upload(ctx, path, bytes.NewReader(data), options...)
	}
	req := writeRequest(path, options)
	req.Content = data
	outcome, err := c.change(ctx, req)
	if err == nil {
		contents.put(c, path, hashOf(data), data)
	}
	return outcome, err
}

// Replacement is an exact edit of a text file.
type Replacement struct {
	// Old must occur exactly once, unless All is set.
	Old, New string
	All      bool
	// IfMatch, if set, is the SHA-256 that the file must have.
	IfMatch string
	// Charset names the file's encoding, such as "gbk". Without it, a file that is not Unicode
	// is read in an assumed one, which [Outcome.Notice] names, and an edit that could mix two is refused.
	Charset string
}

// Edit replaces text in a file, keeping its encoding and line endings, and
// returns the number of replacements. The errors [protocol.NoMatch] and
// [protocol.Ambiguous] change nothing and show the nearest lines.
func (c *Client) Edit(ctx context.Context, path string, r Replacement) (int, Outcome, error) {
	res, err := c.Do(ctx, &protocol.Request{
		Type: protocol.OpEdit, Path: path, Old: r.Old, New: r.New, All: r.All, IfMatch: r.IfMatch, Charset: r.Charset,
	})
	if err != nil {
		return 0, outcomeOf(res), err
	}
	return res.Replaced, outcomeOf(res), nil
}

// Stat describes a file, following symbolic links.
func (c *Client) Stat(ctx context.Context, path string) (protocol.Entry, error) {
	return entryOf(c.Do(ctx, &protocol.Request{Type: protocol.OpStat, Path: path}))
}

func entryOf(res *protocol.Result, err error) (protocol.Entry, error) {
	if err != nil {
		return protocol.Entry{}, err
	}
	if res.Entry == nil {
		return protocol.Entry{}, malformed(protocol.OpStat, "entry")
	}
	return *res.Entry, nil
}

// ReadDir lists a directory. One with more than [protocol.MaxEntries] entries
// gives that many, and the error [protocol.TooLarge].
func (c *Client) ReadDir(ctx context.Context, path string) ([]protocol.Entry, error) {
	return c.Tree(ctx, path, 1)
}

// Tree is [Client.ReadDir] down to depth levels, in one round trip. Names are
// relative to path.
func (c *Client) Tree(ctx context.Context, path string, depth int) ([]protocol.Entry, error) {
	res, err := c.Do(ctx, &protocol.Request{
		Type: protocol.OpList, Path: path, Depth: depth, Limit: protocol.MaxEntries,
	})
	if err != nil {
		return nil, err
	}
	if res.Truncated {
		err = protocol.Errorf(protocol.TooLarge,
			"the listing of %s stops after %d entries; list its directories one by one", path, len(res.Entries))
	}
	return res.Entries, err
}

// Mkdir makes a directory and any missing parents.
func (c *Client) Mkdir(ctx context.Context, path string) (Outcome, error) {
	return c.change(ctx, &protocol.Request{Type: protocol.OpMkdir, Path: path})
}

// Remove removes a file or an empty directory.
func (c *Client) Remove(ctx context.Context, path string) (Outcome, error) {
	return c.change(ctx, &protocol.Request{Type: protocol.OpRemove, Path: path})
}

// RemoveAll removes a path and all that it holds. As with [os.RemoveAll], a
// path that does not exist is no error.
func (c *Client) RemoveAll(ctx context.Context, path string) (Outcome, error) {
	outcome, err := c.change(ctx, &protocol.Request{Type: protocol.OpRemove, Path: path, Recursive: true})
	if errors.Is(err, protocol.NotFound) {
		err = nil
	}
	return outcome, err
}

// Rename moves a file or directory.
func (c *Client) Rename(ctx context.Context, from, to string) (Outcome, error) {
	return c.change(ctx, &protocol.Request{Type: protocol.OpRename, Path: from, To: to})
}
