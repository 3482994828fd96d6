package git

import "testing"

func TestConfigMergesBySection(t *testing.T) {
	const core, agents, owners = "[core]\n\tbare = false\n", "[branch \"x\"]\n\tremote = o\n", "[color]\n\tui = no\n"
	const windows = "\ufeff[core]\r\n\tbare = false\r\n"
	for name, c := range map[string]struct{ base, ours, theirs, want string }{
		"both add":           {core, core + owners, core + agents, core + owners + agents},
		"one removes":        {core + agents, core + agents + owners, core, core + owners},
		"a mark and CRLF":    {windows, windows + owners, windows + agents, windows + owners + agents},
		"no last line break": {core, core + "[color]\n\tui = no", core + agents, core + owners + agents},
		"one section":        {core, core + "\tpager = a\n", core + "\teditor = b\n", ""},
		"a repeated section": {core, core + owners + core, core + agents, ""},
		"a continued line":   {core, core + owners, core + "[a]\n\tb = \\\n[c]\n", ""},
	} {
		merged, clean := mergeSections([]byte(c.base), []byte(c.ours), []byte(c.theirs))
		if clean != (c.want != "") || clean && string(merged) != c.want {
			t.Errorf("%s: got %q, %t, want %q", name, merged, clean, c.want)
		}
	}
}
