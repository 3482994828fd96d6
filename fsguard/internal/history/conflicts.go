//go:build linux

package history

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// A conflict copy is the file conflicts/ID, beside a symbolic link ID.path whose
// text is its path. A link is metadata, so it needs no sync to survive a power cut.
const pathSuffix = ".path"

func (s *Store) conflict(name string) File { return File{s.top, conflictsDir + "/" + name} }

// keep makes a conflict copy of from, by transfer. The copy's name follows from
// the file's identity, so a repeated step makes no second one.
func (s *Store) keep(seq uint64, from File, path string, transfer func(from, to File) error) error {
	if err := s.step("keep"); err != nil {
		return err
	}
	stat, err := from.Root.Lstat(from.Path)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(fmt.Append(nil, path, Identify(&stat)))
	id := fmt.Sprintf("%d-%x", seq, sum[:5])
	err = s.top.Symlink(path[max(0, len(path)-unix.PathMax+1):], s.conflict(id+pathSuffix).Path)
	if err != nil && beneath.Errno(err) != unix.EEXIST {
		return err
	}
	to := s.conflict(id)
	if err := to.remove(); err != nil { // a copy that was cut short
		return err
	}
	return transfer(from, to)
}

// Conflicts lists the kept versions, the latest first.
func (s *Store) Conflicts() (conflicts []Conflict, err error) {
	err = s.locked(func() error {
		files, err := s.top.ReadDir(conflictsDir)
		if err != nil {
			return err
		}
		for _, file := range files {
			id, isLabel := strings.CutSuffix(file.Name, pathSuffix)
			if !isLabel {
				continue
			}
			conflict := Conflict{ID: id}
			conflict.Commit, _, _ = strings.Cut(id, "-")
			conflict.Identity, err = s.conflict(id).identify()
			if err != nil {
				return err
			} else if !conflict.exists() {
				continue
			}
			label, err := s.top.Lstat(s.conflict(file.Name).Path)
			if err != nil {
				return err
			}
			conflict.Time = time.Unix(label.Mtim.Unix())
			conflict.Path, err = s.top.Readlink(s.conflict(file.Name).Path)
			if err != nil {
				return err
			}
			conflicts = append(conflicts, conflict)
		}
		return nil
	})
	slices.SortFunc(conflicts, LatestFirst)
	return conflicts, err
}

// LatestFirst orders conflict copies by when they were displaced.
func LatestFirst(a, b Conflict) int {
	laterCommit := cmp.Or(len(b.Commit)-len(a.Commit), strings.Compare(b.Commit, a.Commit)) // they are numbers
	return cmp.Or(b.Time.Compare(a.Time), laterCommit, strings.Compare(a.Path, b.Path))
}

func (s *Store) findConflict(id string) (File, Identity, error) {
	file := s.conflict(id)
	if id != "" && !strings.ContainsAny(id, "/.\x00") {
		if kept, err := file.identify(); err != nil || kept.exists() {
			return file, kept, err
		}
	}
	return file, Identity{}, fmt.Errorf("conflict copy %q: %w", id, ErrNotFound)
}

// OpenConflict reads a kept version: a file's content, or a link's target.
func (s *Store) OpenConflict(id string) (io.ReadCloser, error) {
	file, kept, err := s.findConflict(id)
	if err != nil {
		return nil, err
	}
	if !kept.isRegular() {
		target, _ := file.content()
		return io.NopCloser(bytes.NewReader(target)), nil
	}
	reader, err := file.open()
	if err != nil {
		return nil, err
	}
	return reader, nil
}

// DropConflict deletes a kept version for good.
func (s *Store) DropConflict(id string) error {
	return s.locked(func() error {
		file, _, err := s.findConflict(id)
		if err != nil {
			return err
		}
		if err := file.remove(); err != nil {
			return err
		}
		return s.conflict(id + pathSuffix).remove()
	})
}
