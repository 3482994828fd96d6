package fleet

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/protocol"
)

// Codebase is a folder that sandboxes can start from. It is kept as it was
// uploaded, and unpacked for each.
type Codebase struct {
	Identity
	Files int `json:"files"`
}

// codebase belongs to Fleet.mu.
type codebase struct {
	Codebase
	ready bool
}

// NoCodebase is the error for an id that does not exist or is another user's.
func NoCodebase(id string) error {
	return protocol.Errorf(protocol.NotFound, "there is no codebase %.64q", id)
}

// AddCodebase stores a tar or tar.gz archive under the User, Name, Key and Request
// of want. A repeated Key gets the first codebase.
func (f *Fleet) AddCodebase(want Identity, archive io.Reader) (Codebase, error) {
	if err := f.needHost(); err != nil {
		return Codebase{}, err
	}
	want.assign("cb_")
	c := &codebase{Codebase: Codebase{Identity: want}}
	if first, err := f.admitCodebase(c); err != nil {
		return Codebase{}, err
	} else if first != nil {
		return *first, nil
	}
	added := c.Codebase
	var err error
	if added.Files, err = f.storeArchive(c.ID, archive); err == nil {
		err = statefile.Save(f.path(codebasesDir, c.ID+recordSuffix), added)
	}
	if err != nil {
		f.report(f.removeCodebase(c.ID), "removing a refused codebase")
		return Codebase{}, err
	}
	f.update(func() { c.Files, c.ready = added.Files, true })
	return added, nil
}

func (f *Fleet) admitCodebase(c *codebase) (first *Codebase, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	owned := 0
	for _, other := range f.codebases {
		repeated := c.Key != "" && other.Key == c.Key
		switch {
		case repeated && other.Request != c.Request:
			return nil, errKeyReused
		case repeated && !other.ready:
			return nil, protocol.Errorf(protocol.Busy, "the first upload with this Idempotency-Key is still going on; try again")
		case repeated:
			return new(other.Codebase), nil
		case other.User == c.User:
			owned++
		}
	}
	if owned >= f.config.MaxCodebases {
		return nil, protocol.Errorf(protocol.Busy, "the user has %d codebases, which is the most; delete one", owned)
	}
	f.codebases[c.ID] = c
	return nil, nil
}

// storeArchive unpacks the archive once as it arrives, so that a bad one is refused now.
func (f *Fleet) storeArchive(id string, archive io.Reader) (files int, err error) {
	file, err := os.OpenFile(f.path(codebasesDir, id+archiveSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	trial := f.path(spoolDir, id)
	files, err = f.config.Host.Create(trial, io.TeeReader(archive, file))
	if f.report(f.config.Host.Remove(trial), "removing a codebase's trial copy"); err != nil {
		return 0, err
	}
	return files, file.Sync()
}

// Codebase returns the codebase with the given id.
func (f *Fleet) Codebase(id string) (Codebase, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.codebases[id]; c != nil && c.ready {
		return c.Codebase, nil
	}
	return Codebase{}, NoCodebase(id)
}

// Codebases returns those of the users that wanted accepts, the oldest first.
func (f *Fleet) Codebases(wanted func(user string) bool) (found []Codebase) {
	f.update(func() {
		for _, c := range f.codebases {
			if c.ready && wanted(c.User) {
				found = append(found, c.Codebase)
			}
		}
	})
	slices.SortFunc(found, func(a, b Codebase) int { return oldestFirst(a.Identity, b.Identity) })
	return found
}

// RemoveCodebase deletes a codebase. The sandboxes on it keep their copies.
func (f *Fleet) RemoveCodebase(id string) error {
	if _, err := f.Codebase(id); err != nil {
		return err
	}
	return f.removeCodebase(id)
}

func (f *Fleet) removeCodebase(id string) error {
	f.update(func() { delete(f.codebases, id) })
	for _, suffix := range []string{recordSuffix, archiveSuffix} {
		if err := os.Remove(f.path(codebasesDir, id+suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
