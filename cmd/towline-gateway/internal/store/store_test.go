package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDir(t *testing.T, root string) *Dir {
	t.Helper()
	d, err := OpenDir(root)
	must(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func identity(id, user, key, request string) Identity {
	return Identity{Version: Version, ID: id, User: user, Key: key, Request: request}
}

func TestReservations(t *testing.T) {
	root := t.TempDir()
	d := openDir(t, root)
	want := func(kind Kind, id Identity, wantFirst string, wantErr error) {
		t.Helper()
		first, err := d.Reserve(t.Context(), kind, id, 2)
		if first != wantFirst || !errors.Is(err, wantErr) {
			t.Fatalf("%+v gave %q, %v; want %q, %v", id, first, err, wantFirst, wantErr)
		}
	}
	saved := identity("a", "alice", "k", "r")
	want(Sessions, saved, "", nil)
	want(Sessions, identity("b", "alice", "", ""), "", nil)
	want(Sessions, identity("c", "alice", "", ""), "", ErrLimit)
	want(Sessions, identity("c", "alice", "k", "r"), "a", nil)
	want(Sessions, identity("c", "alice", "k", "other"), "", ErrKeyReused)
	want(Sessions, identity("c", "bob", "", ""), "", nil)
	want(Codebases, identity("d", "alice", "k", "other"), "", nil)
	must(t, d.SaveSession(t.Context(), Session{Identity: saved, Pairing: "p"}))

	// Only what was saved outlasts the process.
	must(t, d.Close())
	d = openDir(t, root)
	want(Sessions, identity("e", "alice", "k", "r"), "a", nil)
	want(Sessions, identity("e", "alice", "", ""), "", nil)
	must(t, d.Delete(t.Context(), Sessions, "a"))
	want(Sessions, identity("f", "alice", "k", "other"), "", nil)
	if sessions, err := d.Sessions(t.Context(), ""); err != nil || len(sessions) != 0 {
		t.Errorf("the saved sessions are %+v, %v", sessions, err)
	}
}

func TestOnlyWholeBlobsWithARecordAreKept(t *testing.T) {
	root := t.TempDir()
	d := openDir(t, root)
	put := func(name string, outcome error) error {
		return d.PutBlob(t.Context(), name, func(w io.Writer) error {
			_, err := io.WriteString(w, "content")
			return errors.Join(err, outcome)
		})
	}
	wantAbsent := func(id string) {
		t.Helper()
		if _, err := d.OpenBlob(t.Context(), CodebaseBlob(id)); !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: got %v", id, err)
		}
	}
	if err := put(CodebaseBlob("cut"), io.ErrUnexpectedEOF); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	wantAbsent("cut")
	if err := put("../outside", nil); err == nil {
		t.Error("a name led out of the directory")
	}
	must(t, put(CodebaseBlob("orphan"), nil))
	must(t, put(CodebaseBlob("kept"), nil))
	must(t, d.SaveCodebase(t.Context(), Codebase{Identity: identity("kept", "alice", "", "")}))

	must(t, d.Close())
	d = openDir(t, root)
	wantAbsent("orphan")
	content, err := os.ReadFile(filepath.Join(root, "codebases", "kept.archive"))
	if string(content) != "content" {
		t.Errorf("got %q, %v", content, err)
	}
	for user, want := range map[string]int{"alice": 1, "bob": 0, "": 1} {
		if found, err := d.Codebases(t.Context(), user); err != nil || len(found) != want {
			t.Errorf("the codebases of %q are %+v, %v", user, found, err)
		}
	}
}
