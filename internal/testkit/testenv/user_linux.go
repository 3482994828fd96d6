package testenv

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const (
	// userID is nobody's, who has the passwd entry that fusermount3 insists on.
	userID = 65534
	// rerunVariable is set in a test binary that Rerun started.
	rerunVariable = "TESTENV_RERUN"
)

// namespaceScript opens FUSE to the user in a private mount namespace, leaving the
// machine's own device and settings alone, and keeps it until its input ends.
const namespaceScript = `set -e
mount -t tmpfs -o mode=755 tmpfs "$1"
mknod -m 666 "$1/fuse" c 10 229
mount --bind "$1/fuse" /dev/fuse
install -m 644 /dev/null "$1/fuse.conf"
if [ -e /etc/fuse.conf ]; then mount --bind "$1/fuse.conf" /etc/fuse.conf; fi
echo ready
exec cat`

// User runs commands as an ordinary user, from a test that runs as root.
type User struct {
	// Home is the user's own directory, which is removed after the test.
	Home     string
	UID, GID int
	// Env is the environment of the user's commands.
	Env []string

	private string // a directory whose content only the user's namespace sees
	holder  int    // the process that keeps that namespace
}

// IsRerun reports whether this test binary was started by [User.Rerun].
func IsRerun() bool { return os.Getenv(rerunVariable) != "" }

// NewUser prepares an ordinary user who can open /dev/fuse. It skips the test when
// the caller is one already.
func NewUser(t testing.TB) *User {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("the tests run as an ordinary user already")
	}
	Need(t, "nsenter", "mount")
	// The parent of t.TempDir is closed to other users.
	dir, err := os.MkdirTemp("", "user-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	u := &User{Home: dir + "/home", UID: userID, GID: userID, private: dir + "/private"}
	for _, path := range []string{u.Home, dir + "/tmp", dir + "/bin", u.private} {
		must(t, os.Mkdir(path, 0o755))
		must(t, os.Chown(path, u.UID, u.GID))
	}
	var path []string
	for _, entry := range filepath.SplitList(os.Getenv("PATH")) {
		if openToAll(entry) {
			path = append(path, entry)
		}
	}
	u.Env = []string{"HOME=" + u.Home, "USER=nobody", "TMPDIR=" + dir + "/tmp", "PATH=" + strings.Join(path, ":"),
		"CI=" + os.Getenv("CI")}

	holder := exec.Command("sh", "-c", namespaceScript, "sh", u.private)
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	var problems bytes.Buffer
	holder.Stderr = &problems
	input, err := holder.StdinPipe()
	must(t, err)
	output, err := holder.StdoutPipe()
	must(t, err)
	if err := holder.Start(); err != nil {
		Missing(t, "a private mount namespace: %v", err)
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		_ = holder.Wait()
		Missing(t, "a private /dev/fuse: %s", &problems)
	}
	t.Cleanup(func() {
		input.Close()
		_ = holder.Wait()
	})
	u.holder = holder.Process.Pid
	return u
}

// enter returns the words that run a program as root in the user's namespace.
func (u *User) enter() []string {
	return []string{"nsenter", "--mount", "--target", strconv.Itoa(u.holder)}
}

// Command prepares a program to run as the user, in Home unless Dir is changed.
// The process that it starts becomes the program, so signals reach it.
func (u *User) Command(name string, args ...string) *exec.Cmd {
	// Entering a namespace resets the working directory.
	script := fmt.Sprintf(`exec %s --setuid %d --setgid %d env -C "$PWD" "$@"`, strings.Join(u.enter(), " "), u.UID,
		u.GID)
	cmd := exec.Command("sh", append([]string{"-c", script, "sh", name}, args...)...)
	cmd.Dir, cmd.Env = u.Home, append([]string(nil), u.Env...)
	return cmd
}

// Install copies a program to where the user can run it, and returns its path.
func (u *User) Install(t testing.TB, program string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(u.Home), "bin", filepath.Base(program))
	// Were it written here, a concurrent fork could hold it open: "text file busy".
	if output, err := exec.Command("install", "-m", "755", program, path).CombinedOutput(); err != nil {
		t.Fatalf("install %s: %v: %s", program, err, output)
	}
	return path
}

// Docker starts an engine that the user may use and that sees the user's mounts,
// sets user_allow_other for them, and returns the image's name. See [Docker].
func (u *User) Docker(t testing.TB) string {
	t.Helper()
	needEngine(t)
	must(t, os.WriteFile(fmt.Sprintf("/proc/%d/root%s/fuse.conf", u.holder, u.private), []byte("user_allow_other\n"),
		0o644))
	// Nobody else on the machine finds the socket there.
	e, err := startEngine(u.enter(), u.private+"/docker.sock", u.GID)
	must(t, err)
	t.Cleanup(e.stop)
	u.Env = append(u.Env, "DOCKER_HOST="+e.host, engineVariable+"="+e.host)
	return image
}

// Rerun runs this binary's tests that match pattern as the user. It fails unless they
// pass, and one at least ran. It calls t.Parallel once they have started, so they run
// beside the serial tests that follow, and hold no pipe or goroutine to upset those.
func (u *User) Rerun(t *testing.T, pattern string) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	log, err := os.Create(t.TempDir() + "/log")
	must(t, err)
	defer log.Close()
	cmd := u.Command(u.Install(t, self), "-test.v", "-test.run", pattern, "-test.timeout",
		flag.Lookup("test.timeout").Value.String())
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, rerunVariable+"=1", "GORACE=atexit_sleep_ms=0"), log, log
	if dir, err := os.Getwd(); err == nil && openToAll(dir) {
		cmd.Dir = dir // for testdata
	}
	must(t, cmd.Start())
	t.Parallel()
	err = cmd.Wait()
	output, _ := os.ReadFile(log.Name())
	// The prefix keeps go test from taking these lines for its own.
	quoted := "| " + strings.ReplaceAll(string(output), "\n", "\n| ")
	if err != nil || !bytes.Contains(output, []byte("--- PASS")) {
		t.Fatalf("as an ordinary user, %s did not pass (%v):\n%s", pattern, err, quoted)
	}
	t.Logf("as an ordinary user:\n%s", quoted)
}

// openToAll reports whether any user can enter dir.
func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && filepath.IsAbs(dir) && info.Mode()&0o001 != 0 && (dir == "/" || openToAll(filepath.Dir(dir)))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
