//go:build linux

package fsguard_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const (
	namespaceVariable = "FSGUARD_TEST_NAMESPACE"
	testUser          = 1000
)

// TestMain runs the tests as an ordinary user in namespaces of their own, where
// they may mount, and where no mount outlives them.
func TestMain(m *testing.M) {
	if os.Getenv(namespaceVariable) == "" {
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.Env = append(os.Environ(), namespaceVariable+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: testUser, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: testUser, HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE},
		}
		if cmd.Start() == nil {
			if cmd.Wait() != nil {
				os.Exit(1)
			}
			return
		}
	}
	unix.Umask(0o022)
	if root := os.Getenv(victimVariable); root != "" {
		victim(root)
	}
	m.Run()
}

func needNamespace(t testing.TB) {
	t.Helper()
	if os.Getenv(namespaceVariable) == "" {
		testenv.Missing(t, "user namespaces are not available")
	}
}

// bench is a folder, a workspace on it and, once a command has run, a mount.
type bench struct {
	*fsguard.Workspace
	t      testing.TB
	config fsguard.Config
	// root holds the folder, the mount point and the state.
	root, folder, mountPoint string
	awaitUnmount             func()
	// env is added to the environment of every script.
	env []string

	mu     sync.Mutex
	events []fsguard.Event
}

type files = map[string]string

type option func(*bench)

func review(b *bench) { b.config.Review = true }

func exclusive(b *bench) { b.config.Exclusive = true }

func withRules(preset string, texts ...string) option {
	return func(b *bench) {
		var extra []rules.Rule
		for _, text := range texts {
			extra = append(extra, must(rules.Parse(text, "test")))
		}
		b.config.Rules = must(rules.New(preset, extra...))
	}
}

// onTmpfs puts the directory of that name on a filesystem of its own.
func onTmpfs(name, size string) option {
	return func(b *bench) {
		needNamespace(b.t)
		dir := filepath.Join(b.root, name)
		check(b.t, os.MkdirAll(dir, 0o755))
		check(b.t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
		b.t.Cleanup(func() { check(b.t, unix.Unmount(dir, unix.MNT_DETACH)) })
	}
}

func benchAt(t testing.TB, root string) *bench {
	b := &bench{t: t, root: root, folder: root + "/disk/folder", mountPoint: root + "/mount"}
	b.config = fsguard.Config{Folder: b.folder, StateDir: root + "/state/session", HistoryDir: root + "/state/history", OnEvent: func(event fsguard.Event) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.events = append(b.events, event)
	}}
	return b
}

func newBench(t testing.TB, content files, options ...option) *bench {
	t.Helper()
	b := benchAt(t, t.TempDir())
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwX", b.root).Run() })
	for _, apply := range options {
		apply(b)
	}
	check(t, os.MkdirAll(b.folder, 0o755))
	for path, text := range content {
		b.save(path, text)
	}
	b.open()
	t.Cleanup(b.close)
	return b
}

func (b *bench) open() {
	b.t.Helper()
	w, err := fsguard.Open(b.config)
	check(b.t, err)
	b.Workspace = w
}

func (b *bench) close() {
	b.unmount()
	check(b.t, b.Close())
}

func (b *bench) restart() {
	b.close()
	b.open()
}

func (b *bench) mount() {
	b.t.Helper()
	if b.awaitUnmount != nil {
		return
	}
	needNamespace(b.t)
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		testenv.Missing(b.t, "/dev/fuse: %v", err)
	}
	check(b.t, os.MkdirAll(b.mountPoint, 0o755))
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d,default_permissions,max_read=1048576", device, testUser, testUser)
	check(b.t, unix.Mount("towline", b.mountPoint, "fuse", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, options))
	b.awaitUnmount, err = b.Serve(device)
	check(b.t, err)
}

func (b *bench) unmount() {
	if b.awaitUnmount != nil {
		check(b.t, unix.Unmount(b.mountPoint, unix.MNT_DETACH))
		b.awaitUnmount()
		b.awaitUnmount = nil
	}
}

// shell prepares a script that stops at its first failure. It changes directory
// itself, because a child of the serving process must not start inside the mount.
func (b *bench) shell(dir, script string) *exec.Cmd {
	cmd := exec.Command("bash", "-e", "-o", "pipefail", "-c", `cd "$0"`+"\n"+script, dir)
	cmd.Env = append(os.Environ(), "FOLDER="+b.folder, "ROOT="+b.root, "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0",
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_SYSTEM=/dev/null",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	cmd.Env = append(cmd.Env, b.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (b *bench) shellIn(dir, script string) string {
	b.t.Helper()
	out, err := b.shell(dir, script).CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return string(out)
}

// owner runs a script in the folder itself.
func (b *bench) owner(script string) string {
	b.t.Helper()
	return b.shellIn(b.folder, script)
}

// start runs a script on the mount, and leaves the command open. The script may
// act as the owner too, through $FOLDER.
func (b *bench) start(script string) (*fsguard.Command, string) {
	b.t.Helper()
	b.mount()
	command := b.Begin(fsguard.Label{Summary: script})
	return command, b.shellIn(b.mountPoint, script)
}

// run runs a script as a command, and commits.
func (b *bench) run(script string) fsguard.Outcome {
	b.t.Helper()
	command, _ := b.start(script)
	outcome, err := command.Commit()
	check(b.t, err)
	return outcome
}

// expect runs a script as a command, commits, and checks what it printed.
func (b *bench) expect(script, want string) {
	b.t.Helper()
	command, out := b.start(script)
	_, err := command.Commit()
	check(b.t, err)
	if out != want {
		b.t.Fatalf("%s\nprinted %q, want %q", script, out, want)
	}
}

// background starts a script on the mount that belongs to no command.
func (b *bench) background(script string) (stop func()) {
	b.t.Helper()
	b.mount()
	cmd := b.shell(b.mountPoint, script)
	cmd.Stderr = os.Stderr
	check(b.t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		_ = cmd.Wait()
	})
	b.t.Cleanup(stop)
	return stop
}

// awaitFile waits for a script to make $ROOT/name.
func (b *bench) awaitFile(name string) {
	b.t.Helper()
	testenv.Eventually(b.t, name+" exists", func() bool {
		_, err := os.Stat(filepath.Join(b.root, name))
		return err == nil
	})
}

// save writes a file in place, as the owner.
func (b *bench) save(path, text string) {
	b.t.Helper()
	path = filepath.Join(b.folder, path)
	check(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(b.t, os.WriteFile(path, []byte(text), 0o644))
}

func (b *bench) write(path, text string) fsguard.Outcome {
	b.t.Helper()
	outcome, err := b.Write(fsguard.Label{}, path, strings.NewReader(text), fsguard.WriteOptions{})
	check(b.t, err)
	return outcome
}

// holds checks that the folder has exactly these regular files.
func (b *bench) holds(want files) {
	b.t.Helper()
	equal(b.t, "the folder", regularFiles(b.t, os.DirFS(b.folder)), want)
}

// shows checks that the agent can read exactly these regular files.
func (b *bench) shows(want files) {
	b.t.Helper()
	equal(b.t, "the workspace", regularFiles(b.t, b.FS()), want)
}

func regularFiles(t testing.TB, fsys fs.FS) files {
	t.Helper()
	all := files{}
	check(t, fs.WalkDir(fsys, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = fs.ReadFile(fsys, path)
			all[path] = string(content)
		}
		return err
	}))
	return all
}

// changes lists the owner's changes as "state kind path".
func (b *bench) changes() (all []fsguard.Change, lines []string) {
	b.t.Helper()
	all, err := b.Owner().Changes()
	check(b.t, err)
	for _, c := range all {
		lines = append(lines, fmt.Sprint(c.State, " ", c.Kind, " ", c.Path))
	}
	return all, lines
}

func (b *bench) hasChanges(want ...string) []fsguard.Change {
	b.t.Helper()
	all, lines := b.changes()
	equal(b.t, "the changes", lines, want)
	return all
}

func (b *bench) applyAll() fsguard.Outcome {
	b.t.Helper()
	all, _ := b.changes()
	outcome, err := b.Apply(all)
	check(b.t, err)
	return outcome
}

func (b *bench) awaitEvent(what string, match func(fsguard.Event) bool) {
	b.t.Helper()
	testenv.Eventually(b.t, what, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return slices.ContainsFunc(b.events, match)
	})
}

func (b *bench) awaitWarning(part string) {
	b.t.Helper()
	b.awaitEvent("a warning says "+part, func(event fsguard.Event) bool { return strings.Contains(event.Warning, part) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func list(paths ...string) []string { return paths }
