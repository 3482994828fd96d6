package protocol

import (
	"encoding/json"
	"reflect"

	"github.com/towline-dev/towline/internal/lazy"
)

// resultFields drops Result's methods, which would otherwise call themselves.
type resultFields Result

// wireResult adds the fields whose JSON differs from their Go form.
type wireResult struct {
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

var resultShape = lazy.Value(func() *shape { return messageShape(reflect.TypeFor[wireResult]()) })

// MarshalJSON returns the result as the protocol writes it.
func (r Result) MarshalJSON() ([]byte, error) { return appendResult(nil, &r) }

// UnmarshalJSON reads a result.
func (r *Result) UnmarshalJSON(data []byte) error { return r.decode(data, nil) }

// MarshalBinary returns the form that [Request.MarshalBinary] describes. The
// content of each step of a batch is raw too, and comes before the result's own.
func (r Result) MarshalBinary() ([]byte, error) {
	out, err := r.wire(len(r.Content) == 0).appendTo(newPacket())
	if err != nil {
		return nil, err
	}
	var contents [][]byte
	out, err = appendSteps(out, "results", r.Results, func(out []byte, step *Result) ([]byte, error) {
		w := step.wire(len(step.Content) == 0)
		w.ContentBytes = len(step.Content)
		contents = append(contents, step.Content)
		return w.appendWithSteps(out)
	})
	if err != nil {
		return nil, err
	}
	return pack(out, append(contents, r.Content)...)
}

// UnmarshalBinary reads the binary form. Content shares data's memory.
func (r *Result) UnmarshalBinary(data []byte) error {
	header, content, err := unpack(data)
	if err != nil {
		return err
	}
	return r.decode(header, content)
}

func appendResult(out []byte, r *Result) ([]byte, error) { return r.wire(true).appendWithSteps(out) }

// wire returns the wire form of all but the steps.
func (r *Result) wire(withContent bool) *wireResult {
	w := &wireResult{Type: "result", resultFields: resultFields(r.withPaths(escapePath))}
	if withContent {
		w.Content, w.Encoding = encodeBytes(r.Content)
	}
	w.Stdout, w.StdoutEncoding = encodeBytes(r.Stdout)
	w.Stderr, w.StderrEncoding = encodeBytes(r.Stderr)
	return w
}

func (w *wireResult) appendWithSteps(out []byte) ([]byte, error) {
	out, err := w.appendTo(out)
	if err != nil {
		return nil, err
	}
	return appendSteps(out, "results", w.resultFields.Results, appendResult)
}

func (w *wireResult) appendTo(out []byte) ([]byte, error) {
	originals := w.takeOriginals()
	out, err := appendJSON(out, w)
	if err != nil {
		return nil, err
	}
	out, err = appendMembers(out, originals)
	if err != nil {
		return nil, err
	}
	return appendUnknown(out, w.Unknown, resultShape())
}

// takeOriginals clears each field that still holds what its original JSON decodes
// to, and returns that JSON to be written in its place.
func (w *wireResult) takeOriginals() map[string]json.RawMessage {
	if len(w.originals) == 0 {
		return nil
	}
	unchanged := map[string]json.RawMessage{}
	for name, original := range w.originals {
		field, err := reflect.ValueOf(w).Elem().FieldByIndexErr(resultShape().field(name).index)
		if err != nil {
			continue // it was part of a Hello that has been removed
		}
		decoded := reflect.New(field.Type())
		err = json.Unmarshal(original, decoded.Interface())
		if err == nil && reflect.DeepEqual(decoded.Elem().Interface(), field.Interface()) {
			field.SetZero()
			unchanged[name] = original
		}
	}
	return unchanged
}

func (r *Result) decode(header, content []byte) error {
	var w wireResult
	found, err := parse(header, &w, resultShape(), resultRoom)
	if err == nil {
		err = w.fill(r, content, found)
	}
	if err != nil {
		return err
	}
	return nil
}

func (w *wireResult) fill(r *Result, content []byte, found *extras) (err *Error) {
	if w == nil || w.Type != "result" {
		return Errorf(BadRequest, `the message is not of type "result"`)
	}
	*r = (*Result)(&w.resultFields).withPaths(unescapePath)
	r.Unknown = found.unknown
	r.originals = found.originals
	r.Stdout, err = decodeBytes("stdout", w.Stdout, w.StdoutEncoding)
	if err != nil {
		return err
	}
	r.Stderr, err = decodeBytes("stderr", w.Stderr, w.StderrEncoding)
	if err != nil {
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
			own = content[:step.ContentBytes:step.ContentBytes]
			content = content[step.ContentBytes:]
		}
		r.Results[i] = new(Result)
		if err := step.fill(r.Results[i], own, found.step(i)); err != nil {
			return err
		}
	}
	r.Content = content
	if len(content) == 0 {
		r.Content, err = decodeBytes("content", w.Content, w.Encoding)
	}
	return err
}
