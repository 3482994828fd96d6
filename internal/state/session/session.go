//go:build linux

// Package session lays out the state directory, where each shared folder has a
// history and any number of named sessions. docs/cli.md shows the layout.
package session

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// DefaultName is the session of a folder that no name asks for.
const DefaultName = "default"

// layoutVersion covers the directories and the files of this package. The
// workspace, history and journal keep their own versions.
const layoutVersion = 1

// ErrRunning means that another process has the session open.
var ErrRunning = errors.New("the session is in use")

// Session is where one session's state lives. Nothing is made before Lock.
type Session struct {
	// Root is the state directory. Folder is absolute, with its links resolved.
	Root, Folder, Name string
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Locate returns the session of a folder. Empty arguments mean the default
// state directory, the current folder and DefaultName.
func Locate(root, folder, name string) (Session, error) {
	if name == "" {
		name = DefaultName
	}
	if !validName.MatchString(name) {
		return Session{}, fmt.Errorf("%q cannot name a session: use up to 64 letters, digits, dots, hyphens and underscores, starting with a letter or digit", name)
	}
	info, err := os.Stat(filepath.Clean(folder))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Session{}, fmt.Errorf("the folder %s does not exist", folder)
	case err != nil:
		return Session{}, err
	case !info.IsDir():
		return Session{}, fmt.Errorf("%s is a file; name the folder that holds it", folder)
	}
	if root == "" {
		if root, err = statefile.Dir(); err != nil {
			return Session{}, err
		}
	}
	s := Session{Name: name}
	if s.Folder, err = beneath.Resolve(folder); err != nil {
		return Session{}, err
	}
	s.Root, err = beneath.Resolve(root)
	return s, err
}

func (s Session) folderDir() string {
	sum := sha256.Sum256([]byte(s.Folder))
	return filepath.Join(s.Root, "folders", hex.EncodeToString(sum[:10]))
}

// HistoryDir holds the commits of all the folder's sessions.
func (s Session) HistoryDir() string { return filepath.Join(s.folderDir(), "history") }

// Path returns the path of one of the session's files or directories.
func (s Session) Path(name string) string {
	return filepath.Join(s.folderDir(), "sessions", s.Name, name)
}

// Names lists the sessions that the folder has had.
func (s Session) Names() []string {
	var names []string
	entries, _ := os.ReadDir(filepath.Join(s.folderDir(), "sessions"))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Lock makes the session's directory and takes it for this process, until the
// file is closed or the process dies.
func (s Session) Lock() (*os.File, error) {
	if subpath.Within(s.Root, s.Folder) {
		return nil, fmt.Errorf("%s holds Towline's own state (%s), which the agent must not reach; share a folder inside it, or set XDG_STATE_HOME to a place outside", s.Folder, s.Root)
	}
	if subpath.Within(s.Folder, s.Root) {
		return nil, fmt.Errorf("%s is part of Towline's own state and cannot be shared", s.Folder)
	}
	if err := s.checkLayout(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.Path("."), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(s.Path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return lock, nil
	}
	lock.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("%w: another Towline already shares %s as %q; stop it, or start a second session with --name", ErrRunning, s.Folder, s.Name)
	}
	return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
}

func (s Session) checkLayout() error {
	path := filepath.Join(s.Root, "format.json")
	format := struct {
		Version int `json:"version"`
	}{layoutVersion}
	err := statefile.Load(path, layoutVersion, &format)
	if errors.Is(err, fs.ErrNotExist) {
		return statefile.Save(path, format)
	}
	return err
}

// Routes returns where path leads and each link on the way there: whoever can
// replace any of them decides what path means.
func Routes(path string) ([]string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	var routes []string
	const maxLinks = 40
	for at, rest := "/", strings.Split(path, "/"); len(routes) < maxLinks; {
		if len(rest) == 0 {
			return append(routes, at), nil
		}
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		routes, rest = append(routes, next), append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return nil, &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
}
