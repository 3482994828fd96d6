//go:build linux

package history

import (
	"bytes"
	"io"
	"path"
)

// A log lands again and again, each time with all that it held before. So a version that
// is the start of its replacement is not kept: undo cuts the replacement short instead.

// growsUnstored reports whether an entry is worth checking for that. Source files are
// not, since a merge around a later edit needs both of their versions.
func (t *transaction) growsUnstored(e *entry) bool {
	grows := e.Status == Applied && e.Before.isRegular() && e.After.isRegular() && e.After.Size > e.Before.Size
	isOutput := e.Ignored || isLog(t.Label, e.path()) || e.After.Size > MaxMergeSize
	return grows && isOutput && e.Before.Size >= blockSize && !inRepository(e.path())
}

func isLog(label Label, name string) bool { return label.Background || path.Ext(name) == ".log" }

// noteGrowth marks a staged entry that only appends to the folder's file.
func (t *transaction) noteGrowth(e *entry) error {
	if !t.growsUnstored(e) || !sameStart(t.place(e), t.slot(e), e.Before.Size) {
		return nil
	}
	e.Appended = true
	// The new file will hold the only copy of the old, which a power cut must not take.
	return t.slot(e).sync()
}

// sameStart reports whether two files can be read, and have the same first size bytes.
func sameStart(a, b File, size int64) bool {
	first, err := a.open()
	if err != nil {
		return false
	}
	defer first.Close()
	second, err := b.open()
	if err != nil {
		return false
	}
	defer second.Close()
	const chunk = 256 << 10
	x, y := make([]byte, min(size, chunk)), make([]byte, min(size, chunk))
	for ; size > 0; size -= chunk {
		n := min(size, chunk)
		_, firstErr := io.ReadFull(first, x[:n])
		_, secondErr := io.ReadFull(second, y[:n])
		if firstErr != nil || secondErr != nil || !bytes.Equal(x[:n], y[:n]) {
			return false
		}
	}
	return true
}

// dropEarlierStates removes the slots that a landed commit's new files start with.
func (t *transaction) dropEarlierStates() error {
	for _, e := range t.entries {
		if !e.Appended {
			continue
		}
		if err := t.step("drop earlier state"); err != nil {
			return err
		}
		if _, err := t.dropSlot(t.record, e); err != nil {
			return err
		}
	}
	return nil
}

// mergeLog joins two versions that both only add lines to base.
func mergeLog(base, ours, theirs []byte) (merged []byte, clean bool) {
	endsLine := func(text []byte) bool { return len(text) == 0 || text[len(text)-1] == '\n' }
	appended := bytes.HasPrefix(ours, base) && bytes.HasPrefix(theirs, base)
	if !appended || !endsLine(base) || !endsLine(ours) {
		return nil, false
	}
	return append(ours[:len(ours):len(ours)], theirs[len(base):]...), true
}
