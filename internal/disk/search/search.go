// Package search finds files by name and lines by content, in a file system that
// already applies the rules.
//
// Results come in a fixed order: each directory's entries by name, with a
// directory's content in its place. A symbolic link to a directory is followed only where
// a glob names it, as in a shell. .git is not entered, and what cannot be read is passed over.
package search

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/text/jsonsize"
	"github.com/towline-dev/towline/protocol"
)

// defaultLimit bounds the matches or paths of a query that sets no limit.
const defaultLimit = 1000

// maxResultSize keeps a result within one message.
const maxResultSize = protocol.MaxContent

// sizeInJSON is what text takes in a list.
func sizeInJSON(text string) int { return jsonsize.Text(text) + len(`"",`) }

// Query holds the options of fs.grep and fs.glob; see [protocol.Request].
type Query struct {
	// Dir is the directory or file to search, relative to the workspace; empty
	// means all of it. Naming one that git ignores implies Ignored.
	Dir        string
	Pattern    string
	Glob       string
	IgnoreCase bool
	Literal    bool
	Context    int
	Ignored    bool
	Binary     bool
	Limit      int
	Multiline  bool
	Output     string
	// Length bounds the result's size as JSON, though one match or path always
	// fits. Zero means all that a message holds.
	Length int64
	// Charset, if set, is the encoding of every file that has no byte order mark.
	Charset textfile.Charset
	// OnAssumed, if set, is told of files where the result depends on an assumed encoding.
	// Several calls may run at once.
	OnAssumed func(path string, charset textfile.Charset)
	// OnTooLarge, if set, is told likewise of files that Multiline passes over for their size.
	OnTooLarge func(path string)
	// GlobalIgnores is the content of the owner's global ignore file.
	GlobalIgnores []byte
}

// byFile reports whether the result has one match for each file, without text.
func (q *Query) byFile() bool {
	return q.Output == protocol.OutputFiles || q.Output == protocol.OutputCount
}

// exceeded reports whether count matches or paths, of size bytes in all, are too many.
func (q *Query) exceeded(count, size int) bool {
	return count > min(cmp.Or(q.Limit, defaultLimit), protocol.MaxEntries) ||
		count > 1 && int64(size) > min(cmp.Or(q.Length, maxResultSize), maxResultSize)
}

// Glob lists the files whose paths match q.Pattern, or the directories if it
// ends in a slash. The pattern is as in a gitignore file, with braces, and
// starts from q.Dir. The paths are relative to the workspace.
func Glob(ctx context.Context, fsys fs.FS, q Query) (paths []string, truncated bool, err error) {
	filter, err := newFilter(q.Pattern, q.IgnoreCase)
	if err != nil {
		return nil, false, err
	}
	paths = []string{}
	size := 0
	err = walk(ctx, fsys, &q, filter, func(name string, kind fs.FileMode) error {
		if kind.IsDir() != strings.HasSuffix(q.Pattern, "/") {
			return nil
		}
		size += sizeInJSON(name)
		if q.exceeded(len(paths)+1, size) {
			truncated = true
			return fs.SkipAll
		}
		paths = append(paths, name)
		return nil
	})
	return paths, truncated, err
}

// filter selects paths. With no globs it selects all.
type filter struct {
	globs         []*pathglob.Pattern
	negated, fold bool
}

func newFilter(pattern string, fold bool) (*filter, error) {
	f := &filter{fold: fold}
	if pattern == "" {
		return f, nil
	}
	text, negated := strings.CutPrefix(pattern, "!")
	if strings.HasPrefix(text, "./") {
		text = text[1:]
	} else if strings.HasPrefix(text, protocol.Workspace+"/") {
		text = text[len(protocol.Workspace):]
	}
	f.negated = negated
	if fold {
		text = pathglob.Fold(text)
	}
	alternatives, err := pathglob.Expand(text)
	for i := 0; err == nil && i < len(alternatives); i++ {
		var glob *pathglob.Pattern
		glob, err = pathglob.Compile(alternatives[i])
		f.globs = append(f.globs, glob)
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.BadRequest, "the glob %.200q cannot be used: %v", pattern, err)
	}
	return f, nil
}

// judge says whether a path is selected, and whether something in it could be.
// A glob may start from the searched directory, skip names deep, or from the
// workspace, since callers write both.
func (f *filter) judge(name string, skip int, isDir bool) (selected, enter bool) {
	if f.globs == nil {
		return true, isDir
	}
	if f.fold {
		name = pathglob.Fold(name)
	}
	names := pathglob.Split(make([]string, 0, 24), name)
	inner := names[min(skip, len(names)):]
	for _, glob := range f.globs {
		selected = selected || glob.Match(inner, isDir) || skip > 0 && glob.Match(names, isDir)
		enter = enter || isDir && (glob.MatchBeneath(inner) || glob.MatchBeneath(names))
	}
	if f.negated {
		return !selected, isDir && !selected
	}
	return selected, enter
}

// leadsThrough reports whether a glob names a path as one of the directories above what it matches.
func (f *filter) leadsThrough(name string, skip int) bool {
	if f.fold {
		name = pathglob.Fold(name)
	}
	names := pathglob.Split(nil, name)
	return !f.negated && slices.ContainsFunc(f.globs, func(glob *pathglob.Pattern) bool {
		return glob.LeadsThrough(names[min(skip, len(names)):]) || glob.LeadsThrough(names)
	})
}

func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

// walk visits each selected path in order, until visit returns fs.SkipAll.
func walk(ctx context.Context, fsys fs.FS, q *Query, f *filter, visit func(name string, kind fs.FileMode) error) error {
	start := path.Clean(q.Dir)
	info, err := fs.Stat(fsys, start)
	if err != nil {
		return err
	}
	skip := len(pathglob.Split(nil, start))
	ignore := git.NewIgnore(fsys, q.GlobalIgnores)
	ignored := q.Ignored || ignore.Ignored(start, true)
	var walkDir func(dir string) error
	walkDir = func(dir string) error {
		entries, err := fs.ReadDir(fsys, dir)
		if err != nil && (dir == start || !passOver(err)) {
			return err
		}
		prefix := dir + "/"
		if dir == "." {
			prefix = ""
		}
		for _, entry := range entries {
			if err := ctx.Err(); err != nil {
				return err
			}
			name := prefix + entry.Name()
			selected, enter := f.judge(name, skip, entry.IsDir())
			if entry.Type() == fs.ModeSymlink {
				enter = f.leadsThrough(name, skip) && isDir(fsys, name)
			}
			if !selected && !enter || entry.Name() == git.DirName || !ignored && ignore.Ignored(name, entry.IsDir()) {
				continue
			}
			if selected {
				if err := visit(name, entry.Type()); err != nil {
					return err
				}
			}
			if enter {
				if err := walkDir(name); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if info.IsDir() {
		err = walkDir(start)
	} else if selected, _ := f.judge(start, skip-1, false); selected {
		err = visit(start, info.Mode().Type())
	}
	if errors.Is(err, fs.SkipAll) {
		return nil
	}
	return err
}

// passOver reports whether an error only means that a path is withheld, too
// deep, or has just gone or changed its kind.
func passOver(err error) bool {
	return slices.ContainsFunc([]error{
		fs.ErrPermission, fs.ErrNotExist, fs.ErrInvalid,
		syscall.EINVAL, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG,
	}, func(harmless error) bool { return errors.Is(err, harmless) })
}
