//go:build linux

package session

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

func TestOpensTheStateOfVersion1(t *testing.T) {
	s := Session{Root: t.TempDir(), Folder: "/home/owner/app", Name: DefaultName}
	if err := os.CopyFS(s.Root, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	lock, err := s.Lock()
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := s.Lock(); !errors.Is(err, ErrRunning) {
		t.Errorf("a second lock gave %v", err)
	}

	policy, err := s.Policy()
	if err != nil {
		t.Fatal(err)
	}
	config, err := s.Workspace(policy)
	if err != nil || !config.Review || config.Rules.Level("data/x", false) != rules.None || config.Rules.Level("towline.toml", false) != rules.Read {
		t.Errorf("policy %+v: %v", policy, err)
	}
	link, _ := s.Link()
	if p, err := pairing.Parse(link.Pairing); err != nil || p.Session != "fixture" || link.RelayAddress != "127.0.0.1:4000" {
		t.Errorf("link %+v: %v", link, err)
	}
	if keys, err := s.Allowed(); len(keys) != 1 {
		t.Errorf("allowed %v: %v", keys, err)
	}
}

func TestRefusesANewerLayout(t *testing.T) {
	s := Session{Root: t.TempDir(), Folder: "/app", Name: DefaultName}
	if err := os.WriteFile(filepath.Join(s.Root, "format.json"), []byte(`{"version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Lock(); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestALinkLeadsToTheSameSession(t *testing.T) {
	dir, _ := beneath.Resolve(t.TempDir())
	real, link := filepath.Join(dir, "real"), filepath.Join(dir, "link")
	if err := errors.Join(os.Mkdir(real, 0o700), os.Symlink("real", link)); err != nil {
		t.Fatal(err)
	}
	if s, err := Locate("/state", link+"/", ""); err != nil || s.Folder != real {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := Locate("/state", real, "../other"); err == nil {
		t.Error("a name may leave the state directory")
	}
	// The state is inside the folder, though its path does not look so.
	s, _ := Locate(filepath.Join(link, "state"), real, "")
	if _, err := s.Lock(); err == nil || !strings.Contains(err.Error(), "own state") {
		t.Errorf("got %v", err)
	}
	if routes, _ := Routes(filepath.Join(link, "f")); !slices.Equal(routes, []string{link, filepath.Join(real, "f")}) {
		t.Errorf("routes: %v", routes)
	}
}

func TestAPolicyWithWritablePathsHasVersion2(t *testing.T) {
	s := Session{Root: t.TempDir(), Folder: "/home/owner/app", Name: DefaultName}
	if err := os.CopyFS(s.Path("."), os.DirFS("testdata/v2")); err != nil {
		t.Fatal(err)
	}
	policy, err := s.Policy()
	if err != nil {
		t.Fatal(err)
	}
	set, err := policy.RuleSet()
	if err != nil || set.Level("web/a", false) != rules.Write || set.Level("lib/a", false) != rules.Read {
		t.Errorf("policy %+v: %v", policy, err)
	}
	for version, write := range map[int][]string{1: nil, 2: {"lib"}} {
		if err := s.SavePolicy(Policy{Write: write}); err != nil {
			t.Fatal(err)
		}
		if saved, err := s.Policy(); err != nil || saved.Version != version {
			t.Errorf("with %q it saved %+v: %v", write, saved, err)
		}
	}
}

// Earlier releases call flock(2) on the same file, and one may still be running.
func TestTheLockExcludesAnEarlierRelease(t *testing.T) {
	s := Session{Root: t.TempDir(), Folder: "/app", Name: DefaultName}
	lock, err := s.Lock()
	if err != nil {
		t.Fatal(err)
	}
	earlier, err := os.Open(s.Path("lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer earlier.Close()
	take := func() error { return syscall.Flock(int(earlier.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }
	if take() == nil {
		t.Fatal("both hold the lock")
	}
	if err := errors.Join(lock.Close(), take()); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Lock(); !errors.Is(err, ErrRunning) {
		t.Errorf("got %v", err)
	}
}
