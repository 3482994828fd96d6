package protocol

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Three bytes of JSON, "{},", decode to a struct of hundreds, so a message's size
// does not bound its memory. These limits do, along with MaxBatch and MaxEntries.
const (
	// requestRoom and resultRoom bound what a message's lists and maps take once
	// decoded, apart from their text.
	requestRoom = 16 << 20
	resultRoom  = 4 * MaxMessage
	// mapEntrySize is about what a variable in "env", or an unknown member, takes.
	mapEntrySize = 128
	// maxUnknown bounds the unknown members of a message and its steps together.
	maxUnknown = 32 * MaxBatch
)

// extras is what encoding/json would drop from a request or result.
type extras struct {
	unknown map[string]json.RawMessage
	// originals are the known members that have unknown ones inside.
	originals map[string]json.RawMessage
	steps     []*extras
}

func (e *extras) step(index int) *extras {
	if index < len(e.steps) {
		return e.steps[index]
	}
	return new(extras)
}

// survey walks a message without building it, to check its limits and to collect
// its extras. It is lenient with broken JSON, which the decoder refuses before it
// builds anything.
func survey(data []byte, s *shape, room int) (*extras, *Error) {
	walk := surveyor{data: data, room: room}
	found := walk.message(s, false)
	return found, walk.err
}

type surveyor struct {
	data []byte
	at   int
	room int
	// steps and unknown count those of the whole message.
	steps, unknown int
	// strangers counts the unknown members seen in structs within a message.
	strangers int
	// err ends the walk.
	err *Error
}

func (w *surveyor) message(s *shape, isStep bool) *extras {
	found := new(extras)
	if !w.enter('{') {
		return found
	}
	for w.more() {
		name := w.name()
		field := s.field(name)
		start := w.at
		switch {
		case field == nil:
			w.skip()
			w.unknown++
			if w.unknown > maxUnknown {
				w.err = Errorf(TooLarge, "the message has more than %d unknown fields, which is the limit", maxUnknown)
			}
			w.keep(&found.unknown, name, start)
		case field.shape != nil && field.shape.item == s:
			found.steps = w.batch(s, isStep)
		default:
			before := w.strangers
			w.value(field.name, field.shape)
			if w.strangers > before {
				w.keep(&found.originals, field.name, start)
			}
		}
	}
	return found
}

// keep saves the value that began at start and has just been passed.
func (w *surveyor) keep(members *map[string]json.RawMessage, name string, start int) {
	if *members == nil {
		*members = map[string]json.RawMessage{}
	}
	(*members)[name] = bytes.Clone(bytes.TrimSpace(w.data[start:w.at]))
}

func (w *surveyor) batch(s *shape, isStep bool) (steps []*extras) {
	if !w.enter('[') {
		return nil
	}
	for w.more() {
		w.steps++
		switch {
		case isStep:
			w.err = Errorf(BadRequest, "a step of the batch has steps of its own; send batch by itself")
		case w.steps > MaxBatch:
			w.err = Errorf(TooLarge, "the batch has more than %d steps, and the limit is %d", MaxBatch, MaxBatch)
		default:
			steps = append(steps, w.message(s, true))
		}
	}
	return steps
}

// value passes a value of the given shape, within the message's field of that name.
func (w *surveyor) value(name string, s *shape) {
	switch {
	case s == nil:
		w.skip()
	case s.kind == reflect.Struct:
		w.object(name, s)
	default:
		w.collection(name, s)
	}
}

func (w *surveyor) object(name string, s *shape) {
	if !w.enter('{') {
		return
	}
	for w.more() {
		field := s.field(w.name())
		if field == nil {
			w.strangers++
			w.skip()
		} else {
			w.value(name, field.shape)
		}
	}
}

func (w *surveyor) collection(name string, s *shape) {
	opening := byte('[')
	if s.kind == reflect.Map {
		opening = '{'
	}
	if !w.enter(opening) {
		return
	}
	for count := 1; w.more(); count++ {
		if s.kind == reflect.Map {
			w.key()
		}
		w.value(name, s.item)
		w.room -= s.itemSize
		if count > MaxEntries {
			w.err = Errorf(TooLarge, "the field %q has more than %d items, which is the limit", name, MaxEntries)
		} else if w.room < 0 {
			w.err = Errorf(TooLarge, "the message has too many items in all, counting those of %q; split it", name)
		}
	}
}

// peek returns the next byte that is not white space, or 0 at the end.
func (w *surveyor) peek() byte {
	for ; w.at < len(w.data); w.at++ {
		c := w.data[w.at]
		if c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

// enter steps into an object or array. It skips a value of any other type, of
// which the decoder builds nothing.
func (w *surveyor) enter(opening byte) bool {
	if w.peek() != opening {
		w.skip()
		return false
	}
	w.at++
	return true
}

// more moves to the next member or item, or else out of the object or array.
func (w *surveyor) more() bool {
	next := w.peek()
	if w.err != nil || w.at >= len(w.data) {
		return false
	}
	if next == ',' || next == '}' || next == ']' {
		w.at++
	}
	return next != '}' && next != ']'
}

// key passes a member's name and colon, and returns the name with its quotes.
func (w *surveyor) key() []byte {
	w.peek()
	start := w.at
	w.skip()
	quoted := w.data[start:w.at]
	if w.peek() == ':' {
		w.at++
	}
	return quoted
}

func (w *surveyor) name() string {
	quoted := w.key()
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(bytes.Trim(quoted, `"`))
	}
	var name string
	_ = json.Unmarshal(quoted, &name) // the decoder reports a broken one
	return name
}

// skip passes one value, and at least one byte unless the data has ended.
func (w *surveyor) skip() {
	w.peek()
	for depth := 0; w.at < len(w.data); {
		c := w.data[w.at]
		w.at++
		switch c {
		case '"':
			w.skipString()
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		default:
			w.skipLiteral()
		}
		if depth <= 0 {
			return
		}
	}
}

func (w *surveyor) skipLiteral() {
	for ; w.at < len(w.data); w.at++ {
		switch w.data[w.at] {
		case ',', '"', '{', '}', '[', ']':
			return
		}
	}
}

// skipString passes the rest of a string whose opening quote has been passed.
func (w *surveyor) skipString() {
	for {
		length := bytes.IndexByte(w.data[w.at:], '"')
		if length < 0 {
			w.at = len(w.data)
			return
		}
		backslashes := 0
		for backslashes < length && w.data[w.at+length-1-backslashes] == '\\' {
			backslashes++
		}
		w.at += length + 1
		if backslashes%2 == 0 {
			return
		}
	}
}
