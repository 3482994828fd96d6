package tools

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/towline-dev/towline/internal/text/suggest"
	"github.com/towline-dev/towline/protocol"
)

const (
	missingMark = " does not exist"
	nearMark    = "Did you mean"
	// mostListings bounds the round trips that one call spends on suggestions.
	mostListings = 8
)

// withNearName adds to the error for a missing path the one that was probably meant. It knows only
// what listings show, so it cannot name a hidden file, nor tell one from a file that is not there.
func (r *run) withNearName(ctx context.Context, err error) error {
	if !errors.Is(err, protocol.NotFound) {
		return err
	}
	missing, isPath := strings.CutSuffix(err.Error(), missingMark)
	if !isPath {
		return err
	}
	missing = path.Clean(missing)
	near := r.nearPath(ctx, missing)
	switch {
	case near == "" || near == missing: // as with a link to nothing
		return err
	case looks(near) == looks(missing) && !strings.EqualFold(near, missing):
		return fmt.Errorf("%w. %s %+q? The names look alike but their characters differ, so give it as written here",
			err, nearMark, near)
	}
	return fmt.Errorf("%w. %s %q?", err, nearMark, near)
}

// nearPath returns the existing path that is closest to a missing one, name by name, or "".
func (r *run) nearPath(ctx context.Context, missing string) string {
	dir := path.Dir(missing)
	names, err := r.namesIn(ctx, dir)
	if errors.Is(err, protocol.NotFound) && dir != missing {
		dir = r.nearPath(ctx, dir)
		if dir == "" {
			return ""
		}
		names, _ = r.namesIn(ctx, dir)
	}
	name := nearName(path.Base(missing), names)
	if name == "" {
		return ""
	}
	return path.Join(dir, name)
}

func (r *run) namesIn(ctx context.Context, dir string) (names []string, err error) {
	r.listings++
	if r.listings > mostListings {
		return nil, nil
	}
	res, err := r.client.Do(ctx, &protocol.Request{Type: protocol.OpList, Path: dir, Limit: mostListed})
	if err != nil {
		return nil, err
	}
	for _, entry := range res.Entries {
		names = append(names, entry.Name)
	}
	return names, nil
}

func nearName(name string, names []string) string {
	if slices.Contains(names, name) {
		return name
	}
	folded := make([]string, len(names))
	for i, other := range names {
		folded[i] = looks(other)
	}
	at := slices.Index(folded, suggest.Nearest(looks(name), folded))
	if at < 0 {
		return ""
	}
	return names[at]
}

// looks folds what a reader of a name cannot see or type: the kind of a space, quote or dash,
// how an accent is composed, characters of no width, and letter case.
func looks(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.Is(unicode.Quotation_Mark, r):
			return '\''
		case unicode.Is(unicode.Dash, r):
			return '-'
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(name))
}
