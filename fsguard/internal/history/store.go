//go:build linux

package history

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// The directories of a history.
const commitsDir, conflictsDir, receiptsDir = "commits", "conflicts", "receipts"

// Store is the history of one folder. It is safe for concurrent use, and any
// number of stores, in any processes, may share one directory.
type Store struct {
	dir string
	// top is dir, open. Only commitsDir, which is in use all the time, has a descriptor of its own.
	top, commits *beneath.Root
	folder       *beneath.Root
	options      Options
	device       uint64 // of the folder
	// apart means that a rename cannot reach the store from the folder.
	apart bool

	// mu orders the users of this Store, and is taken before lock, which orders stores.
	mu   sync.Mutex
	lock *flock.Flock
	// headFile is the lock's file, open for its content.
	headFile *os.File
	head     head // valid while locked
	// warned is the subject of the last warning. It needs mu.
	warned string

	// For tests: onStep fails or kills at a labelled step, and plainRename acts
	// as a filesystem without renameat2's flags.
	onStep      func(label string) error
	plainRename bool
}

// head is the content of the lock file. It spares every operation a scan of the
// history, and is never synced: a stale one catches up, a torn one is rebuilt.
type head struct {
	// Commits are numbered from First up to, not including, Next.
	First uint64 `json:"first"`
	Next  uint64 `json:"next"`
	// Bytes is about the disk in use, and Trimmed what the last trim left for good.
	Bytes   int64 `json:"bytes"`
	Trimmed int64 `json:"trimmed"`
	// Oldest is no later than the time of commit First, in Unix seconds.
	Oldest int64  `json:"oldest"`
	Boot   string `json:"boot"`
}

// headSize is fixed so that rewriting the head needs no free space.
const headSize = 256

// Open opens the history in dir, making it if need be, and finishes a commit
// that was cut short. The folder must stay open until Close.
func Open(folder *beneath.Root, dir string, options Options) (*Store, error) {
	options.MaxBytes = cmp.Or(options.MaxBytes, 1<<30)
	options.MaxAge = cmp.Or(options.MaxAge, 14*24*time.Hour)
	s := &Store{dir: dir, folder: folder, options: options}
	if err := s.open(dir); err != nil {
		s.Close()
		return nil, fmt.Errorf("opening the history in %s: %w", dir, err)
	}
	return s, nil
}

func (s *Store) open(dir string) error {
	version, err := s.storedVersion()
	if err != nil {
		return err
	}
	for _, name := range []string{commitsDir, conflictsDir, receiptsDir} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return err
		}
	}
	s.top, err = beneath.Open(dir)
	if err != nil {
		return err
	}
	s.commits, err = beneath.Open(filepath.Join(dir, commitsDir))
	if err != nil {
		return err
	}
	// NFS gives an exclusive lock only on a file that is open for writing.
	s.lock = flock.New(filepath.Join(dir, "lock"), flock.SetFlag(os.O_RDWR))
	s.headFile, err = os.OpenFile(s.lock.Path(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	top, err := s.folder.Lstat(".")
	if err != nil {
		return err
	}
	own, err := s.commits.Lstat(".")
	if err != nil {
		return err
	}
	// Two mounts of one device are apart too. The kernel compares mounts before
	// it looks for the file, so renaming one that does not exist tells.
	probe := s.commits.Rename("no such commit", s.folder, ScratchName, 0)
	s.device = top.Dev
	s.apart = top.Dev != own.Dev || beneath.Errno(probe) == unix.EXDEV
	if version < formatVersion {
		return s.locked(s.migrateLocked)
	}
	return s.locked(func() error { return nil })
}

// Close releases the store. No other call may be running.
func (s *Store) Close() error {
	for _, root := range []*beneath.Root{s.top, s.commits} {
		if root != nil {
			root.Close()
		}
	}
	return s.headFile.Close()
}

// locked calls do holding the folder's lock, with no commit half done.
func (s *Store) locked(do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.lock.Lock(); err != nil {
		return fmt.Errorf("locking the folder's history: %w", err)
	}
	defer s.lock.Unlock() //nolint:errcheck // fails only once the descriptor, and so the lock, is gone

	loaded := s.readHead()
	s.head = loaded
	defer func() {
		if s.head != loaded {
			s.writeHead()
		}
	}()
	if err := s.recoverLocked(); err != nil {
		return err
	}
	return do()
}

// currentHead returns a copy of the head, for work that goes on without the lock. The
// commits in its range are finished, so they may only lose files or be dropped.
func (s *Store) currentHead() (h head, err error) {
	err = s.locked(func() error {
		h = s.head
		return nil
	})
	return h, err
}

// readHead returns the zero head if the file is new or torn.
func (s *Store) readHead() head {
	buf := make([]byte, headSize)
	n, _ := s.headFile.ReadAt(buf, 0)
	var h head
	if err := json.Unmarshal(buf[:n], &h); err != nil {
		return head{}
	}
	return h
}

// writeHead ignores errors, since the next holder of the lock catches up.
func (s *Store) writeHead() {
	data, _ := json.Marshal(s.head)
	padding := bytes.Repeat([]byte{' '}, headSize-len(data))
	_, _ = s.headFile.WriteAt(append(data, padding...), 0)
}

func (s *Store) step(label string) error {
	if s.onStep == nil {
		return nil
	}
	return s.onStep(label)
}

// Receipt returns the result of the session's last commit, if it landed and was
// not acknowledged, and nil otherwise. After a crash it tells the caller what
// to clear. It outlasts the commit's place in the history.
func (s *Store) Receipt(session string) (result *Result, err error) {
	err = s.locked(func() error {
		rec, err := readRecord(s.receipt(session), true)
		if err == nil {
			result = rec.result()
		} else if gone(err) {
			// If a power cut tore it, committing again finds what already landed.
			return nil
		}
		return err
	})
	return result, err
}

// Acknowledge says that the session has dealt with its last commit's result.
func (s *Store) Acknowledge(session string) error {
	return s.receipt(session).remove()
}

func (s *Store) receipt(session string) File {
	sum := sha256.Sum256([]byte(session))
	return File{s.top, fmt.Sprintf("%s/%x", receiptsDir, sum[:16])}
}
