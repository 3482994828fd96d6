//go:build linux

package review

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/towline-dev/towline/fsguard"
)

// Read fills in the Diff of files from a review, in place. Some stay Unread if they hold over 64 MiB in all.
func (s Source) Read(files []File) error {
	nets, err := s.nets(files)
	for i := range files {
		if net, found := nets[files[i].Path]; found && files[i].Unread {
			files[i].compare(net)
		}
	}
	return err
}

// nets reads files in the order of their commits, so that each record of the history is opened once.
func (s Source) nets(files []File) (map[string]fsguard.Net, error) {
	var changes []fsguard.Change
	for _, file := range files {
		for _, step := range file.steps {
			changes = append(changes, step.Change)
		}
	}
	slices.SortStableFunc(changes, func(a, b fsguard.Change) int { return cmp.Compare(age(a), age(b)) })
	return s.Ledger.Net(changes)
}

// age orders commits by their numbers, and what waits after them.
func age(change fsguard.Change) uint64 {
	number, err := strconv.ParseUint(change.Group, 10, 64)
	if err != nil {
		return math.MaxUint64
	}
	return number
}

func (f *File) compare(net fsguard.Net) {
	f.Unread, f.Diff = false, compare(f.OldMode, f.Mode, net)
	if !net.Omitted && !net.Stale {
		sum := sha256.Sum256(fmt.Appendf(nil, "%o %s", f.Mode, net.After))
		f.Version = fmt.Sprintf("%.12x", sum[:])
	}
}

// readWithRenames reads the first of the files, and joins those that were renamed. It drops
// those that ended as they began, unless a change to them still waits.
func (s Source) readWithRenames(files []File) (read []File, err error) {
	nets, err := s.nets(files[:min(len(files), maxRead)])
	if err != nil {
		return nil, err
	}
	sourceOf := findRenames(files, nets)
	moved := map[int]bool{}
	for _, from := range sourceOf {
		moved[from] = true
	}
	for i, file := range files {
		net, found := nets[file.Path]
		if from, renamed := sourceOf[i]; renamed {
			old := files[from]
			file.Kind, file.From, file.OldMode = Renamed, old.Path, old.OldMode
			file.Waiting = append(file.Waiting, old.Waiting...)
			net.Before = nets[old.Path].Before
		}
		if found {
			file.compare(net)
		}
		same := found && !net.Omitted && !net.Stale && file.From == "" && file.OldMode == file.Mode &&
			bytes.Equal(net.Before, net.After)
		if same {
			file.Notes = []string{"the content is as it was"}
		}
		if !moved[i] && (!same || len(file.Waiting) > 0) {
			read = append(read, file)
		}
	}
	return read, nil
}
