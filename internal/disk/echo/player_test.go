//go:build linux

package echo

import (
	"errors"
	"os"
	"testing"
)

func TestPlayerDoesNothingUnlessTheServerKnowsIt(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/file", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"", "key"} {
		err := new(Player).Play(dir, Step{Key: key, Op: Delete, Path: "file"})
		if !errors.Is(err, ErrUnknownThread) {
			t.Errorf("with the key %q: %v", key, err)
		}
	}
	if _, err := os.Stat(dir + "/file"); err != nil {
		t.Error(err)
	}
}

func TestPlayerFollowsNoLinkOutOfTheMount(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	err := errors.Join(os.Mkdir(dir+"/key", 0o755), os.Symlink(outside, dir+"/link"), os.Mkdir(outside+"/kept", 0o755))
	if err != nil {
		t.Fatal(err)
	}
	if err := new(Player).Play(dir, Step{Key: "key", Op: Delete, Path: "link/kept", IsDir: true}); err == nil {
		t.Error("a directory outside was removed")
	}
}
