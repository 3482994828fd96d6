package config

import (
	"fmt"
	"strings"
	"testing"
)

func repeated(count int, form string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, form, i)
	}
	return text.String()
}

// Each file ends in a syntax error, which only the decoder would report. That it goes
// unreported shows that the decoder, whose time is quadratic in keys, did not run.
func TestManyKeysAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	t.Chdir(t.TempDir())
	for content, want := range map[string]string{
		repeated(90_000, "k%d=1\n"):                        `t.toml:1: there is no setting "k0"`,
		repeated(90_000, "[t%d]\n"):                        `t.toml:1: there is no table "t0"`,
		"rule = {" + repeated(90_000, "k%d=1,") + "z=1}\n": `t.toml:1: a rule has a level and a pattern, and no "k0"`,
		strings.Repeat("rule.", 90_000) + "a = 1\n":        "t.toml:1: there is no setting",
		repeated(2000, "allow-host = 'h%d'\n"):             "t.toml has more than 1000 keys",
	} {
		if got := apply(content+"= =", nil); !strings.HasPrefix(got, want) {
			t.Errorf("%.20q gave %.200q", content, got)
		}
	}
}

func TestManyRulesKeepTheirLines(t *testing.T) {
	t.Chdir(t.TempDir())
	got := apply(repeated(5000, "[[rule]]\nlevel = 'none'\npattern = 'p%d'\n"), nil)
	if !strings.HasSuffix(got, " none:p4999@t.toml:15000") {
		t.Errorf("it ends in %q", got[max(0, len(got)-200):])
	}
}
