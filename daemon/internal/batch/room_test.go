package batch

import (
	"context"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon/internal/family"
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

func TestABatchDropsAtMostOneRead(t *testing.T) {
	const size = 3 << 20
	for piece, want := range map[string]struct{ loaded, sent int }{"a": {9, 9}, "\x00": {2, 1}} {
		content := []byte(strings.Repeat(piece, size))
		c := reads(100)
		c.InTurn = true
		loaded, sent := 0, 0
		err := Run(t.Context(), c, func(_ context.Context, step *family.Call) {
			if err := step.Fits(size); err != nil {
				step.Result = protocol.Failure(step.ID, err)
				return
			}
			loaded++
			step.Result = &protocol.Result{OK: true, Content: content}
		})
		for _, res := range c.Result.Results {
			if res.OK {
				sent++
			}
		}
		if err != nil || loaded != want.loaded || sent != want.sent {
			t.Errorf("%q: %d loaded and %d sent (%v), want %+v", piece, loaded, sent, err, want)
		}
	}
}
