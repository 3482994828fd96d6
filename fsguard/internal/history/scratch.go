//go:build linux

package history

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// When the store is on another filesystem, slots live in ScratchName, and
// displaced files are copied out. No order holds between two filesystems in a
// power cut, so here, and only here, a commit syncs.

const (
	// writerPatience is how long a commit waits for writers of displaced files.
	writerPatience = time.Second
	// fsyncMost is how many files are synced one by one; one syncfs serves more.
	fsyncMost = 16
)

// archive copies displaced files into the commit's directory, durably.
func (t *transaction) archive() error {
	var regular []string
	copied := map[uint64]*entry{}
	deadline := time.Now().Add(writerPatience)
	for _, e := range t.entries {
		if !e.displaces() {
			continue
		}
		if err := t.step("archive"); err != nil {
			return err
		}
		for e.Status == Overwrote && t.slot(e).hasWriter() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		from, transfer := t.slot(e), File.copyTo
		now, err := from.identify()
		if err != nil {
			return err
		}
		if !sameData(now, e.Before) && !t.altered(now, e.Before) {
			e.Status, e.Before, e.Appended, t.amended = Overwrote, now, false, true
		}
		if e.Appended {
			continue
		}
		if twin := copied[now.Ino]; twin != nil {
			from, transfer = t.own(twin.slot), File.linkTo
		}
		if err := errors.Join(t.own(e.slot).remove(), transfer(from, t.own(e.slot))); err != nil {
			return fmt.Errorf("keeping the old %q: %w", e.path(), err)
		}
		copied[now.Ino] = e
		if now.isRegular() {
			regular = append(regular, e.slot)
		}
	}
	if len(copied) == 0 {
		return nil
	}
	return t.syncOwn(regular...)
}

// syncOwn makes files in the commit's directory durable, with their names.
func (t *transaction) syncOwn(files ...string) error {
	if len(files) > fsyncMost {
		return unix.Syncfs(t.dir.FD())
	}
	for _, file := range append(files, ".") {
		if err := t.own(file).sync(); err != nil {
			return err
		}
	}
	return File{t.commits, "."}.sync()
}

// releaseScratch deletes the displaced files, now that the store has them.
func (t *transaction) releaseScratch() error {
	synced := false
	for _, e := range t.entries {
		if !e.displaces() {
			continue
		}
		if !synced {
			// Were the commit resumed without its slots, it would take them for never filled.
			if err := t.syncOwn(recordFile); err != nil {
				return err
			}
			synced = true
		}
		now, err := t.slot(e).identify()
		if err == nil && now.exists() && !sameData(now, e.Before) && !t.altered(now, e.Before) {
			err = t.keep(t.Seq, t.slot(e), e.path(), t.moveOut) // written to since it was copied
		}
		if err != nil {
			return err
		}
	}
	return t.removeScratch()
}

// removeScratch removes ScratchName if it can. NFS and many FUSE filesystems keep a
// deleted file under a name such as .nfs0001 for as long as it is open. That must
// not stop commits, so the directory then stays, out of git's sight, until the next.
func (s *Store) removeScratch() error {
	if s.folder.RemoveAll(ScratchName) == nil {
		return nil
	}
	files, err := s.folder.ReadDir(ScratchName)
	for _, file := range files {
		if !strings.HasPrefix(file.Name, ".") {
			err = errors.Join(err, s.folder.RemoveAll(ScratchName+"/"+file.Name))
		}
	}
	_ = File{s.folder, ScratchName + "/.gitignore"}.write(0o600, []byte("*\n")) // it may be there already
	return err
}

// clearScratch keeps what a commit that this store knows nothing of has left in
// the folder, as when the state directory was deleted after a crash.
func (s *Store) clearScratch(seq uint64) error {
	return s.salvage(seq, File{s.folder, ScratchName})
}

// moveOut moves a file into the store, from whichever filesystem it is on.
func (s *Store) moveOut(from, to File) error {
	err := from.rename(to)
	if beneath.Errno(err) != unix.EXDEV {
		return err
	}
	if err := from.copyTo(to); err != nil {
		return err
	}
	if err := unix.Syncfs(to.Root.FD()); err != nil {
		return err
	}
	return from.remove()
}
