package safetext

import "testing"

func TestWithoutPairings(t *testing.T) {
	const half = "AJkA-1234567890abcdefghij_KLMNOP"
	for text, want := range map[string]string{
		"the folder towline1_" + half + " does not exist":  "the folder towline1_… does not exist",
		`"towline1_` + half + `\r\n  xyz" is not a level`:  `"towline1_…" is not a level`,
		"open towline2_" + half + "\n" + half + ": no":     "open towline2_…: no",
		"towline1_" + half + " " + half + " is too long":   "towline1_… is too long",
		`there is no setting "towline1-` + half + `"`:      `there is no setting "towline1_…"`,
		"a pairing starts with towline1_; see towline-app": "a pairing starts with towline1_; see towline-app",
	} {
		if got := WithoutPairings(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}
