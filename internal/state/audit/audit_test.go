package audit

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func drain(t *testing.T, r *Reader) (lines []string) {
	t.Helper()
	for {
		line, err := r.Next()
		if err == io.EOF {
			return lines
		}
		must(t, err)
		lines = append(lines, strings.TrimSpace(string(line)))
	}
}

func reader(t *testing.T, dir string) *Reader {
	r := NewReader(dir)
	t.Cleanup(r.Close)
	return r
}

func TestAFollowerMissesNothingAcrossRotation(t *testing.T) {
	dir := filepath.Join(t.TempDir(), Dir)
	log, follower := New(dir), reader(t, dir)
	defer log.Close()
	log.fileSize = 40
	if _, err := os.Stat(dir); err == nil {
		t.Error("the log was made before its first event")
	}
	var seen []string
	for i := range 300 {
		must(t, log.Write(i))
		if i%23 == 0 {
			seen = append(seen, drain(t, follower)...)
		}
	}
	if seen = append(seen, drain(t, follower)...); len(seen) != 300 {
		t.Fatalf("saw %d of 300 events", len(seen))
	}
	for i, line := range seen {
		if line != fmt.Sprint(i) {
			t.Fatalf("event %d is %s", i, line)
		}
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) < 2 {
		t.Errorf("there are %d files", len(entries))
	}
	for _, entry := range entries {
		if info, _ := entry.Info(); info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
	}
}

func TestABurstCannotQuietlyPushOutRecentEvents(t *testing.T) {
	dir := t.TempDir()
	log := New(dir)
	defer log.Close()
	log.fileSize = 1 // one event a file
	for i := range mostFiles {
		must(t, log.Write(i))
	}
	if lines := drain(t, reader(t, dir)); len(lines) != mostFiles {
		t.Fatalf("%d events are kept", len(lines))
	}
	if err := log.Write("more"); err == nil || !strings.Contains(err.Error(), "dropped") {
		t.Errorf("dropping a recent event gave %v", err)
	}
	numbers, _ := list(dir)
	for _, number := range numbers {
		must(t, os.Chtimes(fileName(dir, number), time.Time{}, time.Now().Add(-youth)))
	}
	must(t, log.Write("a week later"))
	if left, _ := list(dir); len(numbers) != mostFiles || len(left) != keptFiles {
		t.Errorf("%d young files were kept, and %d old ones", len(numbers), len(left))
	}
}

func TestVersionOneContinuesAfterATornLine(t *testing.T) {
	dir := t.TempDir()
	fixture, err := os.ReadFile("testdata/v1/000001.jsonl")
	must(t, err)
	must(t, os.WriteFile(fileName(dir, 1), append(fixture, `{"event":"req`...), 0o600))
	log := New(dir)
	must(t, log.Write("after"))
	must(t, log.Close())
	if lines := drain(t, reader(t, dir)); len(lines) != 5 || !strings.Contains(lines[2], "allowed once") || lines[4] != `"after"` {
		t.Errorf("read %q", lines)
	}
}

func TestANewerVersionIsRefusedAndLeftAlone(t *testing.T) {
	dir, newer := t.TempDir(), "{\"version\":2}\n"
	must(t, os.WriteFile(fileName(dir, 1), []byte(newer), 0o600))
	log := New(dir)
	must(t, log.Write(1))
	must(t, log.Close())
	if now, _ := os.ReadFile(fileName(dir, 1)); string(now) != newer {
		t.Errorf("it now holds %q", now)
	}
	if _, err := reader(t, dir).Next(); err == nil || !strings.Contains(err.Error(), "upgrade Towline") {
		t.Errorf("reading gave %v", err)
	}
}

func TestAFailureIsReportedOnceAndWritingRecovers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), Dir)
	must(t, os.WriteFile(dir, nil, 0o600))
	log := New(dir)
	defer log.Close()
	if log.Write(1) == nil {
		t.Error("the failure was not reported")
	}
	must(t, log.Write(2))
	must(t, os.Remove(dir))
	must(t, log.Write(3))
	if lines := drain(t, reader(t, dir)); len(lines) != 1 || lines[0] != "3" {
		t.Errorf("read %q", lines)
	}
}

func TestADamagedFileIsSkippedInBoundedMemory(t *testing.T) {
	const hole = 16 * maxLine
	dir := t.TempDir()
	for number, start := range []string{"", "{\"version\":1}\n"} {
		file, err := os.Create(fileName(dir, number+1))
		must(t, err)
		_, err = file.WriteString(start)
		must(t, err)
		_, err = file.WriteAt(fmt.Appendf(nil, "\n%d\n", number), hole)
		must(t, err)
		must(t, file.Close())
	}
	var events []string
	spent := testenv.Allocated(func() { events = drain(t, reader(t, dir)) })
	if fmt.Sprint(events) != "[0 1]" || spent > hole {
		t.Errorf("got %.100q for %d MiB", events, spent>>20)
	}
}
