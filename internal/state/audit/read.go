package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

// Reader reads a log from its oldest event on, while another process may write it.
type Reader struct {
	dir    string
	number int
	file   *os.File
	lines  *bufio.Reader
	// partial is the start of a line that is still being written.
	partial []byte
	// complete means that a later file exists, so that this one grows no more.
	complete bool
}

// NewReader returns a Reader of the log in dir, which need not exist yet.
func NewReader(dir string) *Reader { return &Reader{dir: dir} }

// Next returns the next event, with its newline. At the end it returns io.EOF, and
// may be called again for what has been written since. It skips torn lines.
func (r *Reader) Next() ([]byte, error) {
	for {
		if r.file != nil {
			part, err := r.lines.ReadBytes('\n')
			r.partial = append(r.partial, part...)
			if err == nil {
				line := r.partial
				if r.partial = nil; json.Valid(line) {
					return line, nil
				}
				continue
			} else if err != io.EOF {
				return nil, err
			}
		}
		if err := r.advance(); err != nil {
			return nil, err
		}
	}
}

func (r *Reader) advance() error {
	numbers, err := list(r.dir)
	if err != nil {
		return err
	}
	later, _ := slices.BinarySearch(numbers, r.number+1)
	if later == len(numbers) {
		return io.EOF
	}
	if r.file != nil && !r.complete {
		r.complete = true // it may have grown between its end and the listing
		return nil
	}
	r.Close()
	*r = Reader{dir: r.dir, number: numbers[later]}
	file, err := os.Open(fileName(r.dir, r.number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has just been dropped
	} else if err != nil {
		return err
	}
	lines := bufio.NewReaderSize(file, 64<<10)
	if found := readVersion(lines); found > version {
		file.Close()
		return fmt.Errorf("%s has format version %d and this Towline reads up to %d; upgrade Towline", file.Name(), found, version)
	}
	r.file, r.lines = file, lines
	return nil
}

// Close releases the open file.
func (r *Reader) Close() {
	if r.file != nil {
		r.file.Close()
	}
}
