package fsguard

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/towline-dev/towline/fsguard/rules"
)

func TestExposureWarnings(t *testing.T) {
	files := fstest.MapFS{".env": {}, "web/.env": {}, "web/a/tls.key~": {}, "web/main.go": {}, "docs/a.md": {}}
	for i := range 100 {
		files[fmt.Sprintf("large/%d.pem", i)] = &fstest.MapFile{}
	}
	folder := t.TempDir()
	if err := os.CopyFS(folder, files); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		rule       string
		maxEntries int
		want       string
	}{
		{"none:/web", 1000, ""},
		// The search leaves out what the rule cannot reach, so this much is enough.
		{"write:/web", 50, `the agent can read and change "web/.env", "web/a/tls.key~". `},
		{"view:/large", 1000, `" and 90 more. `},
		{"read:/docs", 1000, "though no such file is there now"},
		{"read:**", 5, `can read ".env", and perhaps others, since the search did not finish`},
		{"read:/web/a", 5, "the search for such files did not finish"},
	} {
		rule, err := rules.Parse(c.rule, "--rule")
		if err != nil {
			t.Fatal(err)
		}
		set, err := rules.New("develop", rule)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(exposureWarnings(t.Context(), folder, set, c.maxEntries), "\n")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s:\n got %s\nwant %s", c.rule, got, c.want)
		}
	}
}
