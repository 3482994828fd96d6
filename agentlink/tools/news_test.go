//go:build linux

package tools_test

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
)

func TestAnyToolTellsOnceWhatTheOwnerUndid(t *testing.T) {
	var stateDir string
	m := newModel(t, nil, func(config *daemon.Config) { stateDir = config.StateDir })
	s, err := session.Locate(stateDir, m.Folder, "")
	if err != nil {
		t.Fatal(err)
	}
	for tool, input := range map[string]string{
		"read_file": `{"path":"a.txt"}`, "list_dir": `{}`, "grep": `{"pattern":"a"}`,
		"shell_exec": `{"cmd":"true"}`, "process_start": `{"cmd":"true"}`,
	} {
		m.sees("write_file", `{"path":"a.txt","content":"a"}`, "Saved")
		if _, err := owner.Do(t.Context(), s, owner.Request{Verb: owner.Undo}); err != nil {
			t.Fatal(err)
		}
		first, second := m.call(tool, input).Text, m.call(tool, input).Text
		const notice = "The owner undid changes to these paths: a.txt."
		if strings.Count(first, notice) != 1 || strings.Contains(second, notice) {
			t.Errorf("%s gave %q, and then %q", tool, first, second)
		}
	}
}
