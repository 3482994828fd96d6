// Package deploy checks quickly that its files keep up with the gateway. `make test-cluster` runs them for real.
package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// read joins the files that the patterns match, less tests.
func read(t *testing.T, patterns ...string) string {
	t.Helper()
	var text strings.Builder
	for _, pattern := range patterns {
		files, _ := filepath.Glob(pattern)
		if len(files) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, file := range files {
			if strings.Contains(filepath.Base(file), "_test.") {
				continue
			}
			content, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			text.Write(content)
		}
	}
	return text.String()
}

// A renamed metric would silence its alert, and a renamed option would fall back to its default.
func TestTheGatewayHasEveryNameThatIsUsed(t *testing.T) {
	source := read(t, "../cmd/towline-gateway/internal/*/*.go")
	for _, metric := range regexp.MustCompile(`towline_[a-z_]+`).FindAllString(read(t, "monitoring/*"), -1) {
		if !strings.Contains(source, `"`+strings.TrimSuffix(metric, "_bucket")+`"`) {
			t.Errorf("the gateway has no metric %s", metric)
		}
	}
	manifests := read(t, "compose/*.yaml", "kubernetes/*/*.yaml")
	for _, found := range regexp.MustCompile(`TOWLINE_([A-Z0-9_]+)`).FindAllStringSubmatch(manifests, -1) {
		option := strings.ReplaceAll(strings.ToLower(found[1]), "_", "-")
		if !strings.Contains(source, `"`+option+`"`) {
			t.Errorf("the gateway has no option --%s for %s", option, found[0])
		}
	}
}
