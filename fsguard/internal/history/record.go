//go:build linux

package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// The files in a commit's directory, besides its slots. One record goes by
// three names, so that each change of state is a rename.
const (
	journalFile  = "journal"  // the commit is under way
	rollbackFile = "rollback" // it is being rolled back
	recordFile   = "record"   // it has landed
	afterFile    = "after"    // the content that it installed, end to end
)

// blockSize is the least that a file takes on most disks.
const blockSize = 4 << 10

// listedPaths is how many paths a header holds.
const listedPaths = 200

// maxRecordSize bounds a record that is written or read. It allows millions of paths.
const maxRecordSize = 1 << 30

var errDamaged = errors.New("the record is damaged")

// record is stored as two lines of JSON, so that a listing reads only the first.
type record struct {
	header
	entries []*entry
	// These are the Result's, and are not stored.
	notes, switches, superseded []string
	// These are made when first needed.
	byInode, byOldInode map[uint64]*entry
	slotLinks           map[inode]uint64
}

type header struct {
	// Version is the format that wrote the record. Version 1 left it out.
	Version int `json:"version,omitzero"`
	Label
	Seq   uint64    `json:"seq"`
	Time  time.Time `json:"time"`
	Token string    `json:"token,omitzero"`
	Count int       `json:"count"`
	Paths []name    `json:"paths"`
	// Bytes is about the disk that the commit took when it landed.
	Bytes int64 `json:"bytes"`
	// Reuses means that some entry renames, alters or restores an earlier version.
	Reuses bool `json:"reuses,omitzero"`
	// Undoes holds the paths of earlier commits that this one takes back.
	Undoes map[uint64][]name `json:"undoes,omitzero"`
	// Redo means that those were undos, so that this one brings the agent's work back.
	Redo bool `json:"redo,omitzero"`
	// Apart means that the slots are in ScratchName until the commit has landed.
	Apart bool `json:"apart,omitzero"`
	// Locks are git's lock files, held while the commit is under way.
	Locks []name `json:"locks,omitzero"`
	// ReadOnly holds the directories that are made writable meanwhile.
	ReadOnly []directory `json:"read_only,omitzero"`
}

// directory is the state that a directory is to be left in.
type directory struct {
	Path  name   `json:"path"`
	Mode  uint32 `json:"mode"`
	mtime int64
}

// entry is one path of a commit. Its slot is a file name beside the record: the
// new file waits there, and trades places with the old one.
type entry struct {
	Path   name     `json:"path"`
	Status Status   `json:"status"`
	Reason string   `json:"reason,omitzero"`
	Before Identity `json:"before,omitzero"`
	After  Identity `json:"after,omitzero"`
	// Saved is where the new content starts in afterFile, if it is there.
	Saved   *int64 `json:"saved,omitzero"`
	Ignored bool   `json:"ignored,omitzero"`
	// Guarded means that a commit finished after a crash must not overwrite this path.
	Guarded bool `json:"guarded,omitzero"`
	// Disk is what the old file takes on the disk.
	Disk int64 `json:"disk,omitzero"`
	// Was is what After's inode was until the commit altered its mode or time.
	Was Identity `json:"was,omitzero"`
	// InPlace means that the inode stays at its path, so the entry has no slot.
	InPlace bool `json:"in_place,omitzero"`
	// Appended means that the new file starts with the old, whose slot is then dropped.
	Appended bool `json:"appended,omitzero"`
	// Restores is the earlier version that an undo brought back.
	Restores Identity `json:"restores,omitzero"`

	slot   string
	change Change // known only to the process that planned the commit
	seen   uint64 // hash of the folder's content when judged, or 0
	// keepsContent means that the change is to the mode or the times alone.
	keepsContent bool
}

func (e *entry) path() string { return string(e.Path) }

// displaces reports whether the entry's slot ends up holding the old file.
func (e *entry) displaces() bool { return e.Status.changed() && e.Before.isLeaf() && !e.InPlace }

// installs reports whether the entry's slot starts out holding a new file.
func (e *entry) installs() bool { return e.Status.changed() && e.After.isLeaf() && !e.InPlace }

// alters reports whether the entry changes the mode or time of an inode that the folder had.
func (e *entry) alters() bool { return e.Status.changed() && e.Was.exists() }

// moves reports whether the file that an entry displaces is in the folder under a new name.
func (r *record) moves(e *entry) bool {
	return e.displaces() && e.Before.isRegular() && r.installedAs(e.Before.Ino) != nil
}

// leave settles an entry without touching the folder.
func (e *entry) leave(status Status, reason string) {
	e.Status, e.Reason, e.After = status, reason, e.Before
}

func (e *entry) outcome() Outcome {
	return Outcome{Path: e.path(), Status: e.Status, Reason: e.Reason, Before: e.Before, After: e.After}
}

// name is a path, percent-encoded when stored: JSON alone would mangle one that is not UTF-8.
type name string

func (n name) MarshalText() ([]byte, error) {
	return []byte(strings.ReplaceAll(url.PathEscape(string(n)), "%2F", "/")), nil
}

func (n *name) UnmarshalText(text []byte) error {
	path, err := url.PathUnescape(string(text))
	*n = name(path)
	return err
}

var slotEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// slotName spells out the path, or as much of its end as fits. A filesystem
// journals names but not data, so the name says what a displaced file was even
// when a power cut has emptied the record.
func slotName(index int, path string) string {
	escaped := slotEscaper.Replace(path)
	return strconv.Itoa(index) + "-" + escaped[max(0, len(escaped)-200):]
}

// slotPath is the inverse of slotName.
func slotPath(slot string) (path string, ok bool) {
	index, escaped, _ := strings.Cut(slot, "-")
	if _, err := strconv.Atoi(index); err != nil {
		return "", false
	}
	return strings.NewReplacer("%25", "%", "%2F", "/").Replace(escaped), true
}

func commitID(seq uint64) string { return strconv.FormatUint(seq, 10) }

// inCommit names a file in a commit's directory.
func (s *Store) inCommit(seq uint64, file string) File {
	return File{s.commits, commitID(seq) + "/" + file}
}

func (r *record) nameSlots() {
	for i, e := range r.entries {
		e.slot = slotName(i, e.path())
	}
}

// summarize fills in the parts of the header that follow from the entries.
func (r *record) summarize() {
	const perEntry = 256
	r.Version, r.Count, r.Paths, r.Bytes = formatVersion, 0, []name{}, 3*blockSize
	r.Reuses, r.byInode = false, nil
	for _, e := range r.entries {
		r.Bytes += perEntry
		if !e.Status.changed() {
			continue
		}
		r.Count++
		if r.Count <= listedPaths {
			r.Paths = append(r.Paths, e.Path)
		}
		if e.Saved != nil {
			r.Bytes += e.After.Size
		}
		if e.displaces() && !e.Appended && (r.Apart || !r.moves(e)) {
			r.Bytes += e.Disk
		}
		r.Reuses = r.Reuses || r.moves(e) || e.Was.exists() || e.Restores.exists()
	}
}

func (r *record) result() *Result {
	result := &Result{Token: r.Token, Outcomes: make([]Outcome, len(r.entries))}
	result.Notes, result.Switches, result.Superseded = r.notes, r.switches, r.superseded
	if r.Seq != 0 {
		result.ID = commitID(r.Seq)
	}
	for i, e := range r.entries {
		result.Outcomes[i] = e.outcome()
	}
	return result
}

func (r *record) encode() ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	err := errors.Join(encoder.Encode(r.header), encoder.Encode(r.entries))
	if buf.Len() > maxRecordSize {
		return nil, fmt.Errorf("the list of its paths is over %d MiB: %w", maxRecordSize>>20, unix.EFBIG)
	}
	return buf.Bytes(), err
}

func readRecord(from File, withEntries bool) (*record, error) {
	file, err := from.Root.OpenFile(from.Path, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxRecordSize {
		return nil, fmt.Errorf("%s: %w: it is over %d MiB", from.Path, errDamaged, maxRecordSize>>20)
	}
	var r record
	lines := bufio.NewReader(file)
	decode := func(into any) error {
		line, err := lines.ReadBytes('\n')
		if err != nil && err != io.EOF {
			return err
		}
		if err := json.Unmarshal(line, into); err != nil {
			return fmt.Errorf("%s: %w: %v", from.Path, errDamaged, err)
		}
		return nil
	}
	if err := decode(&r.header); err != nil {
		return &r, err
	}
	if r.Version == 0 && r.Summary == backgroundSummary {
		r.Background = true
	}
	if !withEntries {
		return &r, nil
	}
	if err := decode(&r.entries); err != nil {
		return nil, err
	}
	r.nameSlots()
	return &r, nil
}

// gone reports whether a record cannot be read because it expired or was torn.
func gone(err error) bool { return beneath.Absent(err) || errors.Is(err, errDamaged) }
