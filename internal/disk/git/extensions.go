package git

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// The optional extensions of an index that are understood.
const (
	cacheTree      = "TREE" // the directories of the index, and some that it had
	resolveUndo    = "REUC" // the paths of conflicts that were resolved
	untrackedCache = "UNTR" // the untracked names in the worktree
	fsmonitorState = "FSMN" // which entries are known to match the worktree
)

// dropWorktreeCaches removes what git remembers of a worktree. The owner and the
// sandbox see different files, so one's cache is wrong for the other.
func (x *index) dropWorktreeCaches() (changed bool) {
	return x.dropExtensions(func(e extension) bool {
		return e.signature == untrackedCache || e.signature == fsmonitorState
	})
}

// hideInExtensions removes each optional extension that is not known to be free of
// hidden names. Git works without any of them.
func (x *index) hideInExtensions(hidden func(string) bool) (changed bool) {
	return x.dropExtensions(func(e extension) bool {
		switch e.signature {
		case cacheTree:
			return !cacheTreeIsVisible(e.data, x.hashSize, hidden)
		case resolveUndo:
			return !resolveUndoIsVisible(e.data, x.hashSize, hidden)
		}
		return !e.required()
	})
}

func (x *index) dropExtensions(drop func(extension) bool) (changed bool) {
	count := len(x.extensions)
	x.extensions = slices.DeleteFunc(x.extensions, drop)
	return len(x.extensions) < count
}

// cacheTreeIsVisible reports whether a cache tree can be read, and names no hidden directory.
// It lists directories depth first, each as "NAME\0ENTRIES SUBDIRECTORIES\n" and then,
// unless ENTRIES is negative, an object name.
func cacheTreeIsVisible(data []byte, hashSize int, hidden func(string) bool) bool {
	type openDir struct {
		prefix string
		unread int
	}
	var stack []openDir
	for len(data) > 0 {
		name, rest, _ := bytes.Cut(data, []byte{0})
		counts, rest, _ := bytes.Cut(rest, []byte("\n"))
		entries, subdirectories, _ := strings.Cut(string(counts), " ")
		unread, err := strconv.Atoi(subdirectories)
		if err != nil {
			return false
		}
		data = rest
		if !strings.HasPrefix(entries, "-") {
			data = rest[min(hashSize, len(rest)):]
		}
		for len(stack) > 0 && stack[len(stack)-1].unread <= 0 {
			stack = stack[:len(stack)-1]
		}
		prefix := ""
		if len(stack) > 0 {
			above := &stack[len(stack)-1]
			above.unread--
			prefix = above.prefix + string(name) + "/"
			if len(prefix) > maxIndexPath || hidden(prefix) {
				return false
			}
		}
		stack = append(stack, openDir{prefix, unread})
	}
	return true
}

// resolveUndoIsVisible reports whether resolve-undo records can be read, and name no hidden
// file. Each is a path and three modes, all ending in NUL, then an object name for each
// mode but 0.
func resolveUndoIsVisible(data []byte, hashSize int, hidden func(string) bool) bool {
	for len(data) > 0 {
		fields := bytes.SplitN(data, []byte{0}, 5)
		if len(fields) < 5 || hidden(string(fields[0])) {
			return false
		}
		data = fields[4]
		for _, mode := range fields[1:4] {
			if string(mode) != "0" {
				data = data[min(hashSize, len(data)):]
			}
		}
	}
	return true
}
