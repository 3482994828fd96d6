//go:build linux

package history

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// writebackWindow is longer than the kernel leaves data unwritten.
const writebackWindow = 5 * time.Minute

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// recoverLocked brings the head up to date, finishing a commit that was cut
// short. Normally it costs one lstat.
func (s *Store) recoverLocked() error {
	if s.head.Next == 0 {
		if err := s.rebuildHead(); err != nil {
			return err
		}
	}
	for {
		seq := s.head.Next
		dir, err := File{s.commits, commitID(seq)}.identify()
		if err != nil {
			return err
		} else if !dir.exists() {
			break
		}
		if err := s.resume(seq); err != nil {
			return fmt.Errorf("recovering commit %d: %w", seq, err)
		}
	}
	if s.head.Boot != bootID() {
		if err := s.checkAfterReboot(); err != nil {
			return fmt.Errorf("checking the last commits before the reboot: %w", err)
		}
		s.head.Boot = bootID()
	}
	return nil
}

// rebuildHead counts every commit but the last, which recovery then looks at.
func (s *Store) rebuildHead() error {
	dirs, err := s.commits.ReadDir(".")
	if err != nil {
		return err
	}
	rebuilt := head{First: 1, Next: 1}
	var seqs []uint64
	for _, dir := range dirs {
		if seq, err := strconv.ParseUint(dir.Name, 10, 64); err == nil {
			seqs = append(seqs, seq)
			if len(seqs) == 1 || seq < rebuilt.First {
				rebuilt.First = seq
			}
			rebuilt.Next = max(rebuilt.Next, seq)
		}
	}
	for _, seq := range seqs {
		if seq != rebuilt.Next {
			rebuilt.Bytes += s.bytesAddedBy(seq)
		}
	}
	s.head = rebuilt
	return nil
}

// bytesAddedBy returns what a commit added to the history, or zero if that cannot be read.
func (s *Store) bytesAddedBy(seq uint64) int64 {
	rec, err := readRecord(s.inCommit(seq, recordFile), false)
	if err != nil {
		return 0
	}
	return rec.Bytes
}

// resume either advances the head past a commit or removes the commit.
func (s *Store) resume(seq uint64) error {
	for _, state := range []string{recordFile, rollbackFile, journalFile} {
		rec, err := readRecord(s.inCommit(seq, state), true)
		if beneath.Absent(err) {
			continue
		} else if errors.Is(err, errDamaged) {
			if err := errors.Join(s.clearScratch(seq), s.salvage(seq, File{s.commits, commitID(seq)})); err != nil {
				return err
			}
			s.head.Next++
			return nil
		} else if err != nil {
			return err
		}
		if next, _ := (File{s.commits, commitID(seq + 1)}).identify(); state == recordFile && next.exists() {
			rec.Apart = false // any scratch directory is a later commit's
		}
		t, err := s.attach(rec)
		if err != nil {
			return err
		}
		defer t.detach()
		t.resumed = true
		switch state {
		case recordFile:
			return t.conclude()
		case rollbackFile:
			return t.rollBack()
		}
		// If it rolls back there is no receipt, so its session commits it again.
		_, stuck := t.finish()
		return stuck
	}
	return s.discard(seq)
}

// salvage turns the slots in a directory that has lost its record into conflict
// copies, since any may be the owner's only version, and removes the directory.
func (s *Store) salvage(seq uint64, dir File) error {
	files, err := dir.Root.ReadDir(dir.Path)
	if beneath.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, file := range files {
		if path, ok := slotPath(strings.TrimSuffix(file.Name, asideSuffix)); ok {
			if err := s.keep(seq, File{dir.Root, dir.Path + "/" + file.Name}, path, s.moveOut); err != nil {
				return err
			}
		}
	}
	if dir.Root == s.folder {
		return s.removeScratch()
	}
	return dir.remove()
}

// checkAfterReboot looks for what a power cut does to commits that are not
// synced: the renames are on disk, but the new files or the record are short.
// What those commits displaced is then kept for good.
func (s *Store) checkAfterReboot() error {
	torn, laterRecordLost := map[name]bool{}, false
	var last time.Time
	for seq := s.head.Next - 1; seq >= s.head.First; seq-- {
		rec, err := readRecord(s.inCommit(seq, recordFile), true)
		if gone(err) {
			laterRecordLost = true // it may have replaced any file of the commits before it
			if err := s.salvage(seq, File{s.commits, commitID(seq)}); err != nil {
				return err
			}
			continue
		} else if err != nil {
			return err
		}
		if last.IsZero() {
			last = rec.Time
		} else if last.Sub(rec.Time) > writebackWindow {
			break
		}
		for _, e := range rec.entries {
			now, _ := File{s.folder, e.path()}.identify()
			short := e.installs() && now.isRegular() && now.Size < e.After.Size
			unedited := now.Ino == e.After.Ino && now.Mtime <= e.After.Mtime
			if short && (unedited || laterRecordLost && now.Size == 0) {
				torn[e.Path] = true
			}
			if old := s.inCommit(seq, e.slot); torn[e.Path] && e.displaces() {
				if err := s.keep(seq, old, e.path(), File.linkTo); err != nil && !beneath.Absent(err) {
					return err
				}
			}
		}
	}
	return nil
}
