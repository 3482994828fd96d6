package agentlink

import (
	"context"

	"github.com/towline-dev/towline/protocol"
)

// Search says what [Client.Grep] or [Client.Glob] looks for.
type Search struct {
	// Pattern is a regular expression (RE2) for Grep, and a glob for Glob.
	Pattern string
	// Path is where to look; empty means the whole workspace.
	Path string
	// Limit bounds the answers; zero means the daemon's default.
	Limit int
	// MaxBytes bounds their size, though one always fits; zero means the daemon's default.
	MaxBytes int64
	// Ignored includes the files that git ignores.
	Ignored bool

	// The rest is for Grep alone. Glob narrows it to the files that match, and
	// Context is the number of lines to give around each match.
	Glob                        string
	Context                     int
	IgnoreCase, Literal, Binary bool
	// Charset names the encoding, such as "gbk", of every file that has no byte order mark.
	Charset string
	// Multiline lets a match span lines, and "." match a line break.
	Multiline bool
	// Output, if it is [protocol.OutputFiles] or [protocol.OutputCount], asks for one match for each file, without text.
	Output string
}

func (s Search) request(op string) *protocol.Request {
	return &protocol.Request{
		Type: op, Pattern: s.Pattern, Path: s.Path, Limit: s.Limit, Length: s.MaxBytes, Ignored: s.Ignored,
		Glob: s.Glob, Context: s.Context, IgnoreCase: s.IgnoreCase, Literal: s.Literal, Binary: s.Binary,
		Charset: s.Charset, Multiline: s.Multiline, Output: s.Output,
	}
}

// Grep searches file contents at the daemon, and reports whether a limit cut the answer.
func (c *Client) Grep(ctx context.Context, s Search) (matches []protocol.Match, truncated bool, err error) {
	res, err := c.Do(ctx, s.request(protocol.OpGrep))
	if err != nil {
		return nil, false, err
	}
	for _, path := range res.Paths {
		res.Matches = append(res.Matches, protocol.Match{Path: path})
	}
	return res.Matches, res.Truncated, nil
}

// Glob finds files by name at the daemon, and reports whether a limit cut the answer.
func (c *Client) Glob(ctx context.Context, s Search) (paths []string, truncated bool, err error) {
	res, err := c.Do(ctx, s.request(protocol.OpGlob))
	if err != nil {
		return nil, false, err
	}
	return res.Paths, res.Truncated, nil
}
