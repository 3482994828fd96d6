package ops_test

import (
	"os"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

func TestEveryRowIsConsistent(t *testing.T) {
	manual, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	// These only end what the agent itself started, or are themselves a question.
	unasked := map[string]bool{
		protocol.OpShellClose: true, protocol.OpProcSignal: true, protocol.OpBrowserClose: true,
		protocol.OpDesktopStop: true, protocol.OpAccessRequest: true,
	}
	empty := ops.FieldsOf(new(protocol.Request))
	for _, name := range ops.Names() {
		op := ops.Of(name)
		// Each of these panics on a field that requests do not have.
		op.Subject(empty)
		op.Routine(empty)
		for _, need := range op.Needs {
			for field := range strings.SplitSeq(need, "|") {
				empty.Has(field)
			}
		}
		if op.Effects && op.Access == ops.Reads {
			t.Errorf("%s has effects, and a viewer may send it", name)
		}
		if op.Effects && op.Approval == ops.Never && !unasked[name] {
			t.Errorf("%s has effects, and the owner is never asked", name)
		}
		if !strings.Contains(string(manual), "| `"+name+"` |") {
			t.Errorf("docs/protocol.md has no row for %s", name)
		}
	}
}

func TestAnUnknownOperationFailsClosed(t *testing.T) {
	op, known := ops.Find("fs.later")
	if known || op.Access != ops.Writes || op.Approval != ops.Ask {
		t.Errorf("got %+v, known: %v", op, known)
	}
}

func TestSubjects(t *testing.T) {
	for want, req := range map[string]*protocol.Request{
		"a -> b":            {Type: protocol.OpRename, Path: "a", To: "b"},
		"x":                 {Type: protocol.OpGrep, Pattern: "x"},
		"port 80":           {Type: protocol.OpDial, Port: 80},
		"2 steps":           {Type: protocol.OpBatch, Requests: make([]*protocol.Request, 2)},
		"c":                 {Type: protocol.OpProcRead, Target: "c"},
		"the latest commit": {Type: protocol.OpChangesUndo},
		"":                  {Type: protocol.OpShellOpen, Path: "decoy"},
	} {
		if got := ops.Of(req.Type).Subject(ops.FieldsOf(req)); got != want {
			t.Errorf("%s: got %q, want %q", req.Type, got, want)
		}
	}
}
