// Package audit keeps a session's record of requests, decisions and commits: JSON
// lines in numbered files, of which the old ones are dropped as a new one begins.
//
// Each event reaches the kernel before Write returns, so killing the process
// loses none. A power cut may lose the last ones.
package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Dir is the log's name in a session's directory.
const Dir = "audit"

const (
	version   = 1
	fileSize  = 16 << 20
	keptFiles = 8
	// More files are kept while they are young, so that an agent cannot quietly
	// push its earlier acts out with a burst of requests.
	youth     = 7 * 24 * time.Hour
	mostFiles = 64
)

// header is the first line of each file.
type header struct {
	Version int `json:"version"`
}

// Log appends to the log in one directory. It is safe for concurrent use. Only
// one process may write at a time, which the session's lock ensures.
type Log struct {
	dir      string
	fileSize int64

	mu      sync.Mutex
	file    *os.File
	size    int64
	failing bool
	// crowded means that a young file was dropped, which Write has yet to report.
	crowded bool
	closed  bool
}

// New returns the log in dir, and touches nothing before the first Write.
func New(dir string) *Log { return &Log{dir: dir, fileSize: fileSize} }

// Write appends event as a line of JSON. Of several failures in a row it returns
// only the first, so that the caller can pass each error on to the owner.
// Having had to drop recent events to make room is an error too.
func (l *Log) Write(event any) error {
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	err = l.appendLocked(append(line, '\n'))
	wasFailing := l.failing
	l.failing = err != nil
	switch {
	case l.failing && !wasFailing:
		return fmt.Errorf("the audit log is missing events from here on, until it can be written again: %w", err)
	case !l.failing && l.crowded:
		l.crowded = false
		return fmt.Errorf("the agent has filled the audit log's %d MiB in under a week, "+
			"so its oldest events were dropped",
			mostFiles*fileSize>>20)
	}
	return nil
}

func (l *Log) appendLocked(line []byte) error {
	if l.file == nil {
		if err := l.openLocked(); err != nil {
			return err
		}
	}
	n, err := l.file.Write(line)
	l.size += int64(n)
	if err != nil || l.size >= l.fileSize {
		err = errors.Join(err, l.file.Close())
		l.file = nil
	}
	return err
}

// openLocked continues the newest file if it can, and else begins the next.
func (l *Log) openLocked() error {
	numbers, err := list(l.dir)
	if err != nil {
		return err
	}
	next := 1
	if len(numbers) > 0 {
		newest := numbers[len(numbers)-1]
		continued, err := l.continueLocked(fileName(l.dir, newest))
		if continued || err != nil {
			return err
		}
		next = newest + 1
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	// The header goes in under another name, so that no reader sees a file without it.
	first := fmt.Appendf(nil, "{\"version\":%d}\n", version)
	temp := filepath.Join(l.dir, "next")
	if err := os.WriteFile(temp, first, 0o600); err != nil {
		return err
	}
	if err := os.Rename(temp, fileName(l.dir, next)); err != nil {
		return err
	}
	l.dropOldLocked(numbers)
	l.size = int64(len(first))
	l.file, err = os.OpenFile(fileName(l.dir, next), os.O_WRONLY|os.O_APPEND, 0)
	return err
}

// dropOldLocked takes the numbers of all files but the newest.
func (l *Log) dropOldLocked(numbers []int) {
	for ; len(numbers) >= keptFiles; numbers = numbers[1:] {
		name := fileName(l.dir, numbers[0])
		if info, err := os.Stat(name); err == nil && time.Since(info.ModTime()) < youth {
			if len(numbers) < mostFiles {
				return
			}
			l.crowded = true
		}
		os.Remove(name)
	}
}

func (l *Log) continueLocked(name string) (ok bool, err error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return false, err
	}
	defer func() {
		if !ok {
			file.Close()
		}
	}()
	info, err := file.Stat()
	if err != nil || info.Size() >= l.fileSize || readVersion(bufio.NewReader(file)) != version {
		return false, err
	}
	// A full disk or a power cut may have torn the last line.
	last := []byte{0}
	_, err = file.ReadAt(last, info.Size()-1)
	if err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	if err != nil {
		return false, err
	}
	l.file, l.size = file, info.Size()
	return true, nil
}

// Close ends the log. Later events are dropped, since the lock may be another's by then.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.file
	l.file = nil
	l.closed = true
	if file == nil {
		return nil
	}
	return file.Close()
}

// readVersion returns zero for a file whose header is damaged.
func readVersion(r *bufio.Reader) int {
	var h header
	line, _ := r.ReadSlice('\n') // no more than the reader's buffer holds
	_ = json.Unmarshal(line, &h)
	return h.Version
}

func fileName(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf("%06d.jsonl", number))
}

// list returns the numbers of the files, in order.
func list(dir string) (numbers []int, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".jsonl"))
		if err == nil && filepath.Base(fileName(dir, number)) == entry.Name() {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}
