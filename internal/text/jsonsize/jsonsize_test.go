package jsonsize

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTextIsWhatJSONWrites(t *testing.T) {
	for _, text := range []string{"", "a<é\x7f", "\"\\\n\r\t", "\x00\x1f", "—…‧", "\u2028a\u2029"} {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(text); err != nil {
			t.Fatal(err)
		}
		if want := out.Len() - len("\"\"\n"); Text(text) != want || Text([]byte(text)) != want {
			t.Errorf("%q: %d and %d, want %d", text, Text(text), Text([]byte(text)), want)
		}
	}
}
