//go:build linux

package session

import (
	"os"
	"testing"
)

func TestAPolicyWithAGitDirectoryHasVersion2(t *testing.T) {
	s := Session{Root: t.TempDir(), Folder: "/home/owner/app", Name: DefaultName}
	if err := os.CopyFS(s.Path("."), os.DirFS("testdata/v2-gitdir")); err != nil {
		t.Fatal(err)
	}
	policy, err := s.Policy()
	if err != nil || policy.GitDir != "/home/owner/main/.git" {
		t.Fatalf("read %+v: %v", policy, err)
	}
	if err := s.SavePolicy(Policy{GitDir: "/elsewhere"}); err != nil {
		t.Fatal(err)
	}
	if saved, err := s.Policy(); err != nil || saved.Version != 2 {
		t.Errorf("saved %+v: %v", saved, err)
	}
}
