package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

// These two directories of the state are no part of the store. They hold this
// machine's working files, and their user clears them.
const (
	SandboxesDir = "sandboxes"
	SpoolDir     = "spool"
)

const (
	formatFile   = "gateway.json"
	secretFile   = "secret.json"
	lockFile     = "lock"
	recordSuffix = ".json"
)

var directories = []string{string(Sessions), SandboxesDir, string(Codebases), string(Snapshots), SpoolDir}

// Dir is [Records] and [Blobs] in a directory that one process uses at a time.
// It answers from memory, and writes each change through to a file.
type Dir struct {
	root string
	lock *flock.Flock
	// makingSecret keeps two first callers from getting different secrets.
	makingSecret sync.Mutex

	mu       sync.Mutex // guards the maps, and is never held while a file is written
	reserved map[Kind]*reservations
	sessions map[string]Session
	archives map[Kind]map[string]Archive
}

// OpenDir locks and reads a directory. It refuses a record that is damaged or
// newer than this program, and then changes nothing.
func OpenDir(root string) (*Dir, error) {
	d := &Dir{
		root:     root,
		reserved: map[Kind]*reservations{Sessions: newReservations()},
		sessions: map[string]Session{},
		archives: map[Kind]map[string]Archive{},
	}
	if err := d.checkFormat(); err != nil {
		return nil, err
	}
	var err error
	d.lock, err = lockDir(root)
	if err != nil {
		return nil, err
	}
	if err := d.load(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func lockDir(root string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(root, lockFile), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", root, err)
	}
	if !locked {
		return nil, fmt.Errorf("another gateway is using %s; stop it, or name another --state-dir", root)
	}
	return lock, nil
}

// Close lets another process open the directory.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) path(parts ...string) string { return filepath.Join(d.root, filepath.Join(parts...)) }

// checkFormat accepts a directory that is new, or a gateway's already. The gateway
// deletes what no record names, so it must not be given someone's own folders.
func (d *Dir) checkFormat() error {
	format := struct {
		Version int `json:"version"`
	}{Version}
	err := statefile.Load(d.path(formatFile), Version, &format)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Lstat(d.path(volumeFile)); err == nil {
		return fmt.Errorf("%s is the state of a replica; give its --database, or name another --state-dir", d.root)
	}
	if err := checkUnused(d.root); err != nil {
		return err
	}
	return statefile.Save(d.path(formatFile), format)
}

func checkUnused(root string) error {
	for _, name := range directories {
		if _, err := os.Lstat(filepath.Join(root, name)); err == nil {
			return fmt.Errorf("%s holds %q but is no gateway's state; name another --state-dir", root, name)
		}
	}
	return nil
}

func (d *Dir) load() error {
	for _, name := range directories {
		if err := os.MkdirAll(d.path(name), 0o700); err != nil {
			return err
		}
	}
	if err := d.loadSessions(); err != nil {
		return err
	}
	for _, kind := range ArchiveKinds {
		if err := d.loadArchives(kind); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dir) loadSessions() error {
	entries, err := os.ReadDir(d.path(string(Sessions)))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		var session Session
		path := d.recordPath(Sessions, id)
		if err := statefile.Load(path, sessionVersion, &session); err != nil {
			return err
		}
		hasSandbox := strings.HasPrefix(filepath.Base(session.Sandbox), SandboxPrefix)
		if session.ID != id || (session.Pairing == "" && !hasSandbox) {
			return fmt.Errorf("%s is damaged: it names no sandbox or pairing of its own", path)
		}
		d.sessions[id] = session
		d.reserved[Sessions].add(session.Identity)
	}
	return nil
}

// loadArchives also deletes the archives that a crash left without a record. That
// is safe only because no other process can be in the middle of an upload.
func (d *Dir) loadArchives(kind Kind) error {
	d.reserved[kind], d.archives[kind] = newReservations(), map[string]Archive{}
	entries, err := os.ReadDir(d.path(string(kind)))
	if err != nil {
		return err
	}
	inUse := map[string]bool{}
	for _, entry := range entries {
		path := d.path(string(kind), entry.Name())
		if !strings.HasSuffix(path, recordSuffix) {
			continue
		}
		var archive Archive
		if err := statefile.Load(path, Version, &archive); err != nil {
			return err
		}
		d.archives[kind][archive.ID] = archive
		d.reserved[kind].add(archive.Identity)
		inUse[path] = true
		inUse[d.path(ArchiveBlob(kind, archive.ID))] = true
	}
	for _, entry := range entries {
		if path := d.path(string(kind), entry.Name()); !inUse[path] {
			_ = os.Remove(path) // it only takes room, and the next start tries again
		}
	}
	return nil
}

func removeFile(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
