package hosted

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The history follows renames and tells a file's versions apart by inode, and a copy has other inodes.
func TestARestoredHistoryKnowsTheNewFiles(t *testing.T) {
	h := host{Config{Disk: 1 << 20}}
	from, to := t.TempDir(), t.TempDir()
	_, err := h.Create(from, nil)
	must(t, err)
	running, err := h.Start(t.Context(), from, Policy{}, true)
	must(t, err)
	defer running.Close()
	_, err = running.Client().Upload(t.Context(), "file", bytes.NewReader([]byte("content")))
	must(t, err)

	var snapshot bytes.Buffer
	must(t, h.Snapshot(from, running, &snapshot))
	whole := snapshot.Bytes()
	if err := h.Restore(t.TempDir(), bytes.NewReader(whole[:len(whole)-2])); err == nil {
		t.Error("a snapshot that was cut short was restored")
	}
	must(t, h.Restore(to, &snapshot))

	s, err := locate(to)
	must(t, err)
	info, err := os.Stat(filepath.Join(s.Folder, "file"))
	must(t, err)
	record, err := os.ReadFile(filepath.Join(s.HistoryDir(), "commits/1/record"))
	must(t, err)
	if want := fmt.Appendf(nil, `"ino":%d,`, info.Sys().(*syscall.Stat_t).Ino); !bytes.Contains(record, want) {
		t.Errorf("the record lacks %s: %s", want, record)
	}
}
