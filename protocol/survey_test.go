package protocol_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func repeated(item string, count int) string { return strings.Repeat(item+",", count-1) + item }

func numbered(count int) string {
	members := make([]string, count)
	for i := range members {
		members[i] = fmt.Sprintf(`"v%x":""`, i)
	}
	return strings.Join(members, ",")
}

func TestLimitsAreCheckedBeforeMemoryIsSpent(t *testing.T) {
	many := repeated("{}", 200_000)
	request, result := new(protocol.Request), new(protocol.Result)
	for name, c := range map[string]struct {
		into    message
		members string
		code    protocol.Code
	}{
		"steps":              {request, `"requests":[{"id":"step"},` + many + `]`, protocol.TooLarge},
		"steps in capitals":  {request, `"REQUESTS" : [` + many + `]`, protocol.TooLarge},
		"steps, escaped":     {request, `"r\u0065que\u017fts":[` + many + `]`, protocol.TooLarge},
		"steps after a text": {request, `"cmd":"\\\"]}\\","requests":[` + many + `]`, protocol.TooLarge},
		"steps, repeated":    {request, repeated(`"requests":[`+repeated("{}", 500)+`]`, 400), protocol.TooLarge},
		"steps in a step":    {request, `"requests":[{"requests":[` + many + `]}]`, protocol.BadRequest},
		"deep steps":         {request, strings.Repeat(`"requests":[{`, 4000) + strings.Repeat(`}]`, 4000), protocol.BadRequest},
		"env":                {request, `"env":{` + numbered(200_000) + `}`, protocol.TooLarge},
		"env of each step":   {request, `"requests":[` + repeated(`{"env":{`+numbered(300)+`}}`, 1000) + `]`, protocol.TooLarge},
		"unknown members":    {request, numbered(200_000), protocol.TooLarge},
		"results":            {result, `"results":[` + many + `]`, protocol.TooLarge},
		"entries":            {result, `"entries":[` + many + `]`, protocol.TooLarge},
		"context lines":      {result, `"matches":[{"after":[` + repeated(`""`, 500_000) + `]}]`, protocol.TooLarge},
		"entries of each":    {result, `"results":[` + repeated(`{"entries":[`+repeated("{}", 2000)+`]}`, 1000) + `]`, protocol.TooLarge},
	} {
		text := []byte(`{` + c.members + `,"type":"result","id":"outer"}`)
		packet := append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
		for form, decode := range map[string]func() error{
			"JSON":   func() error { return c.into.UnmarshalJSON(text) },
			"binary": func() error { return c.into.UnmarshalBinary(packet) },
		} {
			var err error
			spent := testenv.Allocated(func() { err = decode() })
			if !errors.Is(err, c.code) || spent > 8<<20 {
				t.Errorf("%s as %s: %d bytes took %d, and got %.200v", name, form, len(text), spent, err)
			}
			if c.into == request && request.ID != "outer" {
				t.Errorf("%s as %s: the refusal goes to %q", name, form, request.ID)
			}
		}
	}
}

func TestMessagesAtTheLimitsAreRead(t *testing.T) {
	step := `{"type":"shell.exec","cmd":"true","trace":1,"env":{` + numbered(100) + `}}`
	if _, err := accept([]byte(`{"type":"batch","id":"a","requests":[` + repeated(step, protocol.MaxBatch) + `]}`)); err != nil {
		t.Error(err)
	}
	listing := `{"type":"result","entries":[` + repeated("{}", protocol.MaxEntries) + `]}`
	if err := new(protocol.Result).UnmarshalJSON([]byte(listing)); err != nil {
		t.Error(err)
	}
}

func TestUnknownMembersSurviveBothForms(t *testing.T) {
	for text, into := range map[string]message{
		`{"type":"batch","id":"a","dry_run":true,"é\"":{"x": [1,"}",null]},"requests":[` +
			`{"type":"fs.write","path":"f","content":"x","only_if":9007199254740993},{"type":"fs.next","new":"n"}]}`: new(protocol.Request),
		`{"type":"result","id":"a","ok":true,"cost":1.50,"content":"c","entry":{"name":"f","owner":"me"},"results":[` +
			`{"type":"result","id":"1","ok":true,"content":"x","later":null},` +
			`{"type":"result","id":"2","ok":true,"matches":[{"path":"caf\u0000e9","column":3}]}]}`: new(protocol.Result),
	} {
		if err := into.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		packet, err := into.MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		if err := into.UnmarshalBinary(packet); err != nil {
			t.Fatal(err)
		}
		got, err := into.MarshalJSON()
		if err != nil || !reflect.DeepEqual(generic(t, string(got)), generic(t, text)) {
			t.Errorf("got %s (%v), want %s", got, err, text)
		}
	}
}

func generic(t *testing.T, text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestKeptMembersOverrideNoField(t *testing.T) {
	req, _ := accept([]byte(`{"type":"hello","id":"a","SCOPE":"theirs"}`))
	if req.Scope != "theirs" || req.Unknown != nil {
		t.Errorf("another spelling of a field was kept: %+v", req)
	}
	req.Unknown = map[string]json.RawMessage{"Scope": []byte(`"theirs"`)}
	if data, err := req.MarshalJSON(); err == nil {
		t.Errorf("a field was written twice: %s", data)
	}

	var res protocol.Result
	if err := res.UnmarshalJSON([]byte(`{"type":"result","events":[{"path":"old","by":"x"}]}`)); err != nil {
		t.Fatal(err)
	}
	res.Events[0].Path = "new"
	if data, _ := res.MarshalJSON(); strings.Contains(string(data), "old") {
		t.Errorf("an edit was lost: %s", data)
	}
}

// FuzzUnknownMembers holds the survey's reading of JSON to the standard library's.
func FuzzUnknownMembers(f *testing.F) {
	f.Add([]byte(`{"zz":[1, {"a":"\\"}] , "id":"x","z\u0079": -1e3 ,"zx":"\"}"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var req protocol.Request
		var members map[string]json.RawMessage
		if req.UnmarshalJSON(data) != nil || json.Unmarshal(data, &members) != nil {
			return
		}
		for name, want := range members {
			if strings.HasPrefix(name, "z") && string(req.Unknown[name]) != string(want) {
				t.Errorf("%s: %q is %s, want %s", data, name, req.Unknown[name], want)
			}
		}
	})
}
