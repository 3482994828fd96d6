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

// maxLine is above the largest event, which lists 600 paths of 4 KiB with every
// byte escaped. Only a damaged file has a longer line.
const maxLine = 16 << 20

// Reader reads a log from its oldest event on, while another process may write it.
type Reader struct {
	dir    string
	number int
	file   *os.File
	lines  *bufio.Reader
	// partial is the start of a line that is still being written.
	partial []byte
	// overlong means that the rest of the line is to be skipped.
	overlong bool
	// complete means that a later file exists, so that this one grows no more.
	complete bool
}

// NewReader returns a Reader of the log in dir, which need not exist yet.
func NewReader(dir string) *Reader { return &Reader{dir: dir} }

// Next returns the next event, with its newline. At the end it returns io.EOF, and may
// be called again for what has been written since. It skips torn and overlong lines.
func (r *Reader) Next() ([]byte, error) {
	for {
		line, err := r.readLine()
		if err == nil && json.Valid(line) {
			return line, nil
		}
		if err == io.EOF {
			err = r.advance()
		}
		if err != nil {
			return nil, err
		}
	}
}

// readLine returns the open file's next whole line, or nil for one over maxLine.
func (r *Reader) readLine() ([]byte, error) {
	if r.file == nil {
		return nil, io.EOF
	}
	for {
		part, err := r.lines.ReadSlice('\n')
		if len(r.partial)+len(part) > maxLine {
			r.partial = nil
			r.overlong = true
		}
		if !r.overlong {
			r.partial = append(r.partial, part...)
		}
		if err == bufio.ErrBufferFull {
			continue
		}
		if err != nil {
			return nil, err
		}
		line := r.partial
		r.partial = nil
		r.overlong = false
		return line, nil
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
	}
	if err != nil {
		return err
	}
	lines := bufio.NewReaderSize(file, 64<<10)
	if found := readVersion(lines); found > version {
		file.Close()
		return fmt.Errorf("%s has format version %d and this Towline reads up to %d; upgrade Towline",
			file.Name(), found, version)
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
