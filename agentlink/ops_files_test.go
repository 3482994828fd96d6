//go:build linux

package agentlink_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/protocol"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestErrorsMatchTheStandardOnes(t *testing.T) {
	box, ctx := localtest.Start(t, localtest.Files{".env": "KEY=1", "a.txt": "x x"}), t.Context()
	second := func(_ any, err error) error { return err }
	_, _, ambiguous := box.Edit(ctx, "a.txt", agentlink.Replacement{Old: "x", New: "y"})
	for name, c := range map[string]struct{ got, want error }{
		"absent":  {second(box.ReadFile(ctx, "nothing")), fs.ErrNotExist},
		"hidden":  {second(box.Stat(ctx, ".env")), fs.ErrNotExist},
		"refused": {second(box.WriteFile(ctx, ".env", nil)), fs.ErrPermission},
		"no path": {second(box.Open(ctx, "")), fs.ErrInvalid},
		"stale write": {second(box.WriteFile(ctx, "a.txt", nil,
			agentlink.IfMatch(fmt.Sprintf("%x", sha256.Sum256(nil))))), protocol.Conflict},
		"ambiguous":  {ambiguous, protocol.Ambiguous},
		"remove":     {second(box.Remove(ctx, "nothing")), fs.ErrNotExist},
		"remove all": {second(box.RemoveAll(ctx, "nothing")), nil},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	if got := box.Host("a.txt"); got != "x x" {
		t.Errorf("the failures left a.txt as %q", got)
	}
}

func TestCacheSavesContentAndIsNeverStale(t *testing.T) {
	box := localtest.Start(t, localtest.Files{"a.txt": "one"})
	client, log := logged(t, box.Client)
	read := func(want string, wantSent bool) {
		t.Helper()
		got, err := client.ReadFile(t.Context(), "a.txt")
		if err != nil || string(got) != want {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
		if sent := len(log.take(protocol.OpRead)[0].res.Content) > 0; sent != wantSent {
			t.Errorf("reading %q sent content: %v", want, sent)
		}
		clear(got) // a caller may do as it likes with its copy
	}
	read("one", true)
	read("one", false)
	read("one", false)
	box.Save(localtest.Files{"a.txt": "two"})
	read("two", true)
	succeeds(t)(client.WriteFile(t.Context(), "a.txt", []byte("six")))
	read("six", false)
	os.Remove(filepath.Join(box.Folder, "a.txt"))
	if _, err := client.ReadFile(t.Context(), "a.txt"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a removed file: %v", err)
	}
}

func TestFilesOfEverySizeGoBothWays(t *testing.T) {
	const piece = 1 << 20
	box := localtest.Start(t, nil)
	for _, size := range []int{0, piece - 1, piece, piece + 1, protocol.MaxContent + 7} {
		data := noise(size)
		succeeds(t)(box.WriteFile(t.Context(), "f", data, agentlink.Mode(0o750)))
		if info, _ := os.Stat(filepath.Join(box.Folder, "f")); box.Host("f") != string(data) || info.Mode() != 0o750 {
			t.Errorf("%d bytes: the folder has %d with mode %v", size, info.Size(), info.Mode())
		}
		if got, err := box.ReadFile(t.Context(), "f"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes: read back %d, %v", size, len(got), err)
		}
	}
	files, err := box.ReadFiles(t.Context(), "f", "nothing", "")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []error{protocol.TooLarge, fs.ErrNotExist, fs.ErrInvalid} {
		if !errors.Is(files[i].Err, want) {
			t.Errorf("ReadFiles of %q: got %v, want %v", files[i].Path, files[i].Err, want)
		}
	}
}

func TestOpenSeeksAndNeverMixesVersions(t *testing.T) {
	data := noise(8 << 20)
	box := localtest.Start(t, localtest.Files{"f": string(data)})
	file, err := box.Open(t.Context(), "f")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, offset := range []int64{5, 1<<20 - 2, 7 << 20, 3} {
		got := make([]byte, 4)
		succeeds(t)(file.Seek(offset, io.SeekStart))
		succeeds(t)(io.ReadFull(file, got))
		if !bytes.Equal(got, data[offset:][:4]) {
			t.Errorf("wrong bytes at %d", offset)
		}
	}
	box.Save(localtest.Files{"f": strings.Repeat("x", len(data))})
	if _, err := io.Copy(io.Discard, file); !errors.Is(err, protocol.Conflict) {
		t.Errorf("reading on after a change: %v", err)
	}
}

func TestUploadFromAFailingReaderChangesNothing(t *testing.T) {
	box := localtest.Start(t, localtest.Files{"f": "old"})
	for _, size := range []int{10, 3 << 20} {
		cut := io.MultiReader(bytes.NewReader(noise(size)), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := box.Upload(t.Context(), "f", cut); !errors.Is(err, io.ErrUnexpectedEOF) || box.Host("f") != "old" {
			t.Errorf("cut after %d bytes: error %v, and the file has %d bytes", size, err, len(box.Host("f")))
		}
	}
}

func TestRetriedUploadIsTheSameRequest(t *testing.T) {
	box := localtest.Start(t, nil)
	ctx := agentlink.WithRequestID(t.Context(), "run", "step_1")
	first, err := box.WriteFile(ctx, "f", noise(3<<20))
	if err != nil {
		t.Fatal(err)
	}
	box.Save(localtest.Files{"f": "the owner's"})
	again, err := box.WriteFile(ctx, "f", noise(3<<20))
	if err != nil || again.Commit != first.Commit || box.Host("f") != "the owner's" {
		t.Errorf("the retry gave %+v, %v after %+v, and left %d bytes", again, err, first, len(box.Host("f")))
	}
}

func TestFSPassesTheStandardSuite(t *testing.T) {
	box := localtest.Start(t,
		localtest.Files{"a.txt": "one\n", "empty": "", "d/b.txt": "two", "d/e/é.txt": "three", ".env": "KEY=1"})
	if err := errors.Join(os.Symlink("d/b.txt", filepath.Join(box.Folder, "link")),
		os.Mkdir(filepath.Join(box.Folder, "bare"), 0o755)); err != nil {
		t.Fatal(err)
	}
	fsys := box.FS(t.Context())
	if err := fstest.TestFS(fsys, "a.txt", "empty", "d/b.txt", "d/e/é.txt", "link", "bare"); err != nil {
		t.Error(err)
	}
	if _, err := fsys.Open(".env"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a hidden file: %v", err)
	}
}

func TestWatchSeesTheOwnersEdit(t *testing.T) {
	box := localtest.Start(t, localtest.Files{"d/a.txt": "one"})
	watcher, err := box.Watch(t.Context(), "d")
	if err != nil {
		t.Fatal(err)
	}
	box.Save(localtest.Files{"d/b.txt": "two"})
	events, _, err := watcher.Next(localtest.Patient(t))
	if err != nil || !slices.ContainsFunc(events, func(e protocol.Event) bool { return e.Path == "d/b.txt" }) {
		t.Errorf("got %v, %v", events, err)
	}
}

func TestATaskLabelDoesNotWidenUndo(t *testing.T) {
	box := localtest.Start(t, nil)
	ctx := agentlink.WithTask(t.Context(), "job")
	succeeds(t)(box.WriteFile(ctx, "a", []byte("1")))
	succeeds(t)(box.WriteFile(ctx, "b", []byte("2")))
	succeeds(t)(box.Undo(ctx, agentlink.Selection{}))
	if a, b := box.Host("a"), box.Host("b"); a != "1" || b != localtest.Absent {
		t.Errorf("after undoing the latest commit a is %q and b is %q", a, b)
	}
}
