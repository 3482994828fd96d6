//go:build linux

package history

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

type inode struct{ dev, ino uint64 }

// staging is a commit whose slots are being filled.
type staging struct {
	*transaction
	// staged holds the last entry that was filled from each source.
	staged map[inode]*entry
	// kept holds the sources that the caller keeps for a refused path. They must not become the folder's.
	kept map[inode]bool
	// leaving counts, by inode, the names that the commit takes out of the folder.
	leaving map[uint64]uint64
	// accessIn holds what each directory gives to a new file.
	accessIn map[string]access
}

// stage puts each new file in its slot, and saves its content. All that needs
// much space happens here, before the folder is touched.
func (t *transaction) stage() error {
	s := &staging{t, map[inode]*entry{}, map[inode]bool{}, map[uint64]uint64{}, map[string]access{}}
	for _, e := range t.entries {
		if e.displaces() {
			s.leaving[e.Before.Ino]++
		}
		if source := e.change.Source; e.Status == Refused && source.Root != nil {
			if stat, err := source.Root.Lstat(source.Path); err == nil {
				s.kept[inode{stat.Dev, stat.Ino}] = true
			}
		}
	}
	limits, _ := t.Limits() // the defaults will do for this
	saver := saver{to: t.own(afterFile), room: limits.Bytes / 8}
	defer saver.close() //nolint:errcheck // checked below, unless staging has failed anyway
	for _, e := range t.entries {
		if !e.installs() {
			continue
		}
		if err := t.step("stage"); err != nil {
			return err
		}
		err := s.fill(e)
		if err == nil {
			err = t.noteGrowth(e)
		}
		if err != nil {
			return fmt.Errorf("staging %q: %w", e.path(), err)
		}
		// The slot of a renamed file's old name has its content.
		if isRenamed := s.leaving[e.After.Ino] > 0; isRenamed || e.Appended {
			continue
		}
		if err := saver.save(e, t.slot(e)); err != nil {
			return err
		}
	}
	return saver.close()
}

func (s *staging) fill(e *entry) error {
	slot, source := s.slot(e), e.change.Source
	if source.Root == nil {
		if err := slot.write(e.After.Mode&0o777, e.change.Content); err != nil {
			return err
		}
		return s.finishSlot(e, s.inherited(e))
	}
	stat, err := source.Root.Lstat(source.Path)
	if err != nil {
		return err
	}
	if Identify(&stat).kind() != e.After.kind() {
		return fmt.Errorf("its source is of another type: %w", fs.ErrInvalid)
	}
	key := inode{stat.Dev, stat.Ino}
	twin := s.staged[key]
	s.staged[key] = e
	if twin != nil && twin.After.Mode == e.After.Mode && twin.change.Prefix == e.change.Prefix {
		err := s.slot(twin).linkTo(slot)
		if err == nil {
			e.After, err = slot.identify()
		}
		if twin.Was.exists() && e.After.Ino == twin.After.Ino {
			e.Was, e.After = twin.Was, twin.After
		}
		return err
	}

	// A file that the folder has, or had, comes with its own group and attributes.
	isFolders := source.Root == s.folder || source.Root == s.commits || stat.Nlink > 1
	mustCopy := twin != nil || e.change.Copy || s.kept[key]
	differs := stat.Mode != e.After.Mode || !e.change.ModTime.IsZero()
	if isFolders && differs && !mustCopy && s.mayMove(e, &stat) {
		return s.fillAltered(e, Identify(&stat))
	}
	if mustCopy || isFolders && differs {
		err = source.copyPrefixTo(slot, e.change.Prefix)
	} else {
		err = source.linkTo(slot)
	}
	if err != nil {
		return err
	}
	if isFolders {
		return s.finishSlot(e, noAccess)
	}
	return s.finishSlot(e, s.inherited(e))
}

// mayMove reports whether a source is a renamed file that can be altered in place.
func (s *staging) mayMove(e *entry, stat *unix.Stat_t) bool {
	names := s.leaving[stat.Ino]
	isRenamed := names > 0 && stat.Dev == s.device && stat.Ino != e.Before.Ino && e.After.isRegular()
	return isRenamed && s.mayAlter(s.record, stat, e.change.Source, names)
}

// fillAltered links a renamed file, which gets its mode and time only once it is installed.
func (s *staging) fillAltered(e *entry, was Identity) error {
	if err := e.change.Source.linkTo(s.slot(e)); err != nil {
		return err
	}
	after, err := s.slot(e).identify()
	if err != nil || after.Ino != was.Ino {
		return errors.Join(err, s.finishSlot(e, noAccess)) // it had to be copied after all
	}
	after.Mode = e.After.Mode
	if !e.change.ModTime.IsZero() {
		after.Mtime = e.change.ModTime.UnixNano()
	}
	e.Was, e.After = was, after
	return nil
}

// finishSlot gives a filled slot its attributes.
func (s *staging) finishSlot(e *entry, a access) (err error) {
	slot, mode := s.slot(e), e.After.Mode
	if err := slot.setTimes(e.change.AccessTime, e.change.ModTime); err != nil {
		return err
	}
	if err := slot.grant(a, mode); err != nil {
		return err
	}
	e.After, err = slot.identify()
	if err != nil || e.After.Mode == mode {
		return err
	}
	if err := slot.Root.Chmod(slot.Path, mode); err != nil {
		return err
	}
	e.After, err = slot.identify()
	return err
}

// saver copies committed content into one file. The owner may edit an installed
// file in place, and undo needs what it held to merge around that edit.
type saver struct {
	to   File
	room int64
	size int64
	file *os.File
	out  *bufio.Writer
}

func (s *saver) save(e *entry, from File) (err error) {
	if e.Ignored || isObject(e.path()) || e.After.Size > min(MergeLimit(e.path()), s.room-s.size) {
		return nil
	}
	data, ok := from.contentUpTo(e.After.Size)
	if !ok || int64(len(data)) != e.After.Size {
		return nil
	}
	if s.file == nil {
		s.file, err = s.to.Root.OpenFile(s.to.Path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		s.out = bufio.NewWriter(s.file)
	}
	e.Saved = new(s.size)
	s.size += e.After.Size
	_, err = s.out.Write(data)
	return err
}

func (s *saver) close() error {
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	return errors.Join(s.out.Flush(), file.Close())
}

// saved returns the content that a commit installed, if it was saved.
func (s *Store) saved(seq uint64, e *entry) ([]byte, bool) {
	if e.Saved == nil || e.After.Size < 0 || e.After.Size > MergeLimit(e.path()) {
		return nil, false
	}
	file, err := s.inCommit(seq, afterFile).open()
	if err != nil {
		return nil, false
	}
	defer file.Close()
	data := make([]byte, e.After.Size)
	_, err = file.ReadAt(data, *e.Saved)
	return data, err == nil
}
