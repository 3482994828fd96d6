package protocol

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
)

// parse fills value, of the given shape, from a message's JSON. It surveys the message
// first, so that one over a limit is refused before any of it is built.
func parse(data []byte, value any, s *shape, room int) (*extras, *Error) {
	if len(data) > MaxMessage {
		return nil, tooLarge(len(data))
	}
	data = trimBOM(data)
	found, err := survey(data, s, room)
	if err != nil {
		return nil, err
	}
	return found, parseJSON(data, value)
}

func trimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// appendMembers adds members to the object that out ends with.
func appendMembers(out []byte, members map[string]json.RawMessage) ([]byte, error) {
	if len(members) == 0 {
		return out, nil
	}
	closingBrace := len(out) - 1
	out, err := appendJSON(out[:closingBrace], members)
	if err != nil {
		return nil, err
	}
	out[closingBrace] = ',' // in place of the members' opening brace
	return out, nil
}

// appendUnknown is appendMembers for members that must not pass for fields of s,
// which they would override once decoded.
func appendUnknown(out []byte, members map[string]json.RawMessage, s *shape) ([]byte, error) {
	for name := range members {
		if s.field(name) != nil {
			return nil, Errorf(BadRequest, "%.64q is a known field, and cannot be sent as an unknown one", name)
		}
	}
	return appendMembers(out, members)
}

// appendSteps adds a batch's steps to the object that out ends with, unless they are nil.
func appendSteps[T any](out []byte, name string, steps []*T, add func([]byte, *T) ([]byte, error)) ([]byte, error) {
	if steps == nil {
		return out, nil
	}
	out = append(out[:len(out)-1], `,"`+name+`":[`...)
	for i, step := range steps {
		if i > 0 {
			out = append(out, ',')
		}
		if step == nil {
			out = append(out, "null"...)
			continue
		}
		var err error
		out, err = add(out, step)
		if err != nil {
			return nil, err
		}
	}
	return append(out, "]}"...), nil
}

const lengthSize = 4

var errShort = Errorf(BadRequest, "the message is shorter than its header says")

// newPacket returns the start of the binary form, for the JSON to be appended to.
func newPacket() []byte { return make([]byte, lengthSize, 512) }

// pack completes a packet that holds its JSON.
func pack(out []byte, contents ...[]byte) ([]byte, error) {
	size := len(out)
	for _, content := range contents {
		size += len(content)
	}
	if size > MaxMessage {
		return nil, tooLarge(size)
	}
	binary.BigEndian.PutUint32(out, uint32(len(out)-lengthSize))
	out = slices.Grow(out, size-len(out))
	for _, content := range contents {
		out = append(out, content...)
	}
	return out, nil
}

// unpack returns nil content when none follows the header.
func unpack(data []byte) (header, content []byte, err error) {
	if len(data) > MaxMessage {
		return nil, nil, tooLarge(len(data))
	}
	if len(data) < lengthSize || int64(binary.BigEndian.Uint32(data)) > int64(len(data)-lengthSize) {
		return nil, nil, errShort
	}
	end := lengthSize + int(binary.BigEndian.Uint32(data))
	if end < len(data) {
		content = data[end:]
	}
	return data[lengthSize:end], content, nil
}
