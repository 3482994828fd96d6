//go:build linux

package owner

import (
	"slices"
	"testing"
)

func TestGitsFilesDoNotCrowdOutSource(t *testing.T) {
	got := summarize([]string{".git/logs/refs/heads/main", ".git/refs/heads/main", "a"})
	if want := []string{"a", "2 paths in .git/"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
