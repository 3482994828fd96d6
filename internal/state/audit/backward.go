package audit

import (
	"bytes"
	"io"
	"iter"
	"os"
	"slices"
)

// Backward yields the log's lines from the newest on, until it has read about limit bytes. It is
// for a look at recent events, so it ends quietly at what it cannot read, and a line may be torn.
func Backward(dir string, limit int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		numbers, _ := list(dir)
		left := limit
		for _, number := range slices.Backward(numbers) {
			if !readBackward(fileName(dir, number), &left, yield) {
				return
			}
		}
	}
}

// readBackward reports whether it reached the file's header, which it does not yield.
func readBackward(name string, left *int64, yield func([]byte) bool) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return false
	}
	// unread is what the file has from start up to the last line that was yielded.
	var unread []byte
	for start > 0 {
		// A long line doubles the step, so that it is not copied over and over.
		size := min(start, max(64<<10, int64(len(unread))))
		start -= size
		*left -= size
		block := make([]byte, size, size+int64(len(unread)))
		if _, err := file.ReadAt(block, start); err != nil {
			return false
		}
		unread = append(block, unread...)
		for end := bytes.LastIndexByte(unread, '\n'); end >= 0; end = bytes.LastIndexByte(unread, '\n') {
			line := unread[end+1:]
			unread = unread[:end]
			if len(line) > 0 && !yield(line) {
				return false
			}
		}
		if *left <= 0 {
			return false
		}
	}
	return true
}
