//go:build linux

package delta

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const firstLine = `{"version":1}` + "\n"

func journalOf(t *testing.T, text string) (dir, path string) {
	dir = t.TempDir()
	path = filepath.Join(dir, journalName)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir, path
}

// openWithin opens a delta, and fails if that allocates more than limit bytes.
func openWithin(t *testing.T, dir string, limit int) (d *Delta, err error) {
	t.Helper()
	used := testenv.Allocated(func() { d, _, err = Open(dir) })
	if err == nil {
		t.Cleanup(d.Close)
	}
	if used > limit {
		t.Errorf("opening it allocated %d bytes, want at most %d", used, limit)
	}
	return d, err
}

func TestZerosAfterAPowerCutCostNoMemory(t *testing.T) {
	text := firstLine + `{"set":[{"path":"d","entry":{"mode":16877}}]}` + "\n"
	dir, path := journalOf(t, text)
	if err := os.Truncate(path, 128<<20); err != nil {
		t.Fatal(err)
	}
	d, err := openWithin(t, dir, 1<<20)
	if err != nil || d.Get("d") == nil {
		t.Fatalf("the entry was lost: %v", err)
	}
	if kept, _ := os.ReadFile(path); string(kept) != text {
		t.Errorf("%d bytes were kept, want %d", len(kept), len(text))
	}
}

func TestADamagedLineIsRefusedAtItsFirstBadItem(t *testing.T) {
	for _, item := range []string{"{}", "null", `{"path":"../x"}`, `{"path":"x","entry":{"mode":33188}}`} {
		text := firstLine + `{"set":[` + strings.Repeat(item+",", 100_000) + item + "]}\n"
		dir, _ := journalOf(t, text)
		_, err := openWithin(t, dir, len(text)+1<<20)
		if err == nil || !strings.Contains(err.Error(), "damaged at byte 14: bad ") {
			t.Errorf("%s gave %v", item, err)
		}
	}
}

func TestALineOverTheLimitIsRefusedUnread(t *testing.T) {
	dir, path := journalOf(t, firstLine+strings.Repeat(" ", 1<<20)+"{}\n")
	journal, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	_, err = (&Delta{dir: dir}).replayAll(journal, &loader{}, 1<<20)
	if err == nil || !strings.Contains(err.Error(), "at byte 14: a line is over 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestALineLongerThanTheBufferLoads(t *testing.T) {
	var items []string
	for i := range 5000 {
		items = append(items, fmt.Sprintf(`{"path":"d%%20%d","entry":{"mode":16877}}`, i))
	}
	dir, _ := journalOf(t, firstLine+`{"set":[`+strings.Join(items, ",")+"]}\n"+`{"set":[{"path":"d%200"}]}`+"\n{")
	d, err := openWithin(t, dir, 16<<20)
	if err != nil {
		t.Fatal(err)
	}
	if d.Len() != 4999 || d.Get("d 4999") == nil {
		t.Errorf("it has %d entries, want 4999", d.Len())
	}
}
