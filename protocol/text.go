package protocol

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// encodeBytes returns data as a JSON string, and the name of its encoding.
func encodeBytes(data []byte) (text *string, encoding string) {
	switch {
	case data == nil:
		return nil, ""
	case utf8.Valid(data):
		return new(string(data)), ""
	}
	return new(base64.StdEncoding.EncodeToString(data)), "base64"
}

func decodeBytes(field string, text *string, encoding string) ([]byte, *Error) {
	if text == nil {
		return nil, nil
	}
	switch strings.ToLower(encoding) {
	case "", "utf-8", "utf8":
		return append([]byte{}, *text...), nil
	case "base64":
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*text, "=\r\n"))
		if err != nil {
			return nil, Errorf(BadRequest, "the field %q is marked base64 but has %v", field, err)
		}
		return data, nil
	}
	return nil, Errorf(BadRequest, `the encoding of %q is %.32q; use "base64", or leave it out for text`,
		field, encoding)
}

// escapePath writes each byte that is not UTF-8 as NUL and two hexadecimal
// digits. No real path holds a NUL, so no real path reads as an escape.
func escapePath(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	var out strings.Builder
	for len(path) > 0 {
		r, size := utf8.DecodeRuneInString(path)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, "\x00%02x", path[0])
		} else {
			out.WriteString(path[:size])
		}
		path = path[size:]
	}
	return out.String()
}

// unescapePath reverses escapePath. Any other NUL stays, for Validate to refuse.
func unescapePath(path string) string {
	if strings.IndexByte(path, 0) < 0 {
		return path
	}
	var out strings.Builder
	for i := 0; i < len(path); i++ {
		c := path[i]
		if c == 0 && i+3 <= len(path) {
			n, err := strconv.ParseUint(path[i+1:i+3], 16, 8)
			if err == nil && n >= utf8.RuneSelf {
				c = byte(n)
				i += 2
			}
		}
		out.WriteByte(c)
	}
	return out.String()
}

// withPaths returns a copy of r with convert applied to every path in it.
func (r *Result) withPaths(convert func(string) string) Result {
	path := func(p *string) { *p = convert(*p) }
	entry := func(e *Entry) {
		path(&e.Name)
		path(&e.Target)
	}
	out := *r
	if r.Entry != nil {
		out.Entry = new(*r.Entry)
		entry(out.Entry)
	}
	out.Entries = edited(r.Entries, entry)
	out.Matches = edited(r.Matches, func(m *Match) { path(&m.Path) })
	out.Events = edited(r.Events, func(e *Event) { path(&e.Path) })
	out.Pending = edited(r.Pending, func(c *Change) { path(&c.Path) })
	out.Commits = edited(r.Commits, func(c *Commit) {
		c.Changed = edited(c.Changed, path)
		c.ChangedSummary = edited(c.ChangedSummary, path)
	})
	for _, list := range []*[]string{&out.Paths, &out.Changed, &out.ChangedSummary, &out.Held, &out.Conflicts} {
		*list = edited(*list, path)
	}
	return out
}

func edited[T any](items []T, edit func(*T)) []T {
	items = slices.Clone(items)
	for i := range items {
		edit(&items[i])
	}
	return items
}

// appendJSON appends value without the escapes for HTML, which only add bytes.
func appendJSON(out []byte, value any) ([]byte, error) {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, Errorf(BadRequest, "the message cannot be written as JSON: %v", err)
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), nil
}

// parseJSON fills value as far as it can, and explains any fault in the terms
// of JSON rather than of Go.
func parseJSON(data []byte, value any) *Error {
	err := json.Unmarshal(data, value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		if field == "" {
			return Errorf(BadRequest, "a message must be a JSON object, and this is a JSON %s", mismatch.Value)
		}
		return Errorf(BadRequest, "the field %.64q holds a JSON %.64s where %s belongs",
			field, mismatch.Value, kindName(mismatch.Type.Kind()))
	}
	if err != nil {
		return Errorf(BadRequest, "the message is not valid JSON: %v", err)
	}
	// The decoder would have replaced the bad bytes without a word.
	if !utf8.Valid(data) {
		return Errorf(BadRequest, `the message is not valid UTF-8; send other bytes as base64 with "encoding":"base64"`)
	}
	return nil
}

func kindName(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	case reflect.Uint32:
		return "an unsigned 32-bit number"
	case reflect.Slice:
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	}
	return "a whole number"
}

func tooLarge(size int) *Error {
	return Errorf(TooLarge, "the message has %d bytes and the limit is %d; "+
		"move a large file in ranges, with fs.upload or with offset and length", size, MaxMessage)
}
