//go:build linux

package history

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/git"
)

// A version that the folder's repository holds need not be kept twice. Its slot gives
// way to a symbolic link whose text is the blob's ID, and an undo fills the slot again.

const (
	// maxBlobSize is the largest file that is looked for in git.
	maxBlobSize = 100 << 20
	refillFile  = "refill"
)

func (s *Store) blobLink(seq uint64, e *entry) File {
	index, _, _ := strings.Cut(e.slot, "-")
	return s.inCommit(seq, "blob-"+index)
}

// blobOf returns git's name for what an entry displaced, or "" if it was never worked out.
func (s *Store) blobOf(seq uint64, e *entry) string {
	link := s.blobLink(seq, e)
	id, _ := link.Root.Readlink(link.Path)
	return id
}

// openBlobs returns nil if there is no repository to ask.
func (s *Store) openBlobs() *git.Blobs {
	if s.options.Folder == "" {
		return nil
	}
	blobs, _ := git.OpenBlobs(s.options.Folder)
	return blobs
}

// leaveToGit drops the files that git has, the largest first.
func (t *trimming) leaveToGit() error {
	if !t.isOver() {
		return nil
	}
	blobs := t.openBlobs()
	if blobs != nil {
		defer blobs.Close()
	}
	t.guardObjects(blobs)
	for _, file := range t.found.files {
		if blobs == nil || !t.isOver() {
			break
		}
		if file.dropped || file.bytes == 0 || len(file.slots) != 1 || file.worth == output {
			continue
		}
		if t.isInGit(blobs, file.slots[0]) {
			if err := t.dropFile(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// guardObjects is for when git has lost a version of the owner's that was left to it.
// Any of git's files that the agent removed may then hold the only copy.
func (t *trimming) guardObjects(blobs *git.Blobs) {
	isObjectDraft := func(file *keptFile) bool {
		return file.worth == draft && file.slots != nil && isObject(file.slots[0].path())
	}
	isLost := func(slot keptSlot) bool {
		return blobs == nil || blobs.Copy(io.Discard, t.blobOf(slot.commit.Seq, slot.entry), slot.Before.Size) != nil
	}
	if !slices.ContainsFunc(t.found.files, isObjectDraft) || !slices.ContainsFunc(t.found.leftToGit, isLost) {
		return
	}
	for _, file := range t.found.files {
		if isObjectDraft(file) {
			file.worth = onlyCopy
			t.onlyCopies += file.bytes
		}
	}
}

// isInGit reports whether git has a slot's content, and leaves a link that names the blob.
func (t *trimming) isInGit(blobs *git.Blobs, slot keptSlot) bool {
	seq, size := slot.commit.Seq, slot.Before.Size
	kept := t.inCommit(seq, slot.slot)
	now, err := kept.identify()
	if err != nil || !now.isRegular() || !alike(now, slot.Before) || size > maxBlobSize || inRepository(slot.path()) {
		return false
	}
	id := t.blobOf(seq, slot.entry)
	if id == "" {
		file, err := kept.open()
		if err != nil {
			return false
		}
		defer file.Close()
		id, err = blobs.ID(file, size)
		link := t.blobLink(seq, slot.entry)
		if err != nil || link.Root.Symlink(id, link.Path) != nil {
			return false
		}
	}
	return blobs.Copy(io.Discard, id, size) == nil
}

// refill brings back a slot that was left to git, and reports whether it could.
func (u *undoing) refill(seq uint64, e *entry) (bool, error) {
	id := u.blobOf(seq, e)
	if id == "" {
		return false, nil
	}
	if u.blobs == nil {
		u.blobs = u.openBlobs()
	}
	if u.blobs == nil {
		return false, nil
	}
	draft := u.inCommit(seq, refillFile)
	file, err := draft.Root.OpenFile(draft.Path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0o600)
	if err != nil {
		return false, err
	}
	err = errors.Join(u.blobs.Copy(file, id, e.Before.Size), file.Close())
	if err != nil {
		if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Path == draft.Path {
			return false, errors.Join(err, draft.remove())
		}
		return false, draft.remove()
	}
	if err := draft.setTimes(time.Time{}, time.Unix(0, e.Before.Mtime)); err != nil {
		return false, err
	}
	if err := u.step("refill"); err != nil {
		return false, err
	}
	u.head.Bytes += draft.disk()
	return true, draft.rename(u.inCommit(seq, e.slot))
}
