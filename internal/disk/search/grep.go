package search

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/towline-dev/towline/protocol"
)

const (
	maxWorkers = 8
	// Workers take files in batches, which spares them most of the handing over.
	batchSize = 16
	// queuedBatches lets the other workers go on while one is in a large file.
	queuedBatches = 128
)

// batch is a run of files. Its worker closes done once it has set the results.
type batch struct {
	names []string
	done  chan struct{}
	found found
	err   error
}

// found collects matches, up to one more than the limit.
type found struct {
	matches []protocol.Match
	size    int
}

func (f *found) over(q *Query) bool { return q.exceeded(len(f.matches), f.size) }

func (f *found) add(m protocol.Match) {
	f.matches = append(f.matches, m)
	f.size += matchSize(&m)
}

// matchSize bounds what a match takes in JSON.
func matchSize(m *protocol.Match) int {
	const overhead = 64
	size := overhead + sizeInJSON(m.Path) + sizeInJSON(m.Text)
	if m.Count > 0 || m.EndLine > 0 {
		size += len(`"end_line":1000000000,`)
	}
	if m.Charset != "" {
		size += sizeInJSON("charset") + sizeInJSON(m.Charset)
	}
	for _, lines := range [][]string{m.Before, m.After} {
		for _, line := range lines {
			size += sizeInJSON(line)
		}
	}
	return size
}

// gathered is the result so far. Its parts are joined only at the end, since a list
// of many thousands would be copied again and again as it grew.
type gathered struct {
	parts       [][]protocol.Match
	count, size int
}

// take adds as many matches as fit, and reports whether all did.
func (g *gathered) take(f *found, q *Query) bool {
	kept, size := len(f.matches), f.size
	for kept > 0 && q.exceeded(g.count+kept, g.size+size) {
		kept--
		size -= matchSize(&f.matches[kept])
	}
	g.parts = append(g.parts, f.matches[:kept])
	g.count += kept
	g.size += size
	return kept == len(f.matches)
}

// matches never returns nil.
func (g *gathered) matches() []protocol.Match {
	if g.count == 0 {
		return []protocol.Match{}
	}
	return slices.Concat(g.parts...)
}

// Grep finds the lines that match q.Pattern, in the files that match q.Glob. It
// reads text as package textfile does, and takes any file with a NUL character
// for binary. As in ripgrep, \w, \d, \s and \b know all of Unicode.
// A line longer than maxLine is cut around its match. With q.Multiline, \b knows only ASCII.
func Grep(ctx context.Context, fsys fs.FS, q Query) (matches []protocol.Match, truncated bool, err error) {
	if q.byFile() {
		q.Context = 0
	} else if q.Output != "" && q.Output != protocol.OutputLines {
		return nil, false, protocol.Errorf(protocol.BadRequest, "output is lines, files or count, not %q", q.Output)
	}
	pattern, err := compile(&q)
	if err != nil {
		return nil, false, err
	}
	filter, err := newFilter(q.Glob, false)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	// The walk sends each batch to inOrder and then to work, and closes both.
	// It ends once the finished batches fill a result, which bounds what waits.
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	inOrder, work := make(chan *batch, queuedBatches), make(chan *batch, queuedBatches)
	var count, size atomic.Int64
	full := func() bool { return q.exceeded(int(count.Load()), int(size.Load())) }
	var walkErr error
	running.Go(func() {
		defer close(inOrder)
		defer close(work)
		defer recoverAs(&walkErr)
		var names []string
		send := func() {
			b := &batch{names: names, done: make(chan struct{})}
			names = nil
			select {
			case inOrder <- b:
				work <- b
			case <-ctx.Done():
			}
		}
		walkErr = walk(ctx, fsys, &q, filter, func(name string, kind fs.FileMode) error {
			if full() {
				names = nil
				return fs.SkipAll
			}
			if kind.IsRegular() {
				names = append(names, name)
				if len(names) == batchSize {
					send()
				}
			}
			return nil
		})
		send()
	})
	for range workers {
		running.Go(func() {
			s := newScanner(pattern, &q)
			// This is known before a batch is taken, so it was earlier ones that filled the result.
			needed := true
			for b := range work {
				if needed {
					b.err = s.scanBatch(ctx, fsys, b)
				}
				count.Add(int64(len(b.found.matches)))
				size.Add(int64(b.found.size))
				close(b.done)
				needed = !full()
			}
		})
	}

	var all gathered
	for b := range inOrder {
		<-b.done
		if !all.take(&b.found, &q) {
			return all.matches(), true, nil
		}
		if b.err != nil {
			return nil, false, b.err
		}
	}
	if walkErr == nil {
		walkErr = ctx.Err()
	}
	if walkErr != nil {
		return nil, false, walkErr
	}
	return all.matches(), false, nil
}

func (s *scanner) scanBatch(ctx context.Context, fsys fs.FS, b *batch) (err error) {
	defer recoverAs(&err)
	for _, name := range b.names {
		if b.found.over(s.query) {
			break
		}
		err := s.scanFile(ctx, fsys, name, &b.found)
		// Having asked for one file, the caller should hear that it is withheld.
		if err != nil && (!passOver(err) || name == s.query.Dir) {
			return err
		}
	}
	return nil
}

// recoverAs turns a panic into an error. Grep's caller cannot recover one in another
// goroutine, and it would end a process that serves other users too.
func recoverAs(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("the search stopped after an internal error: %v", value)
	}
}
