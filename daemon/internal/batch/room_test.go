package batch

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

func TestRoomAdmitsWhatMeasuringEachResultWould(t *testing.T) {
	step := &protocol.Request{Type: protocol.OpRead}
	for _, piece := range []string{"a", "\x00", "\xff"} {
		res := &protocol.Result{
			ID: strings.Repeat("\x01", protocol.MaxName), OK: true, Content: []byte(strings.Repeat(piece, 1000)),
			Size: new(int64(1 << 62)), SHA256: strings.Repeat("f", 64), Version: strings.Repeat("f", 50),
		}
		room, taken := resultRoom{left: 100_000}, 0
		for room.take(step, res) {
			taken++
		}
		if want := 100_000 / encodedSize(res); taken != want {
			t.Errorf("%q: %d results were admitted, want %d", piece, taken, want)
		}
	}
}
