//go:build linux

package runtime

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// helperPid finds the host's id of the sandbox's first process.
func (f *fixture) helperPid() int {
	f.Helper()
	p := f.spawn(ProcessConfig{Script: "readlink /proc/self/ns/pid; read line", Dir: "/"})
	defer func() {
		f.must(p.CloseStdin())
		<-p.Done()
	}()
	f.awaitOutput(p.Output(), "\n")
	namespace := strings.TrimSpace(string(p.Output().View(100).Stdout))
	// The helper's own link cannot be read, so go by the parent of one that can.
	for _, pid := range inNamespace(namespace) {
		if parent := parentOf(pid); parent > 0 && strings.HasSuffix(statusField(parent, "NSpid"), "\t1") {
			return parent
		}
	}
	f.Fatal("the helper was not found")
	return 0
}

func inNamespace(namespace string) (pids []int) {
	links, _ := filepath.Glob("/proc/[0-9]*/ns/pid")
	for _, link := range links {
		if target, _ := os.Readlink(link); target == namespace {
			pid, _ := strconv.Atoi(strings.Split(link, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

func statusField(pid int, name string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func parentOf(pid int) int {
	parent, _ := strconv.Atoi(statusField(pid, "PPid"))
	return parent
}

func alive(pid int) bool {
	state := statusField(pid, "State")
	return state != "" && state[0] != 'Z'
}

func testIsolation(f *fixture) {
	// The home directory lies in a mount, and holds a toolchain, the state and the folder.
	shown := toolchain.RealPath(f.TempDir())
	home := shown + "/home"
	f.config.Folder, f.config.StateDir, f.config.Hide = home+"/project", home+"/state/sandbox", []string{home + "/state"}
	for _, path := range []string{"/project/.env", "/.ssh/id_ed25519", "/notes.txt", "/state/pairing"} {
		f.write(home+path, "CANARY\n")
	}
	f.write(home+"/.nvm/bin/tool", "#!/bin/sh\necho tool\n")
	f.write(shown+"/data/public", "public\n")
	listener, err := net.Listen("unix", home+"/s")
	f.must(err)
	defer listener.Close()
	f.Setenv("HOME", home)
	f.Setenv("PATH", home+"/.nvm/bin:"+os.Getenv("PATH"))
	f.Setenv("DAEMON_SECRET", "CANARY")
	f.Setenv("PASSED", "passed")
	writable := f.TempDir()
	f.config.Mounts, f.config.Env = []string{shown + "/data:/data", writable + ":/out:rw"}, []string{"PASSED",
		"SET=set"}
	f.config.Files = map[string][]byte{"/etc/gitconfig": []byte("[user]\nname = Owner\n")}
	f.start()

	f.expect(f.Sandbox, `tool; cat /data/public; echo $PASSED $SET; git config user.name; `+
		`touch /out/made ~/made /tmp/made`,
		"tool\npublic\npassed set\nOwner\n")
	if !exists(writable+"/made") || exists(home+"/made") {
		f.Error("a write went to the wrong place")
	}
	f.expect(f.Sandbox, `grep -rsl CANARY /tmp /home /workspace /data /etc /run /var /proc/[0-9]*/environ `+
		`/proc/1/cmdline; true`, "")
	for _, script := range []string{
		"cat .env", "cat ../notes.txt", "cat /proc/1/root" + home + "/notes.txt", "test -e ../s", "test -e ../state",
		"touch /data/x", "touch /usr/x", "touch /x", "touch /etc/x", "touch ../.nvm/bin/x", "echo >> /etc/gitconfig",
		"test -e /dev/fuse", "test -e /run/docker.sock", "test -e /etc/ssh", "test -s /etc/shadow",
		"test -e /etc/ssl/private",
		"test -w /proc/sys/kernel/core_pattern", "test -f /proc/sysrq-trigger -a -w /proc/sysrq-trigger",
		": < /dev/tty",
	} {
		if got := f.run(script); got.Code == 0 {
			f.Errorf("%s succeeded: %+v", script, got)
		}
	}
	f.expect(f.Sandbox, fmt.Sprintf(`python3 -c "import ctypes; print(ctypes.CDLL(None).unshare(%d))"`,
		syscall.CLONE_NEWUSER), "-1\n")
	f.expect(f.Sandbox, `grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status`,
		"CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n")
}

func testToolchainChanges(f *fixture) {
	home := toolchain.RealPath(f.TempDir())
	versions := home + "/.pyenv/versions"
	for _, path := range []string{
		"/.pyenv/shims/tool", "/.cargo/bin/tool", "/jdk/bin/tool", "/jdk/release", "/jdk/lib/modules",
		"/.pyenv/versions/old/bin/tool",
		"/.pyenv/versions/3/bin/tool", "/.pyenv/versions/3/etc/tool", "/.pyenv/versions/3/envs/web/bin/tool",
	} {
		f.write(home+path, "#!/bin/sh\necho works\n")
	}
	f.write(versions+"/3/.condarc", "CANARY")
	f.write(home+"/private/notes", "CANARY")
	f.must(errors.Join(os.Symlink("3/envs/web", versions+"/web"), os.Symlink(home+"/private", versions+"/3/out")))
	f.Setenv("HOME", home)
	f.Setenv("PATH", fmt.Sprintf("%s/.pyenv/shims:%[1]s/.cargo/bin:%[1]s/jdk/bin:%s", home, os.Getenv("PATH")))
	f.start()

	// The owner signs in to registries, and saves an existing file as editors do.
	for _, path := range []string{
		"/.cargo/credentials.toml", "/jdk/.netrc", "/.pyenv/versions/3/pip.conf", "/.pyenv/versions/3/etc/npmrc",
		"/.pyenv/versions/3/envs/web/pip.conf", "/.pyenv/versions/old/etc/npmrc", "/saved",
	} {
		f.write(home+path, "CANARY")
	}
	f.must(os.Rename(home+"/saved", versions+"/3/.condarc"))
	script := "cd " + shellescape.Quote(home) + "; jdk/release; cd .pyenv/versions; 3/bin/tool; 3/etc/tool; " +
		"web/bin/tool; grep -Rsl CANARY ../..; true"
	f.expect(f.Sandbox, script, strings.Repeat("works\n", 4))

	// An uninstalled version does not keep the next sandbox from starting.
	f.must(os.RemoveAll(versions + "/old"))
	box := f.current.Load()
	f.must(syscall.Kill(f.helperPid(), syscall.SIGKILL))
	f.await("the sandbox ends", box.stopped)
	f.expect(f.Sandbox, script, strings.Repeat("works\n", 4))
}

func testHelper(f *fixture) {
	f.expect(f.Sandbox, "cat /proc/1/comm", "towline-helper\n")
	// Descriptor 3 is the listing's own.
	f.inBoth(func(f *fixture, in executor) { f.expect(in, "ls /proc/self/fd | cat", "0\n1\n2\n3\n") })
	f.expect(f.Sandbox, `for fd in $(seq 0 20); do readlink /proc/1/fd/$fd; done 2>/dev/null; true`, "")
	for _, script := range []string{": < /proc/1/mem", ": < /proc/1/environ", ": < /proc/1/exe"} {
		if got := f.run(script); !strings.Contains(got.stderr, "Permission denied") {
			f.Errorf("%s gave %+v", script, got)
		}
	}
	f.expect(f.Sandbox, `for signal in $(seq 31) 40 64; do kill -$signal 1; done; sleep 0.05; echo alive`, "alive\n")
	// Signals 32 and 33 are the C library's own, and its posix_spawn leaves them ignored under make.
	f.expect(f.Sandbox, `for mask in $(grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2); `+
		`do echo $((0x$mask & ~(3 << 31))); done`, "0\n0\n")
	if f.Restarts() != 0 {
		f.Error("a command ended the helper")
	}
}

func testKernel(f *fixture) {
	// Unfiltered, this makes the process a keyring of its own and gives its number.
	f.expect(f.Sandbox, fmt.Sprintf(`python3 -S -c "import ctypes; print(ctypes.CDLL(None).syscall(%d, %d, %d, 1))"`,
		unix.SYS_KEYCTL, unix.KEYCTL_GET_KEYRING_ID, unix.KEY_SPEC_PROCESS_KEYRING), "-1\n")
	f.expect(f.Sandbox, `cat /proc/keys 2>/dev/null; echo $(( $(stat -f -c '%b * %S' /dev/shm) >> 20 ))`, "1024\n")
	if f.config.Kind == Bwrap {
		services, _ := os.ReadFile("/etc/services")
		f.expect(f.Sandbox, `cat /etc/services 2>/dev/null; touch /dev/x 2>&1 | grep -c Read-only; `+
			`grep -c ' /workspace ' /etc/mtab`, string(services)+"1\n1\n")
		if mounts := f.run("cat /proc/self/mountinfo").stdout; strings.Contains(mounts, "/etc/passwd") {
			f.Errorf("single files in /etc are mounted:\n%s", mounts)
		}
	}
}

func testDeath(f *fixture) {
	descriptors := func() int {
		names, _ := os.ReadDir("/proc/self/fd")
		return len(names)
	}
	before := descriptors()
	f.start()
	outside := f.TempDir()
	sh := f.shell()
	server := f.spawn(ProcessConfig{Script: "echo up; sleep 613", Restart: true})
	f.awaitOutput(server.Output(), "up")
	// The next sandbox must not follow a link that this one leaves above a mount point.
	top := strings.Join(strings.Split(f.config.Folder, "/")[:3], "/")
	f.expect(f.Sandbox, fmt.Sprintf(`echo kept > ~/file; echo kept > /tmp/file
		case %[1]s in /tmp/*) mv %[1]s /tmp/old && ln -s %[2]s %[1]s; esac`, shellescape.Quote(top),
		shellescape.Quote(outside)), "")

	helper, output, failed := f.helperPid(), f.NewOutput(false), make(chan error)
	defer output.Release()
	go func() {
		_, err := f.Exec(f.ctx(), Command{Script: "echo ready; sleep 613", Dir: "/", Output: output})
		failed <- err
	}()
	f.awaitOutput(output, "ready")
	f.must(syscall.Kill(helper, syscall.SIGKILL))
	if err := <-failed; !errors.Is(err, ErrDied) {
		f.Errorf("the running command gave %v", err)
	}
	f.expect(f.Sandbox, "cat ~/file /tmp/file; touch again", "kept\nkept\n")
	f.awaitOutput(server.Output(), "up\nup\n")
	if _, err := sh.Exec(f.ctx(), Command{Script: "true"}); !errors.Is(err, ErrEnded) || f.Restarts() != 1 {
		f.Errorf("the old shell gave %v, after %d restarts", err, f.Restarts())
	}
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		f.Errorf("a link led to %v being made on the host", made)
	}

	helper = f.helperPid()
	f.must(f.Pause())
	f.must(f.Close())
	if got := f.run("true"); !errors.Is(got.err, ErrClosed) || alive(helper) || server.Status().Running {
		f.Errorf("after Close: %+v; the helper is alive: %v", got, alive(helper))
	}
	f.expectNoTrace()
	testenv.Eventually(f, "every descriptor is closed", func() bool { return descriptors() <= before })
}

// TestDaemonProcess is the daemon that killDaemon starts and kills.
func TestDaemonProcess(t *testing.T) {
	role := strings.Split(os.Getenv("TEST_DAEMON"), "\n")
	if len(role) != 4 {
		t.Skip("runs only as a child of another test")
	}
	moment, root := role[0], role[1]
	f := &fixture{T: t, config: Config{Kind: Kind(role[2]), Image: role[3], Folder: root + "/my folder",
		StateDir: root + "/state"}}
	f.config.ServeMount = func(device int) (func(), error) {
		if moment == "starting" {
			fmt.Println(0)
			time.Sleep(testenv.Patience)
		}
		return loopback(root + "/backing")(device)
	}
	f.start()
	f.expect(f.Sandbox, "echo kept > file; setsid sleep 614 &", "")
	fmt.Println(f.helperPid())
	f.run("while :; do cat file; done")
}

// killDaemon kills a daemon over the fixture's directories, while it is "starting"
// or "running". In the second case it returns the id that its helper had.
func (f *fixture) killDaemon(moment string) (helper int) {
	daemon := exec.CommandContext(f.ctx(), "/proc/self/exe", "-test.run=^TestDaemonProcess$")
	role := []string{moment, filepath.Dir(f.backing), string(f.config.Kind), f.config.Image}
	daemon.Env = append(os.Environ(), "TEST_DAEMON="+strings.Join(role, "\n"))
	said, err := daemon.StdoutPipe()
	f.must(err)
	f.must(daemon.Start())
	_, err = fmt.Fscanln(bufio.NewReader(said), &helper)
	f.must(errors.Join(err, daemon.Process.Kill()))
	_ = daemon.Wait() // it was killed
	return helper
}

func testDaemonKilled(f *fixture) {
	helper := f.killDaemon("running")
	// The kernel ends the first process of a namespace last.
	testenv.Eventually(f, "the sandbox is gone", func() bool { return !alive(helper) && f.containers() == "" })
	f.expectNoTrace()
	f.start()
	f.expect(f.Sandbox, "cat file", "kept\n")
}
