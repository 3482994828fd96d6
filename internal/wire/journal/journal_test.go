package journal

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const fixtureSegment = "0000000000000003.log"

var fixtureMark = Mark{Epoch: 77, Position: 3}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Journal {
	t.Helper()
	j, err := Open(dir)
	check(t, err)
	t.Cleanup(j.closeFiles)
	return j
}

// fixture copies a journal in which request 1 has ended and request 2 has not.
func fixture(t *testing.T) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	return dir
}

func TestFixtureOfVersion1(t *testing.T) {
	j := open(t, fixture(t))
	fingerprint, begun := j.Fingerprint(Digest{2})
	_, invented := j.Fingerprint(Digest{3})
	if string(j.Result(Digest{1})) != "first result" || !begun || fingerprint != (Digest{102}) ||
		j.Result(Digest{2}) != nil || invented {
		t.Errorf("the entries are %v", j.entries)
	}
	if !j.Vouches(fixtureMark) || j.Vouches(Mark{77, 2}) || j.Vouches(Mark{77, 4}) || j.Vouches(Mark{78, 3}) {
		t.Errorf("the journal at %v vouches wrongly", j.Mark())
	}
}

func TestNewerVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, stateName), []byte(`{"version":2}`), 0o600))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestEpochEndsOnlyWhenRecordsMayBeLost(t *testing.T) {
	defer func(original func() string) { bootID = original }(bootID)
	for _, c := range []struct {
		name, before, after string
		closed, vouches     bool
	}{
		{"restart", "a", "a", true, true},
		{"kill", "a", "a", false, true},
		{"reboot", "a", "b", true, true},
		{"power cut", "a", "b", false, false},
		{"crash where boots have no id", "", "", false, false},
	} {
		dir := t.TempDir()
		bootID = func() string { return c.before }
		j := open(t, dir)
		mark, large := j.Mark(), bytes.Repeat([]byte("x"), 100_000)
		check(t, j.End(Digest{1}, Digest{}, large))
		check(t, j.End(Digest{2}, Digest{}, []byte("small")))
		if c.closed {
			check(t, j.Close())
		}
		bootID = func() string { return c.after }
		j = open(t, dir)
		if j.Vouches(mark) != c.vouches || !bytes.Equal(j.Result(Digest{1}), large) ||
			string(j.Result(Digest{2})) != "small" {
			t.Errorf("%s: vouches is %v, with entries %v", c.name, j.Vouches(mark), j.entries)
		}
	}
}

func TestNoDamageMakesARequestLookNew(t *testing.T) {
	whole, err := os.ReadFile(filepath.Join("testdata/v1", fixtureSegment))
	check(t, err)
	reopen := func(segment []byte) *Journal {
		dir := fixture(t)
		check(t, os.WriteFile(filepath.Join(dir, fixtureSegment), segment, 0o600))
		return open(t, dir)
	}
	for i := 0; i < len(whole); i += 7 {
		damaged := bytes.Clone(whole)
		damaged[i] ^= 0x10
		j := reopen(damaged)
		for _, key := range []Digest{{1}, {2}} {
			if _, found := j.Fingerprint(key); !found && j.Vouches(fixtureMark) {
				t.Errorf("damage at byte %d hides request %d", i, key[0])
			}
		}
		if result := j.Result(Digest{1}); result != nil {
			t.Errorf("damage at byte %d gives the result %q", i, result)
		}
	}
	for _, size := range []int{2*headerSize + 1, 3 * headerSize, len(whole) - 1} {
		j := reopen(whole[:size])
		check(t, j.End(Digest{2}, Digest{}, []byte("second")))
		check(t, j.Close())
		j = open(t, j.dir)
		if _, found := j.Fingerprint(Digest{1}); !found || j.Result(Digest{1}) != nil ||
			string(j.Result(Digest{2})) != "second" || !j.Vouches(fixtureMark) {
			t.Errorf("a write cut at byte %d left %v", size, j.entries)
		}
	}
	dir := fixture(t)
	check(t, os.Remove(filepath.Join(dir, fixtureSegment)))
	if j := open(t, dir); j.Mark().Epoch == fixtureMark.Epoch {
		t.Error("the epoch outlived its records")
	}
}

func TestSizeIsBounded(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "journal")
	j := open(t, dir)
	first := j.Mark()
	key := func(i int) Digest { return Digest{byte(i), byte(i >> 8), byte(i >> 16)} }
	const count = maxSegments*segmentRecords + 1
	for i := range count {
		if i == count-1 && !j.Vouches(first) {
			t.Error("records were dropped early")
		}
		check(t, j.Begin(key(i), Digest{}))
	}
	_, oldest := j.Fingerprint(key(segmentRecords - 1))
	_, kept := j.Fingerprint(key(segmentRecords))
	files, err := os.ReadDir(dir)
	if check(t, err); oldest || !kept || j.Vouches(first) || j.VouchesForLast(time.Hour) ||
		len(files) != maxSegments+1 {
		t.Errorf("%d entries in %d files", len(j.entries), len(files))
	}
	for _, name := range []string{".", files[0].Name(), stateName} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}
}

func TestOldRecordsExpire(t *testing.T) {
	for age, want := range map[time.Duration]bool{maxAge - time.Hour: true, maxAge + time.Hour: false} {
		dir, then := fixture(t), time.Now().Add(-age)
		check(t, os.Chtimes(filepath.Join(dir, fixtureSegment), then, then))
		j := open(t, dir)
		if _, found := j.Fingerprint(Digest{1}); found != want || j.Vouches(fixtureMark) != want {
			t.Errorf("after %v: found is %v", age, found)
		}
	}
}
