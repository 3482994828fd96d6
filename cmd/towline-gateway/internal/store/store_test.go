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
		if _, err := d.OpenBlob(t.Context(), ArchiveBlob(Codebases, id)); !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: got %v", id, err)
		}
	}
	if err := put(ArchiveBlob(Codebases, "cut"), io.ErrUnexpectedEOF); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	wantAbsent("cut")
	if err := put("../outside", nil); err == nil {
		t.Error("a name led out of the directory")
	}
	must(t, put(ArchiveBlob(Codebases, "orphan"), nil))
	must(t, put(ArchiveBlob(Codebases, "kept"), nil))
	must(t, d.SaveArchive(t.Context(), Archive{Identity: identity("kept", "alice", "", "")}))

	must(t, d.Close())
	d = openDir(t, root)
	wantAbsent("orphan")
	content, err := os.ReadFile(filepath.Join(root, "codebases", "kept.archive"))
	if string(content) != "content" {
		t.Errorf("got %q, %v", content, err)
	}
	for user, want := range map[string]int{"alice": 1, "bob": 0, "": 1} {
		if found, err := d.Archives(t.Context(), Codebases, user); err != nil || len(found) != want {
			t.Errorf("the codebases of %q are %+v, %v", user, found, err)
		}
	}
}
