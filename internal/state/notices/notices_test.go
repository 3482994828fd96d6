//go:build linux

package notices

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func boxWith(t *testing.T, content []byte) *Box {
	box := &Box{path: filepath.Join(t.TempDir(), "notices.json")}
	if err := os.WriteFile(box.path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return box
}

func TestVersion1Opens(t *testing.T) {
	content, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	text, err := boxWith(t, content).Take()
	if err != nil || text != "The owner undid changes to these paths: a, b and 3 more." {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestADamagedFileIsReportedOnce(t *testing.T) {
	box := boxWith(t, []byte("{"))
	if _, err := box.Take(); err == nil {
		t.Error("the damage was not reported")
	}
	if _, err := (&Box{path: box.path}).Take(); err != nil {
		t.Errorf("it is reported again: %v", err)
	}
}

func TestMuchNewsStaysBrief(t *testing.T) {
	box := &Box{path: filepath.Join(t.TempDir(), "notices.json")}
	for act := range keptNotices + 1 {
		var items []string
		for item := range 1000 {
			items = append(items, fmt.Sprint("path\n", item))
		}
		if err := box.Post(fmt.Sprint("Act ", act), items...); err != nil {
			t.Fatal(err)
		}
	}
	text, _ := box.Take()
	brief := len(text) < 1000 && !strings.Contains(text, "\n") && !strings.Contains(text, "Act 0")
	if !brief || !strings.HasPrefix(text, "The owner did more") || !strings.HasSuffix(text, "and 992 more.") {
		t.Errorf("got %q", text)
	}
}
