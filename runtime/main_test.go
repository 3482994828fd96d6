//go:build linux

package runtime

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/egress"
)

func TestMain(m *testing.M) {
	Init()
	egress.GreetingWait = testenv.Patience // every client here speaks first, however late
	code := m.Run()
	testenv.StopDocker()
	os.Exit(code)
}

// A fixture is a sandbox under test. Its mount serves backing, not the folder, so a
// way to the unguarded folder shows up as the folder's own files.
type fixture struct {
	*testing.T
	*Sandbox
	config  Config
	backing string
}

func newFixture(t *testing.T, config Config) *fixture {
	root := t.TempDir()
	f := &fixture{T: t, config: config, backing: filepath.Join(root, "backing")}
	f.config.Folder, f.config.StateDir = filepath.Join(root, "my folder"), filepath.Join(root, "state")
	f.config.ServeMount = loopback(f.backing)
	f.must(cmp.Or(os.Mkdir(f.backing, 0o755), os.Mkdir(f.config.Folder, 0o755)))
	return f
}

func loopback(dir string) func(int) (func(), error) {
	return func(device int) (func(), error) {
		root, err := fs.NewLoopbackRoot(dir)
		if err != nil {
			return nil, err
		}
		return serveFUSE(device, root)
	}
}

func (f *fixture) start() *fixture {
	f.Helper()
	s, err := Start(f.ctx(), f.config)
	f.must(err)
	f.Sandbox = s
	f.Cleanup(func() { s.Close() })
	return f
}

func (f *fixture) ctx() context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), testenv.Patience)
	f.Cleanup(cancel)
	return ctx
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// write makes an executable file on the host, with its parents.
func (f *fixture) write(path, content string) {
	f.Helper()
	f.must(cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)))
}

// An executor is a Sandbox or a Shell.
type executor interface {
	Exec(context.Context, Command) (Exit, error)
}

type outcome struct {
	Exit
	stdout, stderr string
	err            error
}

func (f *fixture) exec(ctx context.Context, in executor, cmd Command) (o outcome) {
	cmd.Output = f.NewOutput(false)
	defer cmd.Output.Release()
	o.Exit, o.err = in.Exec(ctx, cmd)
	view := cmd.Output.View(2 << 20)
	o.stdout, o.stderr = string(view.Stdout), string(view.Stderr)
	return o
}

func (f *fixture) run(script string) outcome {
	return f.exec(f.ctx(), f.Sandbox, Command{Script: script})
}

// expect runs a script that should succeed and print exactly stdout.
func (f *fixture) expect(in executor, script, stdout string) {
	f.Helper()
	got := f.exec(f.ctx(), in, Command{Script: script})
	if got.err != nil || got.Code != 0 || got.stdout != stdout || got.stderr != "" {
		f.Errorf("%s\n got %+v\nwant %q", script, got, stdout)
	}
}

// cancelWhenReady runs a script, and cancels it once it has printed "ready" and
// the first steps are taken.
func (f *fixture) cancelWhenReady(in executor, script string, first ...func() error) (o outcome) {
	ctx, cancel := context.WithCancel(f.ctx())
	defer cancel()
	output := f.NewOutput(false)
	defer output.Release()
	done := make(chan struct{})
	go func() {
		defer close(done)
		o.Exit, o.err = in.Exec(ctx, Command{Script: script, Output: output})
	}()
	f.awaitOutput(output, "ready")
	for _, step := range first {
		f.must(step())
	}
	cancel()
	<-done
	o.stdout = string(output.View(1 << 20).Stdout)
	return o
}

func (f *fixture) awaitOutput(output *Output, text string) {
	f.Helper()
	testenv.Eventually(f, "the output has "+text, func() bool {
		view := output.View(1 << 20)
		found := strings.Contains(string(view.Stdout), text)
		if !found && output.Exit() != nil && output.View(0).StdoutSize == view.StdoutSize {
			f.Fatalf("it ended without printing %q: %s%s", text, view.Stdout, view.Stderr)
		}
		return found
	})
}

func (f *fixture) spawn(config ProcessConfig) *Process {
	f.Helper()
	p, err := f.Spawn(f.ctx(), config)
	f.must(err)
	return p
}

func (f *fixture) shell() *Shell {
	f.Helper()
	sh, err := f.OpenShell(f.ctx(), "", nil)
	f.must(err)
	return sh
}

func (f *fixture) await(what string, done <-chan struct{}) {
	f.Helper()
	testenv.Eventually(f, what, func() bool { return closed(done) })
}

// awaitSleeper waits for the one `sleep seconds`, which a shell may have forked but not yet run.
func (f *fixture) awaitSleeper(seconds string) {
	f.Helper()
	testenv.Eventually(f, "sleep "+seconds+" runs", func() bool { return f.sleepers(seconds) == 1 })
}

// sleepers counts the processes in the sandbox that run `sleep seconds`.
func (f *fixture) sleepers(seconds string) int {
	all := f.run(`cat /proc/[0-9]*/cmdline`).stdout
	return strings.Count(all, "sleep\x00"+seconds+"\x00")
}
