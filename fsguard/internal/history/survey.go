//go:build linux

package history

import (
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// worth says what would be lost with a kept file.
type worth int

const (
	// output can be made again by an install or a build.
	output worth = iota
	// draft is a version that the agent made, and replaced or deleted.
	draft
	// onlyCopy came from the owner, or cannot be shown not to have.
	onlyCopy
)

var (
	// dependencyDirs hold nothing but what tools put there.
	dependencyDirs = []string{"node_modules", "__pycache__"}
	// outputDirs are taken for output only where git ignores them.
	outputDirs = []string{
		".gradle", ".mypy_cache", ".next", ".nuxt", ".parcel-cache", ".pytest_cache", ".ruff_cache", ".svelte-kit",
		".tox", ".turbo", ".venv", "_build", "build", "coverage", "dist", "obj", "target", "vendor", "venv",
	}
	outputExtensions = []string{".a", ".class", ".o", ".pyc", ".rlib", ".so", ".tsbuildinfo"}
	// dataExtensions are someone's data wherever they lie.
	dataExtensions = []string{".db", ".duckdb", ".sqlite", ".sqlite3"}
)

// isOutput reports whether a file is a dependency or a build's product. That git
// ignores it is not enough: so it does a local database, or someone's notes.
func isOutput(name string, ignored bool) bool {
	if slices.Contains(dataExtensions, path.Ext(name)) || inRepository(name) {
		return false
	}
	for dir := range strings.SplitSeq(path.Dir(name), "/") {
		if slices.Contains(dependencyDirs, dir) || ignored && slices.Contains(outputDirs, dir) {
			return true
		}
	}
	return ignored && slices.Contains(outputExtensions, path.Ext(name))
}

// keptFile is an inode that takes disk only because the history keeps it.
type keptFile struct {
	// slots are its names. With none, it is the afterFile of commit.
	slots   []keptSlot
	commit  *keptCommit
	links   uint64
	bytes   int64
	worth   worth
	dropped bool
}

type keptSlot struct {
	commit *keptCommit
	*entry
}

// keptCommit is a commit, without the entries that have no slot.
type keptCommit struct {
	header
	// bytes is the disk that it uses besides its files.
	bytes int64
	files []*keptFile
	// isLatest marks the latest commit, and the latest of a request. They stay whole.
	isLatest bool
}

// survey is what a history holds, as measured on the disk.
type survey struct {
	commits []*keptCommit // the oldest first
	files   []*keptFile
	// leftToGit holds the owner's versions that only git has.
	leftToGit []keptSlot
	// next is the first commit that came too late to be included.
	next    uint64
	byInode map[inode]*keptFile
}

// survey reads every record and looks at every kept file, so it does not hold the lock.
func (s *Store) survey() (*survey, error) {
	h, err := s.currentHead()
	if err != nil {
		return nil, err
	}
	found := &survey{next: h.Next, byInode: map[inode]*keptFile{}}
	agents := agentVersions{}
	var latestRequest *keptCommit
	for seq := h.First; seq < h.Next; seq++ {
		rec, err := readRecord(s.inCommit(seq, recordFile), true)
		if gone(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		commit := &keptCommit{header: rec.header, bytes: s.recordBytes(seq), isLatest: seq == h.Next-1}
		found.commits = append(found.commits, commit)
		if !rec.Background && rec.Undoes == nil {
			latestRequest = commit
		}
		if bytes := s.inCommit(seq, afterFile).disk(); bytes > 0 {
			found.add(&keptFile{commit: commit, bytes: bytes, worth: draft})
		}
		dir, err := s.commits.Sub(commitID(seq))
		if beneath.Absent(err) {
			continue // another store has just dropped it
		}
		if err != nil {
			return nil, err
		}
		for _, e := range rec.entries {
			if e.displaces() {
				s.surveySlot(found, dir, keptSlot{commit, e}, agents.worthOf(e))
			}
		}
		dir.Close()
		agents.learn(rec)
	}
	if latestRequest != nil {
		latestRequest.isLatest = true
	}
	for _, file := range found.byInode {
		if uint64(len(file.slots)) < file.links {
			file.bytes = 0 // it is still there, as after a rename
		}
	}
	return found, nil
}

func (v *survey) add(file *keptFile) {
	v.files = append(v.files, file)
	file.commit.files = append(file.commit.files, file)
}

func (s *Store) surveySlot(found *survey, dir *beneath.Root, slot keptSlot, worth worth) {
	stat, err := dir.Lstat(slot.slot)
	if err != nil {
		if worth == onlyCopy && s.blobOf(slot.commit.Seq, slot.entry) != "" {
			found.leftToGit = append(found.leftToGit, slot)
		}
		return
	}
	if !alike(Identify(&stat), slot.Before) {
		worth = onlyCopy // the owner has written to it
	}
	key := inode{stat.Dev, stat.Ino}
	file := found.byInode[key]
	if file == nil {
		file = &keptFile{commit: slot.commit, links: uint64(stat.Nlink), bytes: diskOf(&stat)}
		found.byInode[key] = file
		found.add(file)
	} else {
		slot.commit.files = append(slot.commit.files, file)
	}
	file.slots = append(file.slots, slot)
	file.worth = max(file.worth, worth)
}

// agentVersions holds the versions that commits made from nothing of the owner's, or
// beside a kept copy of it.
type agentVersions map[Identity]bool

// dataOf leaves out the permissions, which say nothing of the content.
func dataOf(id Identity) Identity {
	id.Mode = id.kind()
	return id
}

func (a agentVersions) worthOf(e *entry) worth {
	switch {
	case isOutput(e.path(), e.Ignored):
		return output
	case a[dataOf(e.Before)]:
		return draft
	}
	return onlyCopy
}

// learn takes the commits from the oldest on. A version that carries an earlier one's
// content, through a rename, a touch, an append or an undo, is whoever's that one was.
func (a agentVersions) learn(rec *record) {
	displaced := map[Identity]bool{}
	for _, e := range rec.entries {
		if e.displaces() {
			displaced[dataOf(e.Before)] = true
		}
	}
	for _, e := range rec.entries {
		if !e.Status.changed() || !e.After.isLeaf() || isOutput(e.path(), e.Ignored) {
			continue
		}
		isAgents := rec.Undoes == nil && !displaced[dataOf(e.After)]
		switch {
		case e.Was.exists():
			isAgents = a[dataOf(e.Was)]
		case e.Restores.exists():
			isAgents = a[dataOf(e.Restores)]
		case e.Appended:
			isAgents = a[dataOf(e.Before)]
		}
		if isAgents {
			a[dataOf(e.After)] = true
		}
	}
}
