package safetext

import "testing"

func TestNothingHidesOrMovesTheCursor(t *testing.T) {
	for text, want := range map[string]string{
		"é 日本 ok":            "é 日本 ok",
		"a\x1b[2K\rb\n":      `a\x1b[2K\rb\n`,
		"\u009b31m\x7f":      `\u{009b}31m\x7f`,
		"exe.\u202etxt":      `exe.\u{202e}txt`,
		"a\u200bb\u3164\xff": `a\u{200b}b\u{3164}\xff`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
	if got := Block("a\tb\n\x1b"); got != "a\tb\n\\x1b" {
		t.Errorf("Block gave %q", got)
	}
	if got := Short("ééé\n", 2); got != "éé… (+3 bytes)" {
		t.Errorf("Short gave %q", got)
	}
}
