package runtime

import "os"

const (
	spoolMemory = 128 << 10 // the first bytes, which never touch the disk
	spoolHead   = 1 << 20   // the first bytes, which are never dropped
)

// A spool keeps the head of a stream and its latest bytes. Past spoolMemory they
// go to a file with no name, where the latest form a ring behind the head.
type spool struct {
	dir  string
	ring int64

	memory []byte
	file   *os.File
	size   int64
	// The bytes from head up to floor are gone.
	head, floor int64
}

func newSpool(dir string, ring int64) spool {
	return spool{dir: dir, ring: ring, head: spoolHead}
}

// write never fails: what the disk refuses counts as dropped.
func (s *spool) write(data []byte) {
	roomInMemory := max(0, min(s.head, spoolMemory)-s.size)
	n := min(len(data), int(roomInMemory))
	s.memory = append(s.memory, data[:n]...)
	s.size += int64(n)
	data = data[n:]
	if len(data) == 0 {
		return
	}
	start := s.size
	s.size += int64(len(data))
	s.floor = max(s.floor, s.size-s.ring)
	err := s.open()
	if err == nil {
		err = s.transfer(s.file.WriteAt, data, start)
	}
	if err != nil {
		s.head, s.floor = min(s.head, start), s.size
	}
}

func (s *spool) open() error {
	if s.file != nil {
		return nil
	}
	file, err := os.CreateTemp(s.dir, "output")
	if err != nil {
		return err
	}
	s.file = file
	return os.Remove(file.Name())
}

// transfer moves data to or from the place of a stream position in the file.
func (s *spool) transfer(move func([]byte, int64) (int, error), data []byte, position int64) error {
	for len(data) > 0 {
		offset := position
		if position >= spoolHead {
			offset = spoolHead + (position-spoolHead)%s.ring
		}
		n, err := move(data[:min(int64(len(data)), spoolHead+s.ring-offset)], offset)
		if err != nil {
			return err
		}
		data, position = data[n:], position+int64(n)
	}
	return nil
}

// read returns up to limit consecutive bytes from position, or from the next one
// that is kept, and the position after them.
func (s *spool) read(position int64, limit int) (data []byte, next int64) {
	position, end := min(position, s.size), s.size
	if position >= s.head {
		position = max(position, s.floor)
	} else if s.floor > s.head {
		end = s.head
	}
	data = make([]byte, min(int64(limit), end-position))
	n := copy(data, s.memory[min(position, int64(len(s.memory))):])
	next = position + int64(len(data))
	if err := s.transfer(s.file.ReadAt, data[n:], position+int64(n)); err != nil {
		data = data[:n]
	}
	return data, next
}

// view returns all of the stream, or its first limit/2 bytes and its last.
func (s *spool) view(limit int) []byte {
	if s.size <= int64(limit) && s.floor <= s.head {
		all, _ := s.read(0, limit)
		return all
	}
	head, next := s.read(0, limit/2)
	rest := limit - len(head)
	tail, _ := s.read(max(next, s.floor, s.size-int64(rest)), rest)
	return append(head, tail...)
}

// release drops everything, now and in future.
func (s *spool) release() {
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.memory, s.head, s.floor = nil, nil, 0, s.size
}
