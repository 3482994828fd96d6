package dispatch

import (
	"context"
	"slices"
	"testing"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/protocol"
)

// FuzzRequest checks that any bytes get a readable result, in either mode, and
// that only valid requests reach the handler.
func FuzzRequest(f *testing.F) {
	for _, text := range []string{
		`{"type":"fs.write","id":"1","path":"a","content":"b"}`,
		`{"type":"batch","id":"2","requests":[{"type":"shell.exec","cmd":"x"},null]}`,
		`{"type":"cancel","id":"3","target":"1"}`,
	} {
		f.Add([]byte(text))
		f.Add(append([]byte{0, 0, 0, byte(len(text))}, text...))
	}
	d, err := Open(f.TempDir(), func(_ context.Context, req *protocol.Request) *protocol.Result {
		return &protocol.Result{OK: req.Validate() == nil, Message: "handled"}
	}, Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { d.Close() })
	room := func() int { return 200_000 }
	f.Fuzz(func(t *testing.T, data []byte) {
		var plain, sealed protocol.Result
		if err := plain.UnmarshalJSON(d.handlers().AnswerPlain(data, room)); err != nil {
			t.Error(err)
		}
		answer := d.serveSealed(t.Context(), data, link.Stamp{Mark: link.Mark(d.journal.Mark())})
		if err := sealed.UnmarshalBinary(slices.Concat(answer.Head, answer.Body)); err != nil {
			t.Error(err)
		}
		for _, result := range []protocol.Result{plain, sealed} {
			if !result.OK && (result.Error == "" || result.Error == protocol.Internal || result.Message == "") {
				t.Errorf("got %+v", result)
			}
		}
	})
}
