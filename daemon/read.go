//go:build linux

package daemon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/search"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/protocol"
)

const (
	defaultEntries = 10_000
	defaultEvents  = 1000
	// readAttempts is how often a read starts over because the file changed under it.
	readAttempts = 3
)

// relative turns any of the agent's ways to write a path into the workspace's.
func (d *Daemon) relative(given string) (string, error) {
	clean := path.Clean(given)
	if !path.IsAbs(clean) {
		// Taking ~ as a name would leave the owner a directory that is risky to remove.
		if clean != ".." && !strings.HasPrefix(clean, "../") && given != "~" && !strings.HasPrefix(given, "~/") {
			return clean, nil
		}
	} else {
		for _, root := range []string{d.session.Folder, protocol.Workspace} {
			if inside, ok := subpath.Relative(clean, root); ok {
				return inside, nil
			}
		}
	}
	return "", protocol.Errorf(protocol.PermissionDenied, "%s is outside the workspace; use a path under %s, or a relative one", given, protocol.Workspace)
}

func (d *Daemon) read(_ context.Context, c *call) error {
	name, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	file, err := d.workspace.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	for attempt := 1; ; attempt++ {
		size, version, err := versionOf(file)
		if err != nil {
			return err
		}
		if c.IfVersion != "" && c.IfVersion != version {
			return protocol.Errorf(protocol.Conflict, "%s changed while it was being read; read it again from the start", c.Path)
		}
		c.result.Size, c.result.Version = &size, version
		length := max(0, size-c.Offset)
		if c.Length > 0 {
			length = min(length, c.Length)
		}
		if length > protocol.MaxContent {
			return protocol.Errorf(protocol.TooLarge, "%s has %d bytes and one read returns up to %d; read it in ranges with offset and length", c.Path, size, protocol.MaxContent)
		}
		content := make([]byte, length)
		n, err := file.ReadAt(content, c.Offset)
		if err != nil && err != io.EOF {
			return err
		}
		// A file that never rests, such as a log, is given as it was caught.
		if _, after, _ := versionOf(file); after == version || (attempt >= readAttempts && c.IfVersion == "") {
			c.setContent(content[:n], int64(n) == size)
			return nil
		}
	}
}

func (c *call) setContent(content []byte, whole bool) {
	if whole {
		c.result.SHA256 = hashOf(content)
		c.result.Unchanged = strings.EqualFold(c.result.SHA256, c.IfNoneMatch)
	}
	if !c.result.Unchanged {
		c.result.Content = content
	}
}

func hashOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func versionOf(file *os.File) (size int64, version string, err error) {
	var st syscall.Stat_t
	if err := syscall.Fstat(int(file.Fd()), &st); err != nil {
		return 0, "", err
	}
	return st.Size, fmt.Sprintf("%x-%x-%x", st.Ino, st.Size, st.Ctim.Nano()), nil
}

func (d *Daemon) stat(_ context.Context, c *call) error {
	name, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	stat := d.workspace.Stat
	if c.NoFollow {
		stat = d.workspace.Lstat
	}
	info, err := stat(name)
	if err == nil {
		c.result.Entry = new(d.entry(name, path.Base(name), info))
	}
	return err
}

func (d *Daemon) entry(fullPath, name string, info fsguard.Info) protocol.Entry {
	entry := protocol.Entry{
		Name: name, Type: "other", Size: info.Size(), Mode: uint32(info.Mode().Perm()),
		ModTime: writable(info.ModTime()), Access: info.Level.String(),
	}
	switch info.Mode().Type() {
	case 0:
		entry.Type = "file"
	case fs.ModeDir:
		entry.Type = "dir"
	case fs.ModeSymlink:
		entry.Type = "symlink"
		entry.Target, _ = d.workspace.Readlink(fullPath) // the rules may withhold it
	}
	return entry
}

// writable keeps a time within the years that RFC 3339 has, or one odd file
// would make its whole directory impossible to list.
func writable(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Unix(0, 0).UTC()
	}
	return t
}

// list goes level by level, so that a limit cuts the deepest entries first.
func (d *Daemon) list(ctx context.Context, c *call) error {
	root, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	limit, entries := cmp.Or(c.Limit, defaultEntries), []protocol.Entry{}
	level := []string{"."}
	for depth := 1; depth <= max(1, c.Depth) && len(level) > 0 && !c.result.Truncated; depth++ {
		var below []string
		for _, dir := range level {
			infos, err := d.workspace.ReadDir(path.Join(root, dir))
			// A directory further down may have gone, or be closed; it is still listed itself.
			if err := cmp.Or(ctx.Err(), err); err != nil && (depth == 1 || ctx.Err() != nil) {
				return err
			}
			if room := limit - len(entries); len(infos) > room {
				infos, c.result.Truncated = infos[:room], true
			}
			for _, info := range infos {
				name := path.Join(dir, info.Name())
				entries = append(entries, d.entry(path.Join(root, name), name, info))
				if info.IsDir() {
					below = append(below, name)
				}
			}
			if c.result.Truncated {
				break
			}
		}
		level = below
	}
	slices.SortFunc(entries, func(a, b protocol.Entry) int { return comparePaths(a.Name, b.Name) })
	c.result.Entries = entries
	return nil
}

// comparePaths puts what a directory holds right after it.
func comparePaths(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}

func (d *Daemon) query(c *call) (search.Query, error) {
	dir, err := d.relative(c.Path)
	query := search.Query{
		Dir: dir, Pattern: c.Pattern, Glob: c.Glob, IgnoreCase: c.IgnoreCase, Literal: c.Literal, Context: c.Context,
		Ignored: c.Ignored, Binary: c.Binary, Limit: c.Limit, Length: c.Length, GlobalIgnores: d.gitOwner.Ignores,
	}
	// Models write whole paths as globs; any other leading slash anchors as in gitignore.
	if inside, outside := d.relative(c.Glob); path.IsAbs(c.Glob) && outside == nil {
		query.Glob = "/" + inside
	}
	if inside, outside := d.relative(c.Pattern); c.Type == protocol.OpGlob && path.IsAbs(c.Pattern) && outside == nil {
		query.Dir, query.Pattern = ".", "/"+inside
		if strings.HasSuffix(c.Pattern, "/") {
			query.Pattern += "/"
		}
	}
	return query, err
}

func (d *Daemon) grep(ctx context.Context, c *call) error {
	query, err := d.query(c)
	if err != nil {
		return err
	}
	matches, truncated, err := search.Grep(ctx, d.workspace.FS(), query)
	if err == nil {
		c.result.Matches, c.result.Truncated = orEmpty(matches), truncated
	}
	return err
}

func (d *Daemon) glob(ctx context.Context, c *call) error {
	query, err := d.query(c)
	if err != nil {
		return err
	}
	paths, truncated, err := search.Glob(ctx, d.workspace.FS(), query)
	if err == nil {
		c.result.Paths, c.result.Truncated = orEmpty(paths), truncated
	}
	return err
}

func (d *Daemon) watch(ctx context.Context, c *call) error {
	dir, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	waiting, stop := c.waiting(ctx)
	defer stop()
	seen, err := d.workspace.Watch(waiting, dir, c.Cursor, cmp.Or(c.Limit, defaultEvents))
	if err != nil {
		return err
	}
	c.result.Cursor, c.result.Truncated, c.result.Events = seen.Cursor, seen.Truncated, []protocol.Event{}
	for _, change := range seen.Changes {
		c.result.Events = append(c.result.Events, protocol.Event{Path: change.Path, Kind: string(change.Kind)})
	}
	return ctx.Err()
}

// waiting returns a context that ends when the request has waited long enough for news.
func (c *call) waiting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, seconds(c.Wait))
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// orEmpty makes a result say "none" rather than leave the field out.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
