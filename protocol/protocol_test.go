package protocol_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/towline-dev/towline/protocol"
)

type vector struct{ Wire, ID, Error, Says string }

func vectors(t testing.TB) (all []vector) {
	data, err := os.ReadFile("testdata/requests.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var v vector
		if err := json.Unmarshal(line, &v); err != nil {
			t.Fatal(err)
		}
		all = append(all, v)
	}
	return all
}

func accept(data []byte) (*protocol.Request, error) {
	var req protocol.Request
	if err := req.UnmarshalJSON(data); err != nil {
		return &req, err
	}
	return &req, req.Validate()
}

func TestRequestVectors(t *testing.T) {
	oversize := `{"type":"fs.write","path":"f","content":"` + strings.Repeat("a", protocol.MaxMessage) + `","id":"big"}`
	for _, v := range append(vectors(t),
		vector{oversize, "big", "too_large", "fs.upload"},
		vector{"{\"type\":\"fs.write\",\"id\":\"a\",\"path\":\"f\",\"content\":\"caf\xe9\"}", "a", "bad_request", "UTF-8"},
	) {
		req, err := accept([]byte(v.Wire))
		if req.ID != v.ID {
			t.Errorf("%.100s: id %q, want %q", v.Wire, req.ID, v.ID)
		}
		if v.Error == "" && err != nil {
			t.Errorf("%.100s: %v", v.Wire, err)
		}
		if v.Error != "" && (!errors.Is(err, protocol.Code(v.Error)) || !strings.Contains(err.Error(), v.Says)) {
			t.Errorf("%.100s: got %v, want %s saying %q", v.Wire, err, v.Error, v.Says)
		}
	}
}

func TestResultsAsDocumented(t *testing.T) {
	for want, result := range map[string]protocol.Result{
		`{"type":"result","id":"req_1","ok":true,"content":"a<b\n"}`:                         {ID: "req_1", OK: true, Content: []byte("a<b\n")},
		`{"type":"result","id":"req_1","ok":true,"content":""}`:                              {ID: "req_1", OK: true, Content: []byte{}},
		`{"type":"result","id":"req_1","ok":true,"content":"/w==","encoding":"base64"}`:      {ID: "req_1", OK: true, Content: []byte{0xff}},
		`{"type":"result","id":"req_2","ok":true}`:                                           {ID: "req_2", OK: true},
		`{"type":"result","id":"req_3","ok":true,"entries":[]}`:                              {ID: "req_3", OK: true, Entries: []protocol.Entry{}},
		`{"type":"result","id":"req_4","ok":true,"exit_code":0,"stdout":"Hi\n","stderr":""}`: {ID: "req_4", OK: true, Stdout: []byte("Hi\n"), Stderr: []byte{}, ExitCode: new(0)},
		`{"type":"result","id":"req_4","ok":false,"error":"timeout"}`:                        {ID: "req_4", Error: protocol.Timeout},
	} {
		if got, err := result.MarshalJSON(); err != nil || string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

type message interface {
	MarshalJSON() ([]byte, error)
	UnmarshalJSON([]byte) error
	MarshalBinary() ([]byte, error)
	UnmarshalBinary([]byte) error
}

func TestAnyBytesSurviveBothForms(t *testing.T) {
	const name = "caf\xe9/\ufffd\xff"
	raw := []byte("\x00\xc3\xff")
	for _, sent := range []message{
		&protocol.Request{Type: protocol.OpWrite, ID: "a", Path: name, Content: raw, Mode: 0o755},
		&protocol.Request{Type: protocol.OpWrite, ID: "a", Path: "empty", Content: []byte{}},
		&protocol.Request{Type: protocol.OpBatch, ID: "a", Requests: []*protocol.Request{
			{Type: protocol.OpExec, Cmd: "cat", Cwd: name, Stdin: raw},
			{Type: protocol.OpWrite, Path: "f", Content: raw},
		}},
		&protocol.Result{ID: "a", OK: true, Content: raw, Stderr: raw, Entry: &protocol.Entry{Name: name, Target: name},
			Effects: protocol.Effects{Changed: []string{name}}, Commits: []protocol.Commit{{Changed: []string{name}}},
			Results: []*protocol.Result{{Content: raw, Paths: []string{name}, Hello: &protocol.Hello{OS: "linux"}}, {Content: []byte{}}, {}, {Content: []byte("b")}}},
	} {
		for _, form := range []struct {
			write func(message) ([]byte, error)
			read  func(message, []byte) error
		}{{message.MarshalJSON, message.UnmarshalJSON}, {message.MarshalBinary, message.UnmarshalBinary}} {
			data, err := form.write(sent)
			if err != nil {
				t.Fatal(err)
			}
			got := reflect.New(reflect.TypeOf(sent).Elem()).Interface().(message)
			if err := form.read(got, data); err != nil || !reflect.DeepEqual(got, sent) {
				t.Errorf("%q came back as %+v (%v)", data, got, err)
			}
		}
	}
}

func TestOnlyBatchesWithEffectsAreJournaled(t *testing.T) {
	batch := &protocol.Request{Type: protocol.OpBatch, Requests: []*protocol.Request{{Type: protocol.OpRead}}}
	if batch.HasEffects() {
		t.Error("a batch of reads has effects")
	}
	batch.Requests = append(batch.Requests, &protocol.Request{Type: protocol.OpRemove})
	if !batch.HasEffects() {
		t.Error("a batch with a removal has no effects")
	}
}

func ExampleResult_Err() {
	var result protocol.Result
	_ = result.UnmarshalJSON([]byte(`{"type":"result","id":"1","ok":false,"error":"not_found","message":"a.txt does not exist"}`))
	err := result.Err()
	fmt.Println(err, errors.Is(err, fs.ErrNotExist), errors.Is(err, protocol.NotFound), errors.Is(err, fs.ErrPermission))
	// Output: a.txt does not exist true true false
}

func FuzzRequest(f *testing.F) {
	for _, v := range vectors(f) {
		f.Add([]byte(v.Wire))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = new(protocol.Request).UnmarshalBinary(data)
		req, err := accept(data)
		if err != nil {
			if code := protocol.Failure("", err).Error; code == protocol.Internal {
				t.Fatalf("%q failed without a code: %v", data, err)
			}
			return
		}
		packed, err := req.MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		var again protocol.Request
		if err := again.UnmarshalBinary(packed); err != nil || again.Validate() != nil || again.Path != req.Path {
			t.Fatalf("%q did not survive: %+v, %v", data, again, err)
		}
	})
}

func FuzzResult(f *testing.F) {
	f.Add([]byte(`{"type":"result","id":"a","ok":true,"results":[{"type":"result","stdout":"/w==","stdout_encoding":"base64"},null]}`))
	f.Add([]byte("\x00\x00\x00\x41" + `{"type":"result","results":[{"type":"result","content_bytes":9}]}raw`))
	f.Add([]byte("\x00\x00\x00\x11{\"type\":\"result\"}raw"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var result protocol.Result
		if result.UnmarshalJSON(data) != nil && result.UnmarshalBinary(data) != nil {
			return
		}
		if _, err := result.MarshalJSON(); err != nil {
			t.Fatalf("%q was read but cannot be written: %v", data, err)
		}
	})
}
