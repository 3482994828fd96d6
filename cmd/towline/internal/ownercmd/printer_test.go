//go:build linux

package ownercmd

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/protocol"
)

func TestJSONIsExactAndSafeInATerminal(t *testing.T) {
	const text = "é\x1b\x7f\u009b2J\u202e\U000e0041\n"
	var out strings.Builder
	var back string
	if err := printJSON(&out, text); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != text {
		t.Fatalf("%q came back as %q: %v", text, back, err)
	}
	if want := `"é\u001b\u007f\u009b2J\u202e\udb40\udc41\n"` + "\n"; out.String() != want {
		t.Errorf("printed %q", out.String())
	}
}

func TestAStalledTerminalHoldsLittle(t *testing.T) {
	p := newPrinter(io.Discard, false) // never started
	event := daemon.Event{Kind: daemon.EventRequest, Subject: strings.Repeat("x", protocol.MaxCommand)}
	for range 100 {
		p.add(event)
	}
	if queued := len(p.events); queued*protocol.MaxCommand != queuedBytes || p.skipped.Load() != int64(100-queued) {
		t.Errorf("%d events are queued and %d skipped", queued, p.skipped.Load())
	}
}
