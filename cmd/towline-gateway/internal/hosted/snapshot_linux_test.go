package hosted

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestMain(m *testing.M) {
	Init()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The history follows renames and tells a file's versions apart by inode, and a copy has other inodes.
func TestARestoredHistoryKnowsTheNewFiles(t *testing.T) {
	h := host{Config{Disk: 1 << 20}}
	from, to := t.TempDir(), t.TempDir()
	_, err := h.Create(from, nil)
	must(t, err)
	running, err := h.Start(t.Context(), from, Policy{}, true)
	must(t, err)
	defer running.Close()
	_, err = running.Client().Upload(t.Context(), "file", bytes.NewReader([]byte("content")))
	must(t, err)

	var snapshot bytes.Buffer
	must(t, h.Snapshot(from, running, &snapshot))
	whole := snapshot.Bytes()
	if err := h.Restore(t.TempDir(), bytes.NewReader(whole[:len(whole)-2])); err == nil {
		t.Error("a snapshot that was cut short was restored")
	}
	must(t, h.Restore(to, &snapshot))

	s, err := locate(to)
	must(t, err)
	info, err := os.Stat(filepath.Join(s.Folder, "file"))
	must(t, err)
	record, err := os.ReadFile(filepath.Join(s.HistoryDir(), "commits/1/record"))
	must(t, err)
	if want := fmt.Appendf(nil, `"ino":%d,`, info.Sys().(*syscall.Stat_t).Ino); !bytes.Contains(record, want) {
		t.Errorf("the record lacks %s: %s", want, record)
	}
}

var roomy = host{Config{Disk: 64 << 20}}

func startIn(t *testing.T, dir string) Box {
	t.Helper()
	testenv.Need(t, "bwrap")
	running, err := roomy.Start(t.Context(), dir, Policy{}, true)
	must(t, err)
	t.Cleanup(func() { running.Close() })
	return running
}

// wantOutput runs a script under a request id, unless that is empty.
func wantOutput(t *testing.T, in Box, id, script, want string) {
	t.Helper()
	exit, err := in.Client().Exec(agentlink.WithRequestID(t.Context(), "test", id), agentlink.Command{Cmd: script})
	must(t, err)
	if string(exit.Stdout) != want {
		t.Fatalf("%s gave %q and %.500q, want %q", script, exit.Stdout, exit.Stderr, want)
	}
}

// The snapshot has a file of one line, this as its last commit, and a held hook.
const storedChange = "echo two >> file; echo ran"

func TestAVersion1Snapshot(t *testing.T) {
	snapshot, err := os.Open("testdata/snapshot-v1.tar.zst")
	must(t, err)
	defer snapshot.Close()
	dir := t.TempDir()
	must(t, roomy.Restore(dir, snapshot))
	running := startIn(t, dir)
	wantOutput(t, running, "change", storedChange, "ran\n")
	wantOutput(t, running, "", "cat file ~/link .git/hooks/pre-commit; stat -c '%h %a' ~/note; stat -c %s /tmp/holes",
		"one\ntwo\nhome\nheld\n2 400\n1048580\n")
	_, err = running.Client().Do(t.Context(), &protocol.Request{Type: "changes.undo"})
	must(t, err)
	wantOutput(t, running, "", "cat file", "one\n")
}

func TestSnapshotsOfOtherVersionsAreRefused(t *testing.T) {
	for want, first := range map[string]*tar.Header{
		"upgrade the gateway": {Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"TOWLINE.version": "2"}},
		"no format version":   {Typeflag: tar.TypeDir, Name: "workspace"},
	} {
		var snapshot bytes.Buffer
		zipped, _ := zstd.NewWriter(&snapshot)
		entries := tar.NewWriter(zipped)
		must(t, entries.WriteHeader(first))
		must(t, entries.Close())
		must(t, zipped.Close())
		if err := roomy.Restore(t.TempDir(), &snapshot); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLongPathsTravel(t *testing.T) {
	const script = `for top in /workspace ~; do cd $top; name=$(printf %%0200d 0)
		for _ in {1..25}; do mkdir -p $name; cd $name; done; %s; done`
	from, moved, imported := t.TempDir(), t.TempDir(), t.TempDir()
	_, err := roomy.Create(from, nil)
	must(t, err)
	running := startIn(t, from)
	wantOutput(t, running, "", fmt.Sprintf(script, "echo far > file"), "")
	var snapshot, export bytes.Buffer
	must(t, roomy.Export(t.Context(), from, Policy{}, running, &export))
	// As deep as a sandbox may go, which is deeper in an archive.
	wantOutput(t, running, "", "mkdir -p /tmp$(printf '/d%.0s' {1..256})", "")
	must(t, roomy.Fits(from))
	must(t, roomy.Snapshot(from, running, &snapshot))

	must(t, roomy.Restore(moved, &snapshot))
	_, err = roomy.Import(imported, &export)
	must(t, err)
	for _, dir := range []string{moved, imported} {
		wantOutput(t, startIn(t, dir), "", fmt.Sprintf(script, "cat file"), "far\nfar\n")
	}
}
