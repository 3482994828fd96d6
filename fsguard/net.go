//go:build linux

package fsguard

import (
	"bytes"

	"github.com/towline-dev/towline/fsguard/internal/merge"
)

// maxNetBytes bounds the content that one call of [Ledger.Net] returns.
const maxNetBytes = 64 << 20

// Net is what several changes to one path come to.
type Net struct {
	// Before and After are a file's data or a link's target. For a conflict copy, After is the owner's version.
	Before, After []byte
	// Omitted means that either is over 1 MiB or is no longer kept, and Stale that a change
	// is no longer the one that was listed. Both leave the content empty.
	Omitted, Stale bool
	// Mixed means that the difference includes what someone else did between two of the changes.
	Mixed bool
	// FromFolder means that Before is the owner's present version, for want of the one that it began with.
	FromFolder bool
}

// Net reads changes, given from the oldest on, and sums them up by path. What others did
// to a file in between is put on both sides where it merges, so that it is no part of the
// difference. Paths are left out once the content passes 64 MiB.
func (l Ledger) Net(changes []Change) (map[string]Net, error) {
	sums := netSums{byPath: map[string]*netSum{}}
	for len(changes) > 0 {
		end := runLength(changes)
		if err := sums.read(l, changes[:end]); err != nil {
			return nil, err
		}
		changes = changes[end:]
	}
	nets := map[string]Net{}
	for path, sum := range sums.byPath {
		net := Net{Omitted: sum.before.omitted || sum.after.omitted, Stale: sum.stale, Mixed: sum.mixed}
		net.FromFolder = sum.before.standsIn
		if !net.Omitted && !net.Stale {
			net.Before, net.After = sum.before.content, sum.after.content
		}
		nets[path] = net
	}
	return nets, nil
}

type netSum struct {
	before, after side
	stale, mixed  bool
}

type netSums struct {
	byPath map[string]*netSum
	size   int
}

// read adds changes of one commit or one group.
func (s *netSums) read(l Ledger, changes []Change) error {
	stale, err := readAroundStale(changes, func(part []Change) error { return l.sides(part, s.add) })
	for _, path := range stale {
		s.byPath[path] = &netSum{stale: true}
	}
	return err
}

func (s *netSums) add(path string, old, now side) error {
	sum := s.byPath[path]
	switch {
	case sum == nil && s.size > maxNetBytes:
		return nil
	case sum == nil:
		s.byPath[path] = &netSum{before: old, after: now}
		s.size += len(old.content) + len(now.content)
		return nil
	case sum.after.omitted || old.omitted || bytes.Equal(sum.after.content, old.content):
	case sum.before.mode == 0:
		sum.mixed = true
	default:
		rebased, merged := merge.Text(sum.after.content, sum.before.content, old.content)
		if merged {
			sum.before.content = rebased
		}
		sum.mixed = sum.mixed || !merged
	}
	s.size += len(now.content) - len(sum.after.content)
	sum.after = now
	return nil
}

// Folder returns what the owner's folder has at a path now, as the After of a Net, and its st_mode or 0.
func (l Ledger) Folder(path string) (version Net, mode uint32) {
	s := l.read(l.w.folder, path)
	if !l.shows(path, s.mode) {
		return Net{Omitted: true}, 0
	}
	return Net{After: l.filter(path, s).content, Omitted: s.omitted}, s.mode
}
