//go:build linux

package history

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// askGuard lets package guard amend the entries that only make sense together, and
// notes the lock files that it wants held. It reports whether any more were refused.
func (j *judge) askGuard() (refusedMore bool) {
	changes := make([]guard.Change, len(j.record.entries))
	for i, e := range j.record.entries {
		changes[i] = guard.Change{
			Path: e.path(), Base: e.change.Base.Mode, Before: e.Before.Mode, After: e.After.Mode, Size: e.Before.Size,
			Verdict: e.Status.verdict(), Reason: e.Reason, Exact: e.Guarded,
		}
	}
	for _, lock := range guard.Commit(j.folder, changes) {
		j.record.Locks = append(j.record.Locks, name(lock))
	}
	for i, e := range j.record.entries {
		e.Guarded = changes[i].Exact
		switch changes[i].Verdict {
		case e.Status.verdict():
		case guard.Skip:
			e.leave(Unchanged, "")
		case guard.Apply:
			e.Status = Applied
		case guard.Refuse:
			e.leave(Refused, changes[i].Reason)
			refusedMore = true
		}
	}
	return refusedMore
}

func (s Status) verdict() guard.Verdict {
	switch s {
	case Applied, Merged:
		return guard.Apply
	case Overwrote:
		return guard.Overwrite
	case Refused:
		return guard.Refuse
	}
	return guard.Skip
}

func inRepository(path string) bool { return guard.Classify(path).InRepository() }
func isObject(path string) bool     { return guard.Classify(path).Role == guard.Object }

func (e *entry) isRefusedGitState() bool { return e.Status == Refused && guard.StateOf(e.path()) != "" }

// lockText marks a lock file as this commit's, so that recovery removes no other.
func (t *transaction) lockText() string { return "held by towline for commit " + commitID(t.Seq) }

func (t *transaction) holds(lock File) bool {
	text, _ := lock.content()
	return string(text) == t.lockText()
}

// takeLocks takes the lock files that the guard asked for. Each is a symbolic link,
// which appears with its text in one step, and which O_EXCL respects like any file.
func (t *transaction) takeLocks() error {
	for _, p := range t.Locks {
		if err := t.step("git lock"); err != nil {
			return err
		}
		lock := File{t.folder, string(p)}
		err := t.folder.Symlink(t.lockText(), lock.Path)
		if cannotLink(err) {
			err = lock.write(0o600, []byte(t.lockText()))
		}
		alreadyOurs := beneath.Errno(err) == unix.EEXIST && t.holds(lock)
		if err != nil && !beneath.Absent(err) && !alreadyOurs {
			return err
		}
	}
	return nil
}

func (t *transaction) releaseLocks() error {
	for _, p := range t.Locks {
		if lock := (File{t.folder, string(p)}); t.holds(lock) {
			if err := lock.remove(); err != nil {
				return err
			}
		}
	}
	return nil
}
