package search

import (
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
	s := a.start
	for i := 0; i < len(data); {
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
