//go:build linux

package review

import (
	"bytes"
	"compress/zlib"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/text/linediff"
)

const (
	maxCommits    = 200
	maxCommitSize = 64 << 10
)

// The files that git keeps for itself, in a git directory or that of a submodule or worktree. Any other
// file there, such as a hook or the config, is listed as source is.
var (
	nested    = `^(?:(?:modules/.+?|worktrees/[^/]+)/)?`
	storeFile = lazy.Regexp(nested + `(objects/[0-9a-f]{2}/[0-9a-f]+|` +
		`objects/pack/(tmp_|pack-|multi-pack-index)[^/]*|(refs|logs|reftable)/.*|HEAD|index|packed-refs)$`)
	scratchFile = lazy.Regexp(nested + `([A-Z_]+_HEAD|[A-Z]+_EDITMSG|(MERGE|BISECT|SQUASH)_[A-Z_]+|AUTO_MERGE|` +
		`description|shallow|gc\.(log|pid)|sharedindex\.[0-9a-f]+|info/(refs|exclude)|hooks/[^/]+\.sample|` +
		`objects/info/(packs|commit-graphs?(/.*)?)|(rebase-merge|rebase-apply|sequencer|rr-cache|lfs)/.*)$`)
	refFile  = lazy.Regexp(nested + `(refs/.*|HEAD|packed-refs)$`)
	objectID = lazy.Regexp(`^[0-9a-f]{40,64}$`)
)

func isGitsOwn(inner string) bool {
	return storeFile().MatchString(inner) || scratchFile().MatchString(inner)
}

// isStore reports whether a path is one that a repository's refs and commits speak for.
func isStore(name string) bool {
	_, inner, _ := inGitDir(name)
	return storeFile().MatchString(inner)
}

// repository tells what the changes to git's own files mean. They need not have landed.
func (b *builder) repository(dir string, files []File) (Repository, error) {
	r := Repository{Row: rowOf(dir, files)}
	var refFiles []File
	objects := map[string]File{}
	staged, packed := false, false
	for _, file := range files {
		_, inner, _ := inGitDir(file.Path)
		switch {
		case file.IsDir():
		case refFile().MatchString(inner) && !strings.Contains("/"+inner, "/logs/"):
			refFiles = append(refFiles, file)
		case path.Base(inner) == "index":
			staged = true
		case strings.HasSuffix(inner, ".pack"):
			packed = packed || file.Kind == fsguard.Added
		case path.Base(inner) == "tables.list":
			r.Notes = append(r.Notes, "refs moved, in a reftable; `git reflog` shows which")
		case file.Mode != 0:
			objects[path.Base(path.Dir(inner))+path.Base(inner)] = file
		}
	}
	nets, err := b.nets(refFiles)
	if err != nil {
		return r, err
	}
	before := r.readRefs(b.Ledger, nets)
	// Where someone else moved a ref in between, their commits part those of the task.
	interleaved := slices.ContainsFunc(refFiles, func(file File) bool { return nets[file.Path].Mixed })
	whole, err := r.readLooseCommits(b.Source, objects)
	if err == nil && (packed || interleaved || !whole) {
		var start string
		start, err = b.startingCommit(dir, files)
		r.askGit(b.Ledger, append(before, start), func(id string) bool { return packed || objects[id].Path != "" })
	}
	if len(r.Commits) > maxCommits {
		r.Commits = r.Commits[:maxCommits]
		r.Notes = append(r.Notes, "there are more commits than are listed")
	}
	if packed && len(r.Commits) == 0 {
		r.Notes = append(r.Notes, "objects were fetched or packed")
	}
	if staged && len(r.Refs) == 0 {
		r.Notes = append(r.Notes, "the index was written, as by `git add` or `git status`")
	}
	return r, err
}

// readRefs compares the refs on both sides. A loose ref overrides a packed one. It returns their old values.
func (r *Repository) readRefs(ledger fsguard.Ledger, nets map[string]fsguard.Net) []string {
	packed, repacked := nets[r.Path+"/packed-refs"]
	if !repacked && len(nets) > 0 {
		packed, _ = ledger.Folder(r.Path + "/packed-refs")
		packed.Before = packed.After
	}
	before, after := packedRefs(packed.Before), packedRefs(packed.After)
	for name, net := range nets {
		_, inner, _ := inGitDir(name)
		if net.Omitted || net.Stale {
			r.Notes = append(r.Notes, inner+" changed, and could not be read")
		} else if path.Base(inner) != "packed-refs" {
			setRef(before, inner, net.Before)
			setRef(after, inner, net.After)
		}
	}
	names := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(names)
	slices.Sort(r.Notes)
	for _, name := range slices.Compact(names) {
		if before[name] != after[name] {
			r.Refs = append(r.Refs, Ref{name, before[name], after[name]})
		}
	}
	return slices.Collect(maps.Values(before))
}

func setRef(refs map[string]string, name string, content []byte) {
	if value := strings.TrimSpace(strings.TrimPrefix(string(content), "ref:")); value != "" {
		refs[name] = value
	}
}

func packedRefs(content []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(content)) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); objectID().MatchString(id) {
			refs[name] = id
		}
	}
	return refs
}

func (r *Repository) tips() (values []string) {
	for _, ref := range r.Refs {
		values = append(values, ref.To)
	}
	return values
}

// readLooseCommits follows the refs' new values through the objects that the change added, which
// needs no git. It reports whether all could be read: the history keeps no copy of one that git has packed since.
func (r *Repository) readLooseCommits(s Source, objects map[string]File) (whole bool, err error) {
	seen := map[string]bool{}
	for next := r.tips(); len(next) > 0 && len(r.Commits) <= maxCommits; {
		id := next[0]
		next = next[1:]
		file, added := objects[id]
		if !added || seen[id] {
			continue
		}
		seen[id] = true
		nets, err := s.nets([]File{file})
		if err != nil || nets[file.Path].Omitted {
			return false, err
		}
		if text := looseCommit(nets[file.Path].After); text != "" {
			commit, parents := parseCommit(id, text)
			r.Commits = append(r.Commits, commit)
			next = append(parents, next...)
		}
	}
	return true, nil
}

// askGit lists the commits that the refs lead to and the known ones do not, of those that the change may have added.
func (r *Repository) askGit(ledger fsguard.Ledger, known []string, mayBeAdded func(id string) bool) {
	ids, texts := ledger.GitCommits(r.Path, r.Waiting, r.tips(), known, maxCommits+1)
	var commits []Commit
	for i, id := range ids {
		if mayBeAdded(id) {
			commit, _ := parseCommit(id, texts[i])
			commits = append(commits, commit)
		}
	}
	if len(commits) >= len(r.Commits) {
		r.Commits = commits
	}
}

// startingCommit returns the one that was checked out before the change, which tells where a new branch
// began. It is the last value in HEAD's reflog as it was then.
func (b *builder) startingCommit(dir string, files []File) (string, error) {
	name := dir + "/logs/HEAD"
	log, _ := b.Ledger.Folder(name)
	log.Before = log.After
	if i := slices.IndexFunc(files, func(file File) bool { return file.Path == name }); i >= 0 {
		first := files[i]
		first.steps = first.steps[:1]
		nets, err := b.nets([]File{first})
		if err != nil {
			return "", err
		}
		log = nets[name]
	}
	lines := linediff.Split(string(log.Before))
	if len(lines) == 0 {
		return "", nil
	}
	_, rest, _ := strings.Cut(lines[len(lines)-1], " ")
	id, _, _ := strings.Cut(rest, " ")
	return id, nil
}

// looseCommit returns the text in an object's file, or "" if it is no commit.
func looseCommit(stored []byte) string {
	inflated, err := zlib.NewReader(bytes.NewReader(stored))
	if err != nil {
		return ""
	}
	object, err := io.ReadAll(io.LimitReader(inflated, maxCommitSize))
	kind, text, _ := strings.Cut(string(object), "\x00")
	if err != nil || !strings.HasPrefix(kind, "commit ") {
		return ""
	}
	return text
}

func parseCommit(id, text string) (commit Commit, parents []string) {
	headers, message, _ := strings.Cut(text[:min(len(text), maxCommitSize)], "\n\n")
	commit = Commit{ID: id, Message: strings.TrimSpace(message)}
	for line := range strings.SplitSeq(headers, "\n") {
		name, value, _ := strings.Cut(line, " ")
		switch name {
		case "parent":
			parents = append(parents, value)
		case "author":
			commit.Author = value[:strings.LastIndexByte(value, '>')+1]
		}
	}
	return commit, parents
}
