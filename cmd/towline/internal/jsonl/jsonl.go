// Package jsonl splits a stream into the lines of JSON Lines, as people and
// their shells really write them: with a byte order mark, CRLF, blank lines, or
// in UTF-16. No line, however long, ends the stream or grows memory unbounded.
package jsonl

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
)

// Line is a line that is not blank, or the end of the stream.
type Line struct {
	// Text has no line ending. Of a line above the limit it holds only the two
	// ends, where an id is likely to be, and Size tells the whole length.
	Text []byte
	Size int
	// Err is why the stream ended, such as io.EOF. Nothing follows it.
	Err error
}

const (
	bufferSize = 64 << 10
	keptEnd    = 8 << 10
)

// Read sends the lines of in until it or the context ends. A Read of in cannot
// be interrupted, so one may outlast the context. The limit is at least 16 KiB.
func Read(ctx context.Context, in io.Reader, limit int) <-chan Line {
	lines := make(chan Line)
	send := func(line Line) bool {
		select {
		case lines <- line:
			return true
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		reader := decoded(in)
		for {
			text, size, err := readLine(reader, max(limit, 2*keptEnd))
			text = bytes.TrimPrefix(text, []byte("\ufeff"))
			blank := size <= limit && len(bytes.TrimSpace(text)) == 0
			if !blank && !send(Line{Text: text, Size: size}) {
				return
			}
			if err != nil {
				send(Line{Err: err})
				return
			}
		}
	}()
	return lines
}

// decoded reads UTF-16 with a byte order mark, as PowerShell writes it, as UTF-8.
func decoded(in io.Reader) *bufio.Reader {
	reader := bufio.NewReaderSize(in, bufferSize)
	if mark, _ := reader.Peek(2); string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		decoder := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder()
		return bufio.NewReaderSize(decoder.Reader(reader), bufferSize)
	}
	return reader
}

// Ends returns the start and the end of a long line, where its id is likely to be.
func Ends(text []byte) []byte {
	if len(text) <= 2*keptEnd {
		return text
	}
	return slices.Concat(text[:keptEnd], text[len(text)-keptEnd:])
}

func readLine(r *bufio.Reader, limit int) (text []byte, size int, err error) {
	for {
		var part []byte
		part, err = r.ReadSlice('\n')
		if err != bufio.ErrBufferFull {
			part = bytes.TrimRight(part, "\r\n")
		}
		text = append(text, part...)
		size += len(part)
		if size > limit {
			text = Ends(text)
		}
		if err != bufio.ErrBufferFull {
			return text, size, err
		}
	}
}
