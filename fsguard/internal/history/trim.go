//go:build linux

package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/docker/go-units"
)

// trimming brings a history that is over its size down to three quarters of it, file by
// file, so that the next survey is far off.
type trimming struct {
	*Store
	found *survey
	limit int64
	// total is the disk in use, of which onlyCopies cannot be dropped.
	total, onlyCopies int64
}

func (s *Store) trim(limits Limits) error {
	found, err := s.survey()
	if err != nil {
		return err
	}
	// Among files of one size the oldest goes first.
	slices.SortStableFunc(found.files, func(a, b *keptFile) int { return cmp.Compare(b.bytes, a.bytes) })
	t := &trimming{Store: s, found: found, limit: limits.Bytes}
	for _, commit := range found.commits {
		t.total += commit.bytes
	}
	for _, file := range found.files {
		t.total += file.bytes
		if file.worth == onlyCopy {
			t.onlyCopies += file.bytes
		}
	}
	if t.total > t.limit {
		err = t.run()
	}
	return errors.Join(err, s.locked(func() error {
		t.concludeLocked(limits)
		return nil
	}))
}

// concludeLocked records what is left, and warns if the only copies alone are over the limit.
func (t *trimming) concludeLocked(limits Limits) {
	t.head.Bytes, t.head.Trimmed = t.total, t.total
	for seq := t.found.next; seq < t.head.Next; seq++ {
		t.head.Bytes += t.bytesAddedBy(seq)
	}
	for _, file := range t.found.files {
		if !file.dropped && file.worth != onlyCopy && file.isLatest() {
			t.head.Trimmed -= file.bytes // the next commit may free it
		}
	}
	if now, _ := t.Limits(); now != limits {
		t.head.Trimmed = 0 // as SetLimits left it, so that the new ones apply from the next commit
	}
	if t.onlyCopies > t.limit {
		t.warnOnce("size", fmt.Sprintf("The history holds %s of your files that the agent replaced or deleted, "+
			"over its limit of %s. They are the only copies, so each stays for %s. `towline undo --list` shows the "+
			"commits, and --history-size and --history-age set the limits.",
			units.BytesSize(float64(t.onlyCopies)), units.BytesSize(float64(t.limit)), units.HumanDuration(limits.Age)))
	} else {
		t.warned = ""
	}
}

func (t *trimming) run() error {
	if err := t.dropFiles(output, t.isOver); err != nil {
		return err
	}
	if err := t.leaveToGit(); err != nil {
		return err
	}
	if err := t.dropOldCommits(); err != nil {
		return err
	}
	return t.dropFiles(draft, t.isCrowded)
}

func (t *trimming) isOver() bool { return t.total > t.limit/4*3 }

// room is what all but the only copies may use. They always leave a quarter of the
// limit, or one large deletion would end every other undo.
func (t *trimming) room() int64 { return max(t.limit/4*3-t.onlyCopies, t.limit/4) }

func (t *trimming) isCrowded() bool { return t.total-t.onlyCopies > t.room() }

// dropFiles drops files of one worth, the largest first, for as long as needed says.
func (t *trimming) dropFiles(worth worth, needed func() bool) error {
	for _, file := range t.found.files {
		if !needed() {
			break
		}
		if file.worth == worth && file.bytes > 0 && !file.dropped && !file.isLatest() {
			if err := t.dropFile(file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *keptFile) isLatest() bool {
	return f.commit.isLatest || slices.ContainsFunc(f.slots, func(slot keptSlot) bool { return slot.commit.isLatest })
}

func (t *trimming) dropFile(file *keptFile) error {
	if err := t.step("drop file"); err != nil {
		return err
	}
	if err := t.locked(func() error { return t.removeLocked(file) }); err != nil {
		return err
	}
	t.forget(file)
	return nil
}

// removeLocked counts what it really frees, since another store may have dropped the file already.
func (t *trimming) removeLocked(file *keptFile) error {
	if file.slots == nil {
		after := t.inCommit(file.commit.Seq, afterFile)
		t.head.Bytes = max(0, t.head.Bytes-after.disk())
		return after.remove()
	}
	for _, slot := range file.slots {
		freed, err := t.dropSlot(&record{header: slot.commit.header}, slot.entry)
		if err != nil {
			return err
		}
		t.head.Bytes = max(0, t.head.Bytes-freed)
	}
	return nil
}

func (t *trimming) forget(file *keptFile) {
	if file.dropped {
		return
	}
	file.dropped = true
	t.total -= file.bytes
	if file.worth == onlyCopy {
		t.onlyCopies -= file.bytes
	}
}

// dropOldCommits drops the oldest commits while the records themselves take over half
// of the room. One that holds an only copy stays, and so does an undo of one that stays.
func (t *trimming) dropOldCommits() error {
	if !t.isCrowded() {
		return nil
	}
	var records int64
	for _, commit := range t.found.commits {
		records += commit.bytes
	}
	var old []header
	stays := map[uint64]bool{}
	for _, commit := range t.found.commits {
		if records <= t.room()/2 {
			break
		}
		stays[commit.Seq] = commit.isLatest || slices.ContainsFunc(t.found.leftToGit, commit.has) ||
			slices.ContainsFunc(commit.files, func(file *keptFile) bool { return file.worth == onlyCopy })
		for undone := range commit.Undoes {
			stays[commit.Seq] = stays[commit.Seq] || stays[undone]
		}
		if stays[commit.Seq] {
			continue
		}
		old = append(old, commit.header)
		records -= commit.bytes
		t.total -= commit.bytes
		for _, file := range commit.files {
			t.forget(file)
		}
	}
	return t.dropCommits(old)
}

func (c *keptCommit) has(slot keptSlot) bool { return slot.commit == c }

// warnOnce tells the owner, unless the last warning was on the same subject.
func (s *Store) warnOnce(subject, sentence string) {
	if s.options.Warn != nil && subject != s.warned {
		s.warned = subject
		s.options.Warn(sentence)
	}
}
