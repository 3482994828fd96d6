//go:build linux

package history

import "slices"

// Holdings says what would be freed, and what lost, with a history's files.
type Holdings struct {
	// Spare is the disk, in bytes, of the dependencies and build output that DropSpare drops.
	Spare int64
	// OnlyCopies are the paths, in order, of the owner's versions that exist nowhere else.
	OnlyCopies []string
}

func (f *keptFile) isSpare() bool { return f.worth == output && !f.isLatest() }

// Holdings surveys the history.
func (s *Store) Holdings() (Holdings, error) {
	found, err := s.survey()
	if err != nil {
		return Holdings{}, err
	}
	var h Holdings
	for _, file := range found.files {
		if file.isSpare() {
			h.Spare += file.bytes
		}
		if file.worth == onlyCopy && uint64(len(file.slots)) >= file.links {
			h.OnlyCopies = append(h.OnlyCopies, file.slots[0].path())
		}
	}
	slices.Sort(h.OnlyCopies)
	h.OnlyCopies = slices.Compact(h.OnlyCopies)
	return h, nil
}

// DropSpare drops what a history over its size would drop first, and nothing more.
func (s *Store) DropSpare() error {
	found, err := s.survey()
	if err != nil {
		return err
	}
	t := &trimming{Store: s, found: found}
	return t.dropFiles(output, func() bool { return true })
}
