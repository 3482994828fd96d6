package protocol

import (
	"encoding/binary"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The wire types add the fields whose JSON differs from their Go form. The
// embedded aliases drop the methods, which would otherwise call themselves.
type (
	requestFields Request
	resultFields  Result

	wireRequest struct {
		requestFields
		Content       *string         `json:"content,omitzero"`
		Encoding      string          `json:"encoding,omitzero"`
		Stdin         *string         `json:"stdin,omitzero"`
		StdinEncoding string          `json:"stdin_encoding,omitzero"`
		Mode          json.RawMessage `json:"mode,omitzero"`
		New           *string         `json:"new,omitzero"`
		Requests      []*wireRequest  `json:"requests,omitzero"`
	}

	wireResult struct {
		Type string `json:"type"`
		resultFields
		Content        *string       `json:"content,omitzero"`
		Encoding       string        `json:"encoding,omitzero"`
		Stdout         *string       `json:"stdout,omitzero"`
		StdoutEncoding string        `json:"stdout_encoding,omitzero"`
		Stderr         *string       `json:"stderr,omitzero"`
		StderrEncoding string        `json:"stderr_encoding,omitzero"`
		Results        []*wireResult `json:"results,omitzero"`
		// ContentBytes stands for a step's content in the binary form.
		ContentBytes int `json:"content_bytes,omitzero"`
	}
)

// MarshalJSON returns the request as the protocol writes it.
func (r Request) MarshalJSON() ([]byte, error) { return appendJSON(nil, r.wire(true)) }

// UnmarshalJSON reads a request. Its error is an *Error, and even then r has
// the ID if one could be found, so that the failure can be answered. Call it
// directly, since json.Unmarshal reports broken JSON in its own words first, and
// call Validate next.
func (r *Request) UnmarshalJSON(data []byte) error { return r.decode(data, nil) }

// MarshalBinary returns the form that the sealed link carries, in which Content
// needs no escaping: a 32-bit big-endian length, that much JSON, then Content.
func (r Request) MarshalBinary() ([]byte, error) {
	return pack(r.wire(len(r.Content) == 0), r.Content)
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

func (r *Request) wire(withContent bool) *wireRequest {
	if r == nil {
		return nil
	}
	w := &wireRequest{requestFields: requestFields(*r)}
	w.Path, w.To, w.Cwd = escapePath(r.Path), escapePath(r.To), escapePath(r.Cwd)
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
	if r.Type == OpEdit {
		w.New = &r.New
	}
	if r.Requests != nil {
		w.Requests = make([]*wireRequest, len(r.Requests))
		for i, step := range r.Requests {
			w.Requests[i] = step.wire(true)
		}
	}
	return w
}

func (r *Request) decode(header, content []byte) error {
	var w wireRequest
	err := parseJSON(header, &w)
	if err == nil {
		err = w.fill(r, content)
	}
	if err == nil {
		return nil
	}
	*r = Request{Type: w.Type, ID: w.ID, Scope: w.Scope}
	if r.ID == "" || len(r.ID) > MaxName {
		r.ID = findID(header)
	}
	return err
}

func (w *wireRequest) fill(r *Request, content []byte) (err *Error) {
	*r = Request(w.requestFields)
	r.Path, r.To, r.Cwd = unescapePath(w.Path), unescapePath(w.To), unescapePath(w.Cwd)
	if r.Content = content; content == nil {
		if r.Content, err = decodeBytes("content", w.Content, w.Encoding); err != nil {
			return err
		}
	}
	if r.Stdin, err = decodeBytes("stdin", w.Stdin, w.StdinEncoding); err != nil {
		return err
	}
	if r.Mode, err = parseMode(w.Mode); err != nil {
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
		if err := step.fill(r.Requests[i], nil); err != nil {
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
		return 0, Errorf(BadRequest, `the field "mode" is %.32s; write permission bits in octal, as a string such as "755"`, raw)
	}
	return uint32(mode), nil
}

var idField = regexp.MustCompile(`"id"\s*:\s*(?:"([ !#-\[\]-~]{1,256})"|(\d{1,20}))`)

// findID looks for the id near either end of a message that cannot be parsed.
func findID(data []byte) string {
	const window = 8 << 10
	for _, part := range [][]byte{data[:min(window, len(data))], data[max(0, len(data)-window):]} {
		if found := idField.FindSubmatch(part); found != nil {
			return string(found[1]) + string(found[2])
		}
	}
	return ""
}

// MarshalJSON returns the result as the protocol writes it.
func (r Result) MarshalJSON() ([]byte, error) { return appendJSON(nil, r.wire(true)) }

// UnmarshalJSON reads a result.
func (r *Result) UnmarshalJSON(data []byte) error { return r.decode(data, nil) }

// MarshalBinary returns the form that [Request.MarshalBinary] describes. The
// content of each step of a batch is raw too, and comes before the result's own.
func (r Result) MarshalBinary() ([]byte, error) {
	w := r.wireAlone(len(r.Content) == 0)
	var contents [][]byte
	for i, step := range r.Results {
		w.Results[i] = step.wire(len(step.Content) == 0)
		w.Results[i].ContentBytes, contents = len(step.Content), append(contents, step.Content)
	}
	return pack(w, append(contents, r.Content)...)
}

// UnmarshalBinary reads the binary form. Content shares data's memory.
func (r *Result) UnmarshalBinary(data []byte) error {
	header, content, err := unpack(data)
	if err != nil {
		return err
	}
	return r.decode(header, content)
}

func (r *Result) wire(withContent bool) *wireResult {
	w := r.wireAlone(withContent)
	for i, step := range r.Results {
		w.Results[i] = step.wire(true)
	}
	return w
}

// wireAlone leaves the steps for its caller to fill in.
func (r *Result) wireAlone(withContent bool) *wireResult {
	w := &wireResult{Type: "result", resultFields: resultFields(r.withPaths(escapePath))}
	if withContent {
		w.Content, w.Encoding = encodeBytes(r.Content)
	}
	w.Stdout, w.StdoutEncoding = encodeBytes(r.Stdout)
	w.Stderr, w.StderrEncoding = encodeBytes(r.Stderr)
	if r.Results != nil {
		w.Results = make([]*wireResult, len(r.Results))
	}
	return w
}

func (r *Result) decode(header, content []byte) error {
	var w wireResult
	if err := parseJSON(header, &w); err != nil {
		return err
	}
	if err := w.fill(r, content); err != nil {
		return err
	}
	return nil
}

func (w *wireResult) fill(r *Result, content []byte) (err *Error) {
	if w == nil || w.Type != "result" {
		return Errorf(BadRequest, `the message is not of type "result"`)
	}
	*r = (*Result)(&w.resultFields).withPaths(unescapePath)
	if r.Stdout, err = decodeBytes("stdout", w.Stdout, w.StdoutEncoding); err != nil {
		return err
	}
	if r.Stderr, err = decodeBytes("stderr", w.Stderr, w.StderrEncoding); err != nil {
		return err
	}
	if w.Results != nil {
		r.Results = make([]*Result, len(w.Results))
	}
	for i, step := range w.Results {
		var own []byte
		if step != nil {
			if step.ContentBytes < 0 || step.ContentBytes > len(content) {
				return errShort
			}
			own, content = content[:step.ContentBytes:step.ContentBytes], content[step.ContentBytes:]
		}
		r.Results[i] = new(Result)
		if err := step.fill(r.Results[i], own); err != nil {
			return err
		}
	}
	if r.Content = content; len(content) == 0 {
		r.Content, err = decodeBytes("content", w.Content, w.Encoding)
	}
	return err
}

const lengthSize = 4

var errShort = Errorf(BadRequest, "the message is shorter than its header says")

func pack(header any, contents ...[]byte) ([]byte, error) {
	out, err := appendJSON(make([]byte, lengthSize, 512), header)
	if err != nil {
		return nil, err
	}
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
