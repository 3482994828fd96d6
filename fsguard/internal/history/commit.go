//go:build linux

package history

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// errRaced means that the folder changed under a commit in a way that calls for
// judging the plan again.
var errRaced = errors.New("the folder keeps changing during the commit")

const maxAttempts = 5

// Commit moves a plan's changes into the folder, all together. After an error
// the folder is as it was. The plan's sources are never removed, and the result
// stays available from [Store.Receipt] until it is acknowledged.
func (s *Store) Commit(plan Plan) (result *Result, err error) {
	err = s.locked(func() error {
		result, err = s.commitLocked(&plan, nil)
		return err
	})
	return result, err
}

// Preview returns the error that would stop a plan now, and changes nothing.
func (s *Store) Preview(plan Plan) error {
	return s.locked(func() error {
		_, err := s.judge(&plan)
		if errors.Is(err, errRaced) {
			return nil // the commit would judge again
		}
		return err
	})
}

func (s *Store) commitLocked(plan *Plan, undoes map[uint64][]name) (*Result, error) {
	for attempt := 1; ; attempt++ {
		rec, err := s.judge(plan)
		if errors.Is(err, errRaced) && attempt < maxAttempts {
			continue
		} else if err != nil {
			return nil, err
		}
		rec.summarize()
		if rec.Count == 0 && undoes == nil {
			return rec.result(), nil
		}
		rec.Seq, rec.Time, rec.Undoes, rec.Apart = s.head.Next, time.Now().UTC(), undoes, s.apart
		rec.nameSlots()
		err = s.run(rec)
		if err == nil {
			s.checkLimitsLocked(rec)
			return rec.result(), nil
		}
		if !errors.Is(err, errRaced) || attempt == maxAttempts {
			return nil, fmt.Errorf("committing: %w", err)
		}
	}
}

// transaction is a commit under way.
type transaction struct {
	*Store
	*record
	dir   *beneath.Root // the commit's directory
	slots *beneath.Root // dir, or ScratchName in the folder
	// resumed means that another process may have taken any of the steps already.
	resumed bool
	// amended means that the entries no longer match the journal.
	amended bool
}

func (s *Store) attach(rec *record) (*transaction, error) {
	t := &transaction{Store: s, record: rec}
	var err error
	t.dir, err = s.commits.Sub(commitID(rec.Seq))
	if err != nil {
		return nil, err
	}
	t.slots = t.dir
	if rec.Apart {
		err = s.folder.MkdirAll(ScratchName, 0o700)
		if err == nil {
			t.slots, err = s.folder.Sub(ScratchName)
		}
		if err != nil {
			t.dir.Close()
			return nil, err
		}
	}
	return t, nil
}

func (t *transaction) detach() {
	if t.slots != t.dir {
		t.slots.Close()
	}
	t.dir.Close()
}

func (t *transaction) own(file string) File { return File{t.dir, file} }
func (t *transaction) slot(e *entry) File   { return File{t.slots, e.slot} }
func (t *transaction) place(e *entry) File  { return File{t.folder, e.path()} }

func (s *Store) run(rec *record) error {
	if rec.Apart {
		if err := s.clearScratch(rec.Seq); err != nil {
			return err
		}
	}
	if err := s.commits.Mkdir(commitID(rec.Seq), 0o700); err != nil {
		return err
	}
	t, err := s.attach(rec)
	if err != nil {
		return errors.Join(err, s.discard(rec.Seq))
	}
	defer t.detach()
	err = t.stage()
	if err == nil {
		err = t.writeJournal()
	}
	if err != nil {
		return errors.Join(err, t.own(journalFile).remove(), s.discard(rec.Seq))
	}
	cause, stuck := t.finish()
	if stuck != nil {
		return fmt.Errorf("%v; %w", cause, stuck)
	}
	return cause
}

// finish takes a journaled commit to its end, or else returns the cause that
// made it roll back. If even that failed, stuck says why, and the next holder
// of the lock tries again.
func (t *transaction) finish() (cause, stuck error) {
	cause = t.install()
	switch beneath.Errno(cause) {
	case 0:
		cause = t.land()
	case unix.ENOENT, unix.ENOTDIR, unix.EEXIST, unix.ELOOP:
		cause = fmt.Errorf("%w: %w", errRaced, cause)
	}
	if cause != nil {
		return cause, t.rollBack()
	}
	// Nothing can fail the commit now: if the head stays behind, recovery concludes it.
	if t.step("conclude") == nil {
		_ = t.conclude()
	}
	return nil, nil
}

func (t *transaction) writeJournal() error {
	t.summarize()
	data, err := t.encode()
	if err != nil {
		return err
	}
	draft := t.own(journalFile + ".new")
	if t.resumed {
		if err := draft.remove(); err != nil {
			return err
		}
	}
	if err := t.step("journal"); err != nil {
		return err
	}
	if err := draft.write(0o600, data); err != nil {
		return err
	}
	if err := draft.rename(t.own(journalFile)); err != nil {
		return err
	}
	return t.step("journaled")
}

// land records a commit whose changes are all in the folder.
func (t *transaction) land() error {
	if t.Apart {
		if err := t.archive(); err != nil {
			return err
		}
	}
	for _, e := range t.entries {
		if e.Status == Overwrote && e.displaces() {
			if err := t.keep(t.Seq, t.own(e.slot), e.path(), File.linkTo); err != nil {
				return err
			}
		}
	}
	if t.amended {
		if err := t.writeJournal(); err != nil {
			return err
		}
	}
	if t.Undoes == nil {
		if err := t.step("receipt"); err != nil {
			return err
		}
		if err := t.Acknowledge(t.Session); err != nil {
			return err
		}
		if err := t.own(journalFile).linkTo(t.receipt(t.Session)); err != nil {
			return err
		}
	}
	if err := t.step("record"); err != nil {
		return err
	}
	return t.own(journalFile).rename(t.own(recordFile))
}

// conclude tidies up after a commit that has landed, and counts it.
func (t *transaction) conclude() error {
	if err := t.releaseLocks(); err != nil {
		return err
	}
	if t.Apart {
		if err := t.releaseScratch(); err != nil {
			return err
		}
	}
	_ = t.dropEarlierStates() // a slot that stays is only kept for longer
	t.head.Next = t.Seq + 1
	t.head.Bytes += t.Bytes
	return nil
}

// discard removes a commit that has displaced nothing.
func (s *Store) discard(seq uint64) error {
	if s.apart {
		if err := s.removeScratch(); err != nil {
			return err
		}
	}
	return s.commits.RemoveAll(commitID(seq))
}
