package session

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNeverShared means that neither a folder nor any above it has a session.
var ErrNeverShared = errors.New("has not been shared")

// FindFolder finds the shared folder as git finds a repository: at dir or above. The session that it
// returns has the given name, and may not exist. With ErrNeverShared it is that of dir itself.
func FindFolder(dir, name string) (Session, error) {
	start, err := Locate("", dir, name)
	if errors.Is(err, fs.ErrNotExist) && len(start.Names()) > 0 {
		err = nil // the folder has moved or gone, and its daemon may still run
	}
	if err != nil {
		return start, err
	}
	for s := start; ; s.Folder = filepath.Dir(s.Folder) {
		if len(s.Names()) > 0 {
			return s, nil
		}
		if s.Folder == filepath.Dir(s.Folder) {
			return start, fmt.Errorf("%s %w; run `towline up` there, or name a shared folder with -C",
				start.Folder, ErrNeverShared)
		}
	}
}

// Find is FindFolder for a session that exists. An empty name stands for the default session, or the only one.
func Find(dir, name string) (Session, error) {
	s, err := FindFolder(dir, name)
	if err != nil {
		return s, err
	}
	names := s.Names()
	switch {
	case slices.Contains(names, s.Name):
		return s, nil
	case len(names) == 1 && name == "":
		s.Name = names[0]
		return s, nil
	}
	return s, fmt.Errorf("%s has no session %q; pick one with --name: %s", s.Folder, s.Name, strings.Join(names, ", "))
}
