package search

import (
	"bytes"
	"context"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// automaton tells which line matches with one table lookup a byte, which package
// regexp cannot: it is a deterministic automaton whose states are built from the
// pattern's program as the text needs them. It is not safe for concurrent use.
type automaton struct {
	program *syntax.Prog
	// ctx stops a pattern that needs a new state at nearly every byte.
	ctx     context.Context
	states  map[string]*state
	start   *state
	size    int // roughly the bytes that states take
	visited []bool
}

// state is the set of instructions that could come next, and the kind of
// character before.
type state struct {
	ascii    [256]*state // nil where the slow path must decide
	other    map[rune]*state
	next     []uint32
	previous rune
}

const (
	maxAutomatonSize = 4 << 20
	lineEdge         = -1 // what package syntax calls the character beyond the text
)

// matched stands for the state in which the line is known to match.
var matched = &state{}

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, ctx: context.Background(), visited: make([]bool, len(program.Inst))}
	a.reset()
	return a
}

func (a *automaton) reset() {
	a.states, a.size = map[string]*state{}, 0
	a.start = a.state(nil, lineEdge)
}

// find returns an offset in the first matching line of data, or -1. A CR before
// an LF can be matched, and also counts as the line's end.
func (a *automaton) find(data []byte) int {
	for from := 0; from < len(data); {
		runs := splitLanes(data[from:])
		states, passed := a.stride(&runs)
		for i, run := range runs {
			if at := a.follow(states[i], run, passed); at >= 0 {
				return from + at
			}
			from += len(run)
		}
	}
	return -1
}

// lanes are consecutive runs of whole lines. Each lookup must wait for the one before it,
// so a processor gets through four runs in little more than the time of one.
type lanes [4][]byte

const laneSize = 2 << 10

// splitLanes returns lanes from the start of data, of which the first is not empty.
func splitLanes(data []byte) (runs lanes) {
	size := min(len(data)/len(runs), laneSize)
	reach := len(data)
	for i := range runs {
		end := min(size, len(data))
		if lineEnd := bytes.IndexByte(data[end:min(reach, len(data))], '\n'); lineEnd >= 0 {
			end += lineEnd + 1
		} else if reach >= len(data) {
			end = len(data)
		} else {
			break // or each match before a very long line would have its end sought again
		}
		runs[i], data, reach = data[:end], data[end:], 2*laneSize
	}
	return runs
}

// stride passes the same number of bytes in every lane, until one ends or needs the slow path.
func (a *automaton) stride(runs *lanes) (states [len(lanes{})]*state, passed int) {
	length := min(len(runs[0]), len(runs[1]), len(runs[2]), len(runs[3]))
	r0, r1, r2, r3 := runs[0][:length], runs[1][:length], runs[2][:length], runs[3][:length]
	s0, s1, s2, s3 := a.start, a.start, a.start, a.start
	for ; passed < length; passed++ {
		n0, n1, n2, n3 := s0.ascii[r0[passed]], s1.ascii[r1[passed]], s2.ascii[r2[passed]], s3.ascii[r3[passed]]
		if n0 == nil || n1 == nil || n2 == nil || n3 == nil {
			break
		}
		s0, s1, s2, s3 = n0, n1, n2, n3
	}
	return [...]*state{s0, s1, s2, s3}, passed
}

// follow is find for the rest of one lane, whose first bytes have led to s.
func (a *automaton) follow(s *state, data []byte, passed int) int {
	for i := passed; i < len(data); {
		if next := s.ascii[data[i]]; next != nil {
			s, i = next, i+1
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if r == '\n' {
			r = lineEdge
		} else if r == '\r' && i+1 < len(data) && data[i+1] == '\n' && a.step(s, lineEdge) == matched {
			return i
		}
		next := a.step(s, r)
		if next == matched {
			return i
		}
		if next == nil {
			return -1
		}
		if r < utf8.RuneSelf && r != '\r' {
			s.ascii[data[i]] = next
		}
		s, i = next, i+size
	}
	if len(data) > 0 && data[len(data)-1] != '\n' && a.step(s, lineEdge) == matched {
		return len(data) - 1
	}
	return -1
}

// step returns the state after r, or nil once the search is canceled.
func (a *automaton) step(s *state, r rune) *state {
	if next := s.other[r]; next != nil {
		return next
	}
	if a.ctx.Err() != nil {
		return nil
	}
	if a.size > maxAutomatonSize {
		a.reset()
	}
	next := a.build(s, r)
	s.other[r] = next
	a.size += 32
	return next
}

func (a *automaton) build(s *state, r rune) *state {
	kind := ' '
	if r == lineEdge {
		kind = lineEdge
	} else if isWordRune(r) {
		kind = 'a'
	}
	holds := syntax.EmptyOpContext(s.previous, kind)
	clear(a.visited)
	var next []uint32
	// A match can start at any character, so the program's start is always live.
	for todo := append(slices.Clone(s.next), uint32(a.program.Start)); len(todo) > 0; {
		pc := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if a.visited[pc] {
			continue
		}
		a.visited[pc] = true
		switch inst := &a.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return matched
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				todo = append(todo, inst.Out)
			}
		default:
			if inst.MatchRune(r) {
				next = append(next, inst.Out)
			}
		}
	}
	slices.Sort(next)
	return a.state(slices.Compact(next), kind)
}

func (a *automaton) state(next []uint32, previous rune) *state {
	key := []byte{byte(previous)}
	for _, pc := range next {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	s := a.states[string(key)]
	if s == nil {
		s = &state{other: map[rune]*state{}, next: next, previous: previous}
		a.states[string(key)] = s
		a.size += 8*len(s.ascii) + 8*len(next)
	}
	return s
}
