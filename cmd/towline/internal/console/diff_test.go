//go:build linux

package console

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/state/review"
)

func TestALineIsPairedWithTheOneMadeFromIt(t *testing.T) {
	for _, c := range []struct{ old, now, want string }{
		{"a = f(one, two)\n", "a = f(uno, two)\n", "a = f(|one|, two) > a = f(|uno|, two)"},
		{
			"import { load } from './store'\n",
			"import { Filter } from './Filter'\nimport { load } from './storage'\n",
			" > import { Filter } from './Filter'\n" +
				"import { load } from './|store|' > import { load } from './|storage|'",
		},
		{"nothing alike\n", "x := 1\n", "nothing alike > x := 1"},
		{"say(a b, end)\n", "say(c d, end)\n", "say(|a b|, end) > say(|c d|, end)"},
		{"name = 'x'\n", "name = '\u202ex'\n", `name = '||x' > name = '|\u{202e}|x'`},
	} {
		var rows []string
		for _, row := range showDiff(review.Diff{Old: c.old, New: c.now}).Rows {
			var sides [2]string
			for i, side := range []*diffLine{row.Old, row.New} {
				if side != nil {
					sides[i] = strings.Join(side.Parts, "|")
				}
			}
			rows = append(rows, sides[0]+" > "+sides[1])
		}
		if got := strings.Join(rows, "\n"); got != c.want {
			t.Errorf("got\n%s\nwant\n%s", got, c.want)
		}
	}
}
