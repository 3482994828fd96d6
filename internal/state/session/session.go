// Package session lays out the state directory, where each shared folder has a
// history and any number of named sessions. docs/cli.md shows the layout.
package session

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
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

var validName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Locate returns the session of a folder. Empty arguments mean the default
// state directory, the current folder and DefaultName. If the folder does not
// exist, the error is fs.ErrNotExist, and comes with the session that it would have.
func Locate(root, folder, name string) (Session, error) {
	if name == "" {
		name = DefaultName
	}
	if !validName().MatchString(name) {
		return Session{}, fmt.Errorf("%q cannot name a session: use up to 64 letters, digits, "+
			"dots, hyphens and underscores, starting with a letter or digit", name)
	}
	info, err := os.Stat(filepath.Clean(folder))
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return Session{}, err
	}
	if !missing && !info.IsDir() {
		return Session{}, fmt.Errorf("%s is a file; name the folder that holds it", folder)
	}
	if root == "" {
		root, err = statefile.Dir()
		if err != nil {
			return Session{}, err
		}
	}
	s := Session{Name: name}
	s.Folder, err = beneath.Resolve(folder)
	if err != nil {
		return Session{}, err
	}
	s.Root, err = beneath.Resolve(root)
	if err == nil && missing {
		err = missingFolder(folder)
	}
	return s, err
}

type missingFolder string

func (f missingFolder) Error() string { return "the folder " + string(f) + " does not exist" }
func (missingFolder) Unwrap() error   { return fs.ErrNotExist }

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
// lock is closed or the process dies.
func (s Session) Lock() (io.Closer, error) {
	if err := s.checkPlace(); err != nil {
		return nil, err
	}
	if err := s.checkLayout(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.Path("."), 0o700); err != nil {
		return nil, err
	}
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(s.Path("lock"), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	if !locked {
		return nil, fmt.Errorf("%w: another Towline already shares %s as %q; "+
			"end it with `towline stop`, or start a second session with --name", ErrRunning, s.Folder, s.Name)
	}
	return lock, nil
}

func (s Session) checkPlace() error {
	if subpath.Within(s.Root, s.Folder) {
		return fmt.Errorf("%s holds Towline's own state (%s), which the agent must not reach; "+
			"share a folder inside it, or set XDG_STATE_HOME to a place outside", s.Folder, s.Root)
	}
	if subpath.Within(s.Folder, s.Root) {
		return fmt.Errorf("%s is part of Towline's own state and cannot be shared", s.Folder)
	}
	return nil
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
	at, rest := "/", strings.Split(path, "/")
	for len(routes) < maxLinks {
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
		routes = append(routes, next)
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return nil, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
}
