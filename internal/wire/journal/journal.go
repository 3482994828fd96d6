// Package journal remembers which requests have run, and their results, so that
// none runs twice.
//
// Records are appended to numbered segment files with no sync. They outlive a
// killed process, because the kernel holds them, but perhaps not a power cut.
// The journal therefore starts a new epoch whenever records may have been lost,
// and it drops whole segments to stay small. [Journal.Vouches] says whether the
// absence of a request still proves that it never ran.
package journal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"time"
)

// Retention: a request is remembered for maxAge, or until maxSegments have filled.
const (
	maxSegments    = 8
	segmentBytes   = 16 << 20
	segmentRecords = 8192
	segmentAge     = 24 * time.Hour
	maxAge         = 7 * 24 * time.Hour
)

// Digest is a shortened hash: of a request's name as a key, or of its body as a
// fingerprint.
type Digest [16]byte

// Mark is a place in a journal's history. A request that was first sent at a
// mark can only have been recorded at or after it.
type Mark struct {
	// Epoch is never zero.
	Epoch uint64
	// Position is a segment's number.
	Position uint64
}

// Journal is safe for concurrent use. Its user must keep other processes out of
// its directory.
type Journal struct {
	dir   string
	epoch uint64

	mu       sync.Mutex
	segments []*segment // oldest first; empty once closed
	entries  map[Digest]entry
	// lastLoss is when records were last dropped, or might have been.
	lastLoss time.Time
}

type segment struct {
	number           uint64
	file             *os.File
	size             int64
	records          int
	started, written time.Time
}

// entry locates the latest record of a request.
type entry struct {
	fingerprint Digest
	segment     *segment
	offset      int64
}

// Mark returns the current place.
func (j *Journal) Mark() Mark {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.segments) == 0 {
		return Mark{Epoch: j.epoch}
	}
	return Mark{j.epoch, j.segments[len(j.segments)-1].number}
}

// Vouches reports whether every record written since mark is still there.
func (j *Journal) Vouches(mark Mark) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.segments) > 0 && mark.Epoch == j.epoch &&
		mark.Position >= j.segments[0].number && mark.Position <= j.segments[len(j.segments)-1].number
}

// VouchesForLast reports whether every record of the last period is still there.
func (j *Journal) VouchesForLast(period time.Duration) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return time.Since(j.lastLoss) > period
}

// Fingerprint returns the fingerprint of the request recorded under key.
func (j *Journal) Fingerprint(key Digest) (fingerprint Digest, found bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e, found := j.entries[key]
	return e.fingerprint, found
}

// Result returns the result recorded under key, or nil if the request began but
// its result was not recorded or cannot be read.
func (j *Journal) Result(key Digest) []byte {
	j.mu.Lock()
	defer j.mu.Unlock()
	e, found := j.entries[key]
	if !found {
		return nil
	}
	raw := make([]byte, headerSize)
	if _, err := e.segment.file.ReadAt(raw, e.offset); err != nil {
		return nil
	}
	h, ok := parseHeader(raw)
	if !ok || h.kind != kindEnd || int64(h.bodySize) > e.segment.size-e.offset {
		return nil
	}
	body := make([]byte, h.bodySize)
	if _, err := e.segment.file.ReadAt(body, e.offset+int64(headerSize)); err != nil {
		return nil
	}
	if crc32.Checksum(body, castagnoli) != h.bodyCRC {
		return nil
	}
	return body
}

// Begin records that a request is about to run. It must not run if Begin fails.
func (j *Journal) Begin(key, fingerprint Digest) error {
	return j.append(kindBegin, key, fingerprint, nil)
}

// End records a request's result.
func (j *Journal) End(key, fingerprint Digest, result []byte) error {
	return j.append(kindEnd, key, fingerprint, result)
}

func (j *Journal) append(kind byte, key, fingerprint Digest, body []byte) error {
	record := encodeRecord(kind, key, fingerprint, body)
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.segments) == 0 {
		return os.ErrClosed
	}
	now := time.Now().Round(0) // the wall clock, which runs during sleep
	s := j.segments[len(j.segments)-1]
	if s.size >= segmentBytes || s.records >= segmentRecords || now.Sub(s.started) >= segmentAge {
		var err error
		s, err = j.addSegmentLocked(s.number + 1)
		if err != nil {
			return err
		}
		j.trimLocked()
	}
	if _, err := s.file.WriteAt(record, s.size); err != nil {
		return errors.Join(err, s.file.Truncate(s.size))
	}
	j.entries[key] = entry{fingerprint, s, s.size}
	s.size = s.size + int64(len(record))
	s.records = s.records + 1
	s.written = now
	return nil
}

func (j *Journal) addSegmentLocked(number uint64) (*segment, error) {
	file, err := os.OpenFile(j.segmentPath(number), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	now := time.Now().Round(0)
	s := &segment{number: number, file: file, started: now, written: now}
	j.segments = append(j.segments, s)
	return s, nil
}

// trimLocked drops the segments that are past retention.
func (j *Journal) trimLocked() {
	for len(j.segments) > 1 && (len(j.segments) > maxSegments || time.Since(j.segments[0].written) > maxAge) {
		oldest := j.segments[0]
		j.segments, j.lastLoss = j.segments[1:], time.Now()
		oldest.file.Close()
		os.Remove(oldest.file.Name())
		for key, e := range j.entries {
			if e.segment == oldest {
				delete(j.entries, key)
			}
		}
	}
}

// Close syncs the journal, so that its epoch survives a reboot.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.segments) == 0 {
		return nil
	}
	var err error
	for _, s := range j.segments {
		err = errors.Join(err, s.file.Sync())
	}
	j.closeFiles()
	if err == nil {
		err = j.saveState(true)
	}
	if err != nil {
		return fmt.Errorf("close the request journal: %w", err)
	}
	return nil
}

func (j *Journal) closeFiles() {
	for _, s := range j.segments {
		s.file.Close()
	}
	j.segments, j.entries = nil, nil
}
