//go:build linux

package files

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync/atomic"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/disk/search"
	"github.com/towline-dev/towline/protocol"
)

func (f *Family) registerSearches(handlers family.Handlers) {
	handlers[protocol.OpGrep] = family.Handler{Run: f.grep}
	handlers[protocol.OpGlob] = family.Handler{Run: f.glob}
}

func (f *Family) query(c *family.Call) (search.Query, error) {
	dir, err := f.relative(c.Path)
	query := search.Query{
		Dir: dir, Pattern: c.Pattern, Glob: c.Glob, IgnoreCase: c.IgnoreCase, Literal: c.Literal,
		Context: c.Context, Ignored: c.Ignored, Binary: c.Binary, Limit: c.Limit, Length: c.Length,
		Multiline: c.Multiline, Output: c.Output,
	}
	if f.config.OutsideIgnores != nil {
		query.GlobalIgnores = f.config.OutsideIgnores()
	}
	// Models write whole paths as globs; any other leading slash anchors as in gitignore.
	if inside, ok := f.wholePath(c.Glob); ok {
		query.Glob = "/" + inside
	}
	if inside, ok := f.wholePath(c.Pattern); ok && c.Type == protocol.OpGlob {
		query.Dir, query.Pattern = ".", "/"+inside
		if strings.HasSuffix(c.Pattern, "/") {
			query.Pattern += "/"
		}
	}
	return query, err
}

// wholePath returns the rest of a glob that begins with the workspace's path.
func (f *Family) wholePath(glob string) (inside string, ok bool) {
	if !path.IsAbs(glob) {
		return "", false
	}
	inside, err := f.relative(glob)
	return inside, err == nil
}

func (f *Family) grep(ctx context.Context, c *family.Call) error {
	query, err := f.query(c)
	if err != nil {
		return err
	}
	reportAssumed, err := useCharset(c, &query)
	if err != nil {
		return err
	}
	var tooLarge atomic.Pointer[string]
	query.OnTooLarge = func(path string) { tooLarge.CompareAndSwap(nil, &path) }
	matches, truncated, err := search.Grep(ctx, f.workspace.FS(), query)
	if err != nil {
		return err
	}
	if !confirmsEncoding(c.Pattern, matches) {
		reportAssumed()
	}
	if example := tooLarge.Load(); example != nil {
		c.Notice(fmt.Sprintf("With multiline, files of more than %d MiB, such as %q, are not searched.",
			search.MaxMultiline>>20, *example))
	}
	c.Result.Truncated = truncated
	if c.Output != protocol.OutputFiles {
		c.Result.Matches = family.OrEmpty(matches)
		return nil
	}
	c.Result.Paths = make([]string, len(matches))
	for i, match := range matches {
		c.Result.Paths[i] = match.Path
	}
	return nil
}

func (f *Family) glob(ctx context.Context, c *family.Call) error {
	query, err := f.query(c)
	if err != nil {
		return err
	}
	paths, truncated, err := search.Glob(ctx, f.workspace.FS(), query)
	if err == nil {
		c.Result.Paths, c.Result.Truncated = family.OrEmpty(paths), truncated
	}
	return err
}
