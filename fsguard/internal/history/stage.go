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

// stage puts each new file in its slot, and saves its content. All that needs
// much space happens here, before the folder is touched.
func (t *transaction) stage() error {
	// A source that the caller keeps for a refused path must not become the folder's.
	kept := map[inode]bool{}
	for _, e := range t.entries {
		if source := e.change.Source; e.Status == Refused && source.Root != nil {
			if stat, err := source.Root.Lstat(source.Path); err == nil {
				kept[inode{stat.Dev, stat.Ino}] = true
			}
		}
	}
	staged := map[inode]*entry{}
	saver := saver{to: t.own(afterFile), room: t.options.MaxBytes / 8}
	defer saver.close() //nolint:errcheck // checked below, unless staging has failed anyway
	for _, e := range t.entries {
		if !e.installs() {
			continue
		}
		if err := t.step("stage"); err != nil {
			return err
		}
		if err := t.fill(e, staged, kept); err != nil {
			return fmt.Errorf("staging %q: %w", e.path(), err)
		}
		if err := saver.save(e, t.slot(e)); err != nil {
			return err
		}
	}
	return saver.close()
}

func (t *transaction) fill(e *entry, staged map[inode]*entry, kept map[inode]bool) (err error) {
	slot, source := t.slot(e), e.change.Source
	if source.Root == nil {
		if err := slot.write(e.After.Mode&0o777, e.change.Content); err != nil {
			return err
		}
		e.After, err = slot.identify()
		return err
	}
	stat, err := source.Root.Lstat(source.Path)
	if err != nil {
		return err
	}
	if Identify(&stat).kind() != e.After.kind() {
		return fmt.Errorf("its source is of another type: %w", fs.ErrInvalid)
	}
	key := inode{stat.Dev, stat.Ino}
	twin := staged[key]
	// A chmod must not reach an inode that the folder has under another name.
	chmodsShared := stat.Mode != e.After.Mode && (source.Root == t.folder || stat.Nlink > 1)
	switch {
	case twin != nil && twin.After.Mode == e.After.Mode:
		err = t.slot(twin).linkTo(slot)
	case twin != nil, e.change.Copy, kept[key], chmodsShared:
		err = source.copyTo(slot)
	default:
		err = source.linkTo(slot)
	}
	if err != nil {
		return err
	}
	staged[key] = e
	want := e.After.Mode
	if e.After, err = slot.identify(); err != nil || e.After.Mode == want {
		return err
	}
	if err := slot.Root.Chmod(slot.Path, want); err != nil {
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
	if e.Ignored || isObject(e.path()) || e.After.Size > min(MaxMergeSize, s.room-s.size) {
		return nil
	}
	data, ok := from.content()
	if !ok || int64(len(data)) != e.After.Size {
		return nil
	}
	if s.file == nil {
		if s.file, err = s.to.Root.OpenFile(s.to.Path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600); err != nil {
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
	if e.Saved == nil || e.After.Size < 0 || e.After.Size > MaxMergeSize {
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
