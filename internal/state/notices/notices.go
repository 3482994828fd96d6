//go:build linux

// Package notices keeps what a session's agent has yet to be told of the owner's acts,
// until a result can carry it. It is a file, so that it outlasts a restart and can be
// written with no daemon running.
package notices

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

const (
	version = 1
	// A notice takes room in a model's context, so each part of it is bounded.
	keptNotices  = 8
	namedItems   = 8
	itemWidth    = 120
	sentenceSize = 600
)

// stored is the file.
type stored struct {
	Version int      `json:"version"`
	Notices []notice `json:"notices"`
	// Dropped means that older notices have made room for these.
	Dropped bool `json:"dropped,omitzero"`
}

type notice struct {
	Sentence string   `json:"sentence"`
	Items    []string `json:"items,omitzero"`
	// More counts the items that are not named.
	More int `json:"more,omitzero"`
}

// Box holds one session's notices. It is safe for concurrent use, by the holder of the session's lock.
type Box struct {
	path string

	mu     sync.Mutex
	loaded bool
	stored stored
}

// Of returns a session's box, and reads nothing yet.
func Of(s session.Session) *Box { return &Box{path: s.Path("notices.json")} }

// Post adds a sentence, without its full stop, and the items that it speaks of. If the latest
// notice has the same sentence, the items join that one's. After an error this box still has it.
func (b *Box) Post(sentence string, items ...string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	loadErr := b.loadLocked()
	b.stored.add(safetext.Short(sentence, sentenceSize), items)
	b.stored.Version = version
	if err := errors.Join(loadErr, statefile.Save(b.path, b.stored)); err != nil {
		return fmt.Errorf("the agent may not learn all that you did: %w", err)
	}
	return nil
}

func (s *stored) add(sentence string, items []string) {
	if len(s.Notices) == 0 || s.Notices[len(s.Notices)-1].Sentence != sentence {
		s.Notices = append(s.Notices, notice{Sentence: sentence})
	}
	if len(s.Notices) > keptNotices {
		s.Notices = s.Notices[1:]
		s.Dropped = true
	}
	latest := &s.Notices[len(s.Notices)-1]
	for _, item := range items {
		item = safetext.Short(item, itemWidth)
		// An item that comes again moves to the end, since it may reverse one between.
		latest.Items = slices.DeleteFunc(latest.Items, func(other string) bool { return other == item })
		if len(latest.Items) < namedItems {
			latest.Items = append(latest.Items, item)
		} else {
			latest.More++
		}
	}
}

// Take empties the box, and returns what it held as text. The text is good despite an error.
func (b *Box) Take() (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.loadLocked()
	if err == nil && len(b.stored.Notices) == 0 {
		return "", nil
	}
	text := b.stored.text()
	b.stored = stored{}
	if err := errors.Join(err, os.Remove(b.path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return text, fmt.Errorf("the agent may not learn all that you did: %w", err)
	}
	return text, nil
}

func (s *stored) text() string {
	var sentences []string
	if s.Dropped {
		sentences = append(sentences, "The owner did more than is listed here, so check what you rely on.")
	}
	for _, n := range s.Notices {
		sentence := n.Sentence
		if len(n.Items) > 0 {
			sentence += ": " + strings.Join(n.Items, ", ")
		}
		if n.More > 0 {
			sentence += fmt.Sprintf(" and %d more", n.More)
		}
		sentences = append(sentences, strings.TrimSuffix(sentence, ".")+".")
	}
	return strings.Join(sentences, " ")
}

func (b *Box) loadLocked() error {
	if b.loaded {
		return nil
	}
	b.loaded = true
	err := statefile.Load(b.path, version, &b.stored)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
