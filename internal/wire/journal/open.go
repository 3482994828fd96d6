package journal

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const (
	formatVersion = 1
	stateName     = "journal.json"
	segmentSuffix = ".log"
)

// state tells the next Open whether the segments can have lost anything.
type state struct {
	Version int    `json:"version"`
	Epoch   uint64 `json:"epoch,string"`
	// Boot names the kernel whose memory holds the unsynced records.
	Boot string `json:"boot"`
	// Synced means that the journal was closed, with everything on disk.
	Synced bool `json:"synced"`
}

// bootID is empty on a system that has none, where any crash starts a new epoch.
var bootID = func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Open opens or creates the journal in dir, which only its owner may read:
// results hold file names and output.
func Open(dir string) (*Journal, error) {
	j := &Journal{dir: dir, entries: map[Digest]entry{}, lastLoss: time.Now()}
	if err := j.open(); err != nil {
		j.closeFiles()
		return nil, fmt.Errorf("open the request journal: %w", err)
	}
	return j, nil
}

func (j *Journal) open() error {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	var saved state
	err := statefile.Load(filepath.Join(j.dir, stateName), formatVersion, &saved)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	whole, err := j.loadSegments()
	if err != nil {
		return err
	}
	j.epoch = saved.Epoch
	sameBoot := saved.Boot != "" && saved.Boot == bootID()
	if !whole || j.epoch == 0 || (!saved.Synced && !sameBoot) {
		var random [8]byte
		rand.Read(random[:])
		j.epoch = binary.BigEndian.Uint64(random[:]) | 1
	}
	// The new epoch must be on disk before the damage that caused it is cut away.
	if err := j.saveState(false); err != nil {
		return err
	}
	next := uint64(1)
	for _, s := range j.segments {
		if err := s.file.Truncate(s.size); err != nil {
			return err
		}
		_ = os.Chtimes(s.file.Name(), s.written, s.written) // the time decides retention
		next = s.number + 1
	}
	if len(j.segments) == 0 || time.Since(j.segments[len(j.segments)-1].written) >= segmentAge {
		if _, err := j.addSegmentLocked(next); err != nil {
			return err
		}
	}
	j.trimLocked()
	return nil
}

func (j *Journal) saveState(synced bool) error {
	return statefile.Save(filepath.Join(j.dir, stateName), state{formatVersion, j.epoch, bootID(), synced})
}

func (j *Journal) segmentPath(number uint64) string {
	return filepath.Join(j.dir, fmt.Sprintf("%016x%s", number, segmentSuffix))
}

// loadSegments indexes every segment, and reports whether nothing is missing.
func (j *Journal) loadSegments() (whole bool, err error) {
	files, err := os.ReadDir(j.dir) // sorted by name, and so by number
	if err != nil {
		return false, err
	}
	whole = true
	for _, found := range files {
		number, err := strconv.ParseUint(strings.TrimSuffix(found.Name(), segmentSuffix), 16, 63)
		if err != nil || found.Name() != filepath.Base(j.segmentPath(number)) {
			continue
		}
		file, err := os.OpenFile(j.segmentPath(number), os.O_RDWR, 0)
		if err != nil {
			return false, err
		}
		if len(j.segments) > 0 && j.segments[len(j.segments)-1].number+1 != number {
			whole = false
		}
		s := &segment{number: number, file: file}
		j.segments = append(j.segments, s)
		intact, err := j.index(s)
		if err != nil {
			return false, err
		}
		whole = whole && intact
	}
	return whole && len(j.segments) > 0, nil
}

// index reads a segment's headers up to the first that is damaged or cut short.
// One that is cut short loses nothing: the process died while writing it, so a
// Begin had not yet returned, and an End leaves its Begin behind.
func (j *Journal) index(s *segment) (intact bool, err error) {
	info, err := s.file.Stat()
	if err != nil {
		return false, err
	}
	s.started, s.written = info.ModTime(), info.ModTime()
	reader, raw := bufio.NewReaderSize(s.file, 32<<10), make([]byte, headerSize)
	for info.Size()-s.size >= int64(headerSize) {
		if _, err := io.ReadFull(reader, raw); err != nil {
			return false, err
		}
		h, ok := parseHeader(raw)
		end := s.size + int64(headerSize) + int64(h.bodySize)
		if !ok || end > info.Size() {
			return ok, nil
		}
		j.entries[h.key] = entry{h.fingerprint, s, s.size}
		s.size, s.records = end, s.records+1
		if int64(h.bodySize) <= int64(reader.Buffered()) {
			_, _ = reader.Discard(int(h.bodySize))
		} else {
			reader.Reset(io.NewSectionReader(s.file, end, info.Size()-end))
		}
	}
	return true, nil
}
