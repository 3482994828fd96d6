//go:build linux

package daemon

import (
	"testing"
	"time"

	"github.com/towline-dev/towline/protocol"
)

func TestWorkWithoutALabelIsGroupedByItsPauses(t *testing.T) {
	var u unlabelled
	now := time.Now()
	taskAfter := func(pause time.Duration, op, label string) string {
		now = now.Add(pause)
		return u.labelled(&protocol.Request{Type: op, Task: label}, now).Task
	}
	first := taskAfter(0, protocol.OpWrite, "")
	if next := taskAfter(taskGap, protocol.OpExec, ""); first == "" || next != first {
		t.Errorf("one stretch of work has the tasks %q and %q", first, next)
	}
	if label := taskAfter(taskGap, protocol.OpWrite, "mine"); label != "mine" {
		t.Errorf("a label became %q", label)
	}
	if label := taskAfter(0, protocol.OpChangesUndo, ""); label != "" {
		t.Errorf("an undo of the latest commit became one of the task %q", label)
	}
	if next := taskAfter(time.Second, protocol.OpWrite, ""); next == first {
		t.Error("a long pause started no new task")
	}
}
