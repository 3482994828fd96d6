package protocol

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

// requestFields drops Request's methods, which would otherwise call themselves.
type requestFields Request

// wireRequest adds the fields whose JSON differs from their Go form.
type wireRequest struct {
	requestFields
	Content       *string         `json:"content,omitzero"`
	Encoding      string          `json:"encoding,omitzero"`
	Stdin         *string         `json:"stdin,omitzero"`
	StdinEncoding string          `json:"stdin_encoding,omitzero"`
	Mode          json.RawMessage `json:"mode,omitzero"`
	New           *string         `json:"new,omitzero"`
	Requests      []*wireRequest  `json:"requests,omitzero"`
}

var requestShape = lazy.Value(func() *shape { return messageShape(reflect.TypeFor[wireRequest]()) })

// MarshalJSON returns the request as the protocol writes it.
func (r Request) MarshalJSON() ([]byte, error) { return r.appendTo(nil, true) }

// UnmarshalJSON reads a request. Its error is an *Error, and even then r has
// the ID if one could be found, so that the failure can be answered. Call it
// directly, since json.Unmarshal reports broken JSON in its own words first, and
// call Validate next.
func (r *Request) UnmarshalJSON(data []byte) error { return r.decode(data, nil) }

// MarshalBinary returns the form that the sealed link carries, in which Content
// needs no escaping: a 32-bit big-endian length, that much JSON, then Content.
func (r Request) MarshalBinary() ([]byte, error) {
	out, err := r.appendTo(newPacket(), len(r.Content) == 0)
	if err != nil {
		return nil, err
	}
	return pack(out, r.Content)
}

// UnmarshalBinary is UnmarshalJSON for the binary form. Content shares data's memory.
func (r *Request) UnmarshalBinary(data []byte) error {
	header, content, err := unpack(data)
	if err != nil {
		*r = Request{ID: findID(data)}
		return err
	}
	return r.decode(header, content)
}

func (r *Request) appendTo(out []byte, withContent bool) ([]byte, error) {
	w := &wireRequest{requestFields: requestFields(*r)}
	(*Request)(&w.requestFields).convertPaths(escapePath)
	if withContent {
		w.Content, w.Encoding = encodeBytes(r.Content)
		if w.Content == nil && r.Type == OpWrite && r.Upload == "" {
			w.Content = new("")
		}
	}
	w.Stdin, w.StdinEncoding = encodeBytes(r.Stdin)
	if r.Mode != 0 {
		w.Mode = strconv.AppendUint(nil, uint64(r.Mode), 10)
	}
	if r.Type == OpEdit || r.New != "" {
		w.New = &r.New
	}
	out, err := appendJSON(out, w)
	if err != nil {
		return nil, err
	}
	out, err = appendSteps(out, "requests", r.Requests, func(out []byte, step *Request) ([]byte, error) {
		return step.appendTo(out, true)
	})
	if err != nil {
		return nil, err
	}
	return appendUnknown(out, r.Unknown, requestShape())
}

func (r *Request) decode(header, content []byte) error {
	var w wireRequest
	found, err := parse(header, &w, requestShape(), requestRoom)
	if err == nil {
		err = w.fill(r, content, found)
	}
	if err != nil {
		*r = identify(header)
		return err
	}
	return nil
}

// identify returns as much of a refused request as its answer and the log need.
func identify(header []byte) Request {
	var found struct{ Type, ID, Scope string }
	if len(header) <= MaxMessage {
		_ = json.Unmarshal(trimBOM(header), &found) // it fills in what it can
	}
	if found.ID == "" || len(found.ID) > MaxName {
		found.ID = findID(header)
	}
	return Request{Type: found.Type, ID: found.ID, Scope: found.Scope}
}

func (w *wireRequest) fill(r *Request, content []byte, found *extras) (err *Error) {
	*r = Request(w.requestFields)
	r.Unknown = found.unknown
	r.convertPaths(unescapePath)
	r.Content = content
	if content == nil {
		r.Content, err = decodeBytes("content", w.Content, w.Encoding)
		if err != nil {
			return err
		}
	}
	r.Stdin, err = decodeBytes("stdin", w.Stdin, w.StdinEncoding)
	if err != nil {
		return err
	}
	r.Mode, err = parseMode(w.Mode)
	if err != nil {
		return err
	}
	// Empty text is meaningful in these two, so a misspelt name would erase data.
	if r.Type == OpWrite && r.Content == nil && r.Upload == "" {
		return Errorf(BadRequest, `fs.write needs the field "content"; give "" for an empty file`)
	}
	if w.New != nil {
		r.New = *w.New
	} else if r.Type == OpEdit {
		return Errorf(BadRequest, `fs.edit needs the field "new"; give "" to delete the old text`)
	}
	if w.Requests != nil {
		r.Requests = make([]*Request, len(w.Requests))
	}
	for i, step := range w.Requests {
		if step == nil {
			continue
		}
		r.Requests[i] = new(Request)
		if err := step.fill(r.Requests[i], nil, found.step(i)); err != nil {
			return inStep(i, err)
		}
	}
	return nil
}

func parseMode(raw json.RawMessage) (uint32, *Error) {
	text, base := string(raw), 10
	if text == "" || text == "null" {
		return 0, nil
	}
	if text[0] == '"' {
		text, base = strings.TrimPrefix(strings.Trim(text, `"`), "0o"), 8
	}
	mode, err := strconv.ParseUint(text, base, 32)
	if err != nil {
		return 0, Errorf(BadRequest, `the field "mode" is %.32s; `+
			`write permission bits in octal, as a string such as "755"`, raw)
	}
	return uint32(mode), nil
}

var idField = lazy.Regexp(`"id"\s*:\s*(?:"([ !#-\[\]-~]{1,256})"|(\d{1,20}))`)

// findID looks for the id near either end of a message that cannot be parsed.
func findID(data []byte) string {
	const window = 8 << 10
	for _, part := range [][]byte{data[:min(window, len(data))], data[max(0, len(data)-window):]} {
		if found := idField().FindSubmatch(part); found != nil {
			return string(found[1]) + string(found[2])
		}
	}
	return ""
}
