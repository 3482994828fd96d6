//go:build linux

package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
)

const (
	defaultEntries = 10_000
	defaultEvents  = 1000
	// readAttempts is how often a read starts over because the file changed under it.
	readAttempts = 3
)

func (f *Family) registerReads(handlers family.Handlers) {
	// Opening a file checks the folder, and a batch of reads should not pay for that twice.
	handlers[protocol.OpRead] = family.Handler{Run: f.read, WithoutFolder: true}
	handlers[protocol.OpStat] = family.Handler{Run: f.stat}
	handlers[protocol.OpList] = family.Handler{Run: f.list}
	handlers[protocol.OpWatch] = family.Handler{Run: f.watch}
}

func (f *Family) read(_ context.Context, c *family.Call) error {
	name, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	file, err := f.workspace.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	for attempt := 1; ; attempt++ {
		before, err := stateOf(file)
		if err != nil {
			return err
		}
		size, version := before.size, before.version()
		if c.IfVersion != "" && c.IfVersion != version {
			return protocol.Errorf(protocol.Conflict,
				"%s changed while it was being read; read it again from the start", c.Path)
		}
		c.Result.Size, c.Result.Version = &size, version
		length := max(0, size-c.Offset)
		if c.Length > 0 {
			length = min(length, c.Length)
		}
		if length > protocol.MaxContent {
			return protocol.Errorf(protocol.TooLarge,
				"%s has %d bytes and one read returns up to %d; read it in ranges with offset and length",
				c.Path, size, protocol.MaxContent)
		}
		// Content that the agent may already have could take no room at all.
		if c.Fits != nil && c.IfNoneMatch == "" {
			if err := c.Fits(length); err != nil {
				return err
			}
		}
		content := make([]byte, length)
		n, err := file.ReadAt(content, c.Offset)
		if err != nil && err != io.EOF {
			return err
		}
		after, _ := stateOf(file)
		// A file that keeps changing, such as a log, is in the end given as it was read.
		lastAttempt := attempt >= readAttempts && c.IfVersion == ""
		if after == before || lastAttempt {
			setContent(c, content[:n], int64(n) == size)
			return nil
		}
	}
}

func setContent(c *family.Call, content []byte, whole bool) {
	if whole {
		c.Result.SHA256 = hashOf(content)
		c.Result.Unchanged = strings.EqualFold(c.Result.SHA256, c.IfNoneMatch)
	}
	if !c.Result.Unchanged {
		c.Result.Content = content
	}
}

// fileState differs whenever a file has been changed or replaced.
type fileState struct {
	inode         uint64
	size, changed int64
}

func stateOf(file *os.File) (fileState, error) {
	var st syscall.Stat_t
	err := syscall.Fstat(int(file.Fd()), &st)
	return fileState{st.Ino, st.Size, st.Ctim.Nano()}, err
}

func (s fileState) version() string { return fmt.Sprintf("%x-%x-%x", s.inode, s.size, s.changed) }

func (f *Family) stat(_ context.Context, c *family.Call) error {
	name, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	stat := f.workspace.Stat
	if c.NoFollow {
		stat = f.workspace.Lstat
	}
	info, err := stat(name)
	if err == nil {
		c.Result.Entry = new(f.entry(name, path.Base(name), info))
	}
	return err
}

func (f *Family) entry(fullPath, name string, info fsguard.Info) protocol.Entry {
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
		entry.Target, _ = f.workspace.Readlink(fullPath) // the rules may withhold it
	}
	return entry
}

// writable keeps a time within the years that RFC 3339 has, or one odd file
// would make its whole directory impossible to list.
func writable(t time.Time) time.Time {
	t = t.UTC()
	if t.Year() < 1 || t.Year() > 9999 {
		return time.Unix(0, 0).UTC()
	}
	return t
}

// list goes level by level, so that a limit cuts the deepest entries first.
func (f *Family) list(ctx context.Context, c *family.Call) error {
	root, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	limit := cmp.Or(c.Limit, defaultEntries)
	entries := []protocol.Entry{}
	level := []string{"."}
	for depth := 1; depth <= max(1, c.Depth) && len(level) > 0 && !c.Result.Truncated; depth++ {
		var below []string
		for _, dir := range level {
			infos, err := f.workspace.ReadDir(path.Join(root, dir))
			if ctx.Err() != nil {
				return ctx.Err()
			}
			// A directory further down may have gone, or be closed; it is still listed itself.
			if err != nil && depth == 1 {
				return err
			}
			if room := limit - len(entries); len(infos) > room {
				infos = infos[:room]
				c.Result.Truncated = true
			}
			for _, info := range infos {
				name := path.Join(dir, info.Name())
				entries = append(entries, f.entry(path.Join(root, name), name, info))
				if info.IsDir() {
					below = append(below, name)
				}
			}
			if c.Result.Truncated {
				break
			}
		}
		level = below
	}
	slices.SortFunc(entries, func(a, b protocol.Entry) int { return comparePaths(a.Name, b.Name) })
	c.Result.Entries = entries
	return nil
}

// comparePaths puts what a directory holds right after it.
func comparePaths(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}

func (f *Family) watch(ctx context.Context, c *family.Call) error {
	dir, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	waiting, stop := c.Waiting(ctx)
	defer stop()
	seen, err := f.workspace.Watch(waiting, dir, c.Cursor, cmp.Or(c.Limit, defaultEvents))
	if err != nil {
		return err
	}
	c.Result.Cursor = seen.Cursor
	c.Result.Truncated = seen.Truncated
	c.Result.Events = []protocol.Event{}
	for _, change := range seen.Changes {
		c.Result.Events = append(c.Result.Events, protocol.Event{Path: change.Path, Kind: string(change.Kind)})
	}
	return ctx.Err()
}
