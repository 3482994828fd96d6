package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

var madeUp = Pair{Value: `made-up/CANARY+"<é>" %25\x?~`, Placeholder: "placeholder_1"}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestAValueIsHiddenInEachSpellingWhereverItIsCut(t *testing.T) {
	value, placeholder := madeUp.Value, madeUp.Placeholder
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	scrubber := New(madeUp)
	for echo, want := range map[string]string{
		value:                                   placeholder,
		value + value:                           placeholder + placeholder,
		value[:9] + value:                       value[:9] + placeholder,
		value[:9]:                               value[:9],
		url.QueryEscape(value):                  placeholder,
		url.PathEscape(value):                   placeholder,
		url.QueryEscape(url.PathEscape(value)):  placeholder,
		html.EscapeString(value):                placeholder,
		inJSON:                                  placeholder,
		strings.ReplaceAll(inJSON, "/", `\/`):   placeholder,
		strings.ReplaceAll(value, "CAN", "can"): placeholder,
		hex.EncodeToString([]byte(value)):       hex.EncodeToString([]byte(placeholder)),
		inBase64(value):                         inBase64(placeholder),
		url.QueryEscape(inBase64(value)):        inBase64(placeholder),

		strings.Trim(strconv.QuoteToASCII(value), `"`): placeholder,
	} {
		for cut := range len(echo) + 1 {
			pieces := stream{scrubber: scrubber}
			got := pieces.next(nil, []byte("("+echo[:cut]), true)
			got = pieces.next(got, []byte(echo[cut:]+")"), false)
			if string(got) != "("+want+")" {
				t.Errorf("%q, cut at %d, gave %q", echo, cut, got)
				break
			}
		}
	}
}

func TestAValueIsHiddenWithinLongerBase64(t *testing.T) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, before := range []string{"key=", "key: ", "key = "} {
			echo := encoding.EncodeToString([]byte(before + madeUp.Value + " and more"))
			decoded, _ := encoding.DecodeString(New(madeUp).Text(echo))
			if !strings.Contains(string(decoded), "laceholder") || strings.Contains(string(decoded), "CANARY") {
				t.Errorf("%s decodes to %q", echo, decoded)
			}
		}
	}
}

func TestOnlyWhatMayBeginAValueIsHeldBack(t *testing.T) {
	pieces := stream{scrubber: New(madeUp)}
	if got := pieces.next(nil, []byte("data: made\n\ndata: made-"), true); string(got) != "data: made\n\ndata: " {
		t.Errorf("it passed on %q", got)
	}
}

func BenchmarkScrub(b *testing.B) {
	scrubber := New(Pair{"sk-made-up-0123456789abcdefghij", "placeholder"})
	text := []byte(strings.Repeat(`{"name":"some package","version":"1.2.3","description":"a \"test\""}`, 1000))
	b.SetBytes(int64(len(text)))
	var out []byte
	for b.Loop() {
		out, _ = scrubber.scrub(out[:0], text, false)
	}
}
