//go:build unix

package toolchain

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWatchListNoticesOnlyWhatThePlanDependsOn(t *testing.T) {
	for _, c := range []struct {
		name    string
		watched []string
		made    string
		want    bool
	}{
		{"a neighbour of an absent path", []string{"absent"}, "other", false},
		{"the absent path", []string{"absent", "also-absent"}, "absent", true},
		{"a directory on the way to it", []string{"absent/bin"}, "absent", true},
		{"an entry of a directory that was read first", []string{".", "absent"}, "other", true},
		{"an entry of a directory that was read last", []string{"absent", "."}, "other", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "dir")
			if err := os.Mkdir(dir, 0o755); err != nil {
				t.Fatal(err)
			}
			list := watchList{}
			for _, name := range c.watched {
				list.add(filepath.Join(dir, name))
			}
			// A new directory takes the old one's place, since a change time may be too coarse to differ.
			if err := os.Rename(dir, dir+".old"); err != nil {
				t.Fatal(err)
			}
			if err := os.MkdirAll(filepath.Join(dir, c.made), 0o755); err != nil {
				t.Fatal(err)
			}
			if got := list.changed(); got != c.want {
				t.Errorf("changed() = %v, want %v", got, c.want)
			}
		})
	}
}
