//go:build linux

package daemon

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/protocol"
)

func TestEncodedSizeIsACloseBound(t *testing.T) {
	for _, piece := range []string{"a", "é", "\u2028", "\x00", "\x7f", "\n\t\r\"\\<", "\xff"} {
		res := &protocol.Result{Content: []byte(strings.Repeat(piece, 1000))}
		data, _ := res.MarshalJSON()
		if got := encodedSize(res); got < len(data) || got > len(data)+64 {
			t.Errorf("%q: %d for %d bytes", piece, got, len(data))
		}
	}
}
