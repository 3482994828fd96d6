package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	image = "towline-test:latest"
	// engineVariable names an engine that the test's parent started for it.
	engineVariable = "TESTENV_DOCKER_HOST"
)

// engineScript runs an engine until its own input ends, as it does when the test
// binary dies in any way, and then removes every trace of it.
const engineScript = `dir=$1; shift
"$@" >"$dir/log" 2>&1 </dev/null &
cat >/dev/null
kill $!; wait $!
cut -d' ' -f2 /proc/mounts | grep "^$dir/" | sort -r | xargs -r umount -l
rm -rf --one-file-system "$dir"
find /sys/fs/cgroup -depth -type d -name "${dir##*/}" -delete`

// imageScript gathers the image's files from this machine's own programs, since a
// test cannot count on pulling one.
const imageScript = `set -e
root=$1/image
mkdir -p "$root"; cd "$root"
mkdir -p usr/bin usr/lib usr/lib64 etc tmp; chmod 755 . usr usr/* etc; chmod 1777 tmp
for name in bin lib lib64; do ln -s usr/$name $name; done
echo 'root:x:0:0::/root:/bin/bash' >etc/passwd
add() { cp -L --parents -t . "$@"; }
for name in busybox bash git curl rg python3 cat env head tail tr sleep seq stty id stat ls grep sed setsid; do
	if path=$(PATH=/usr/bin:/bin command -v $name); then cp -L "$path" usr/bin/$name; fi
done
add -r /usr/lib/git-core/git-remote-http /usr/share/git-core/templates
if [ -e usr/bin/python3 ]; then
	library=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
	tar -c -C / --exclude='config-*' --exclude=test --exclude=lib2to3 --exclude=pydoc_data \
		--exclude='_test*' --exclude='_codecs_*' "${library#/}" | tar -x
fi
add $(find usr -type f \( -perm -100 -o -name '*.so' \) | xargs ldd 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u)
usr/bin/busybox --install usr/bin`

// importScript makes the image. Like a real one, it sets a variable, an entry point
// and a directory.
const importScript = `tar -c -C "$1/image" . |
docker import -c 'ENV FROM_IMAGE=yes' -c 'ENTRYPOINT ["false"]' -c 'CMD ["unused"]' -c 'WORKDIR /usr' - "$2"`

var shared struct {
	once   sync.Once
	engine *engine
	err    error
}

// Docker starts this test binary's private engine, if that has not happened yet,
// points DOCKER_HOST at it, and returns the name of its one image. The image has
// bash, busybox, git, curl, rg and python3. TestMain should call [StopDocker].
func Docker(t testing.TB) string {
	t.Helper()
	if os.Getenv(engineVariable) != "" {
		return image
	}
	needEngine(t)
	shared.once.Do(func() {
		shared.engine, shared.err = startEngine(nil, "", 0)
		if shared.err == nil {
			os.Unsetenv("DOCKER_CONTEXT")
			shared.err = os.Setenv("DOCKER_HOST", shared.engine.host)
		}
	})
	must(t, shared.err)
	return image
}

// StopDocker stops the engine that [Docker] started, if any, and waits until it
// is gone. Otherwise that happens shortly after the test binary ends.
func StopDocker() {
	if shared.engine != nil {
		shared.engine.stop()
	}
}

func needEngine(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root, to start a private Docker engine")
	}
	Need(t, "dockerd", "docker", "busybox", "git", "fusermount3")
}

type engine struct {
	host string // for DOCKER_HOST
	stop func()
}

// startEngine runs an engine behind the words in enter. Members of group may use
// its socket, which is in its own directory unless named.
func startEngine(enter []string, socket string, group int) (*engine, error) {
	dir, err := os.MkdirTemp("", "dockerd-")
	if err != nil {
		return nil, err
	}
	if socket == "" {
		socket = dir + "/docker.sock"
	}
	e := &engine{host: "unix://" + socket}
	command := func(args ...string) *exec.Cmd {
		args = slices.Concat(enter, args)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "DOCKER_HOST=" + e.host}
		return cmd
	}
	if err := os.WriteFile(dir+"/daemon.json", []byte("{}"), 0o600); err != nil {
		return nil, err
	}
	// With "none", an engine deletes the bridge of the machine's own engine.
	bridge, name := "none", filepath.Base(dir)
	if _, err := net.InterfaceByName("docker0"); err == nil {
		bridge = "docker0"
	}
	watchdog := command("sh", "-c", engineScript, "sh", dir,
		"dockerd", "--host", e.host, "--group", strconv.Itoa(group),
		"--config-file", dir+"/daemon.json", "--data-root", dir+"/data",
		"--exec-root", dir+"/run", "--pidfile", dir+"/pid",
		"--containerd-namespace", name, "--containerd-plugins-namespace", name+"-plugins", "--shutdown-timeout", "1",
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", name,
		"--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false", "--bridge", bridge)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it must outlive a Ctrl-C
	input, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		os.RemoveAll(dir)
		return nil, err
	}
	e.stop = sync.OnceFunc(func() {
		input.Close()
		_ = watchdog.Wait()
	})
	if output, err := command("sh", "-c", imageScript, "sh", dir).CombinedOutput(); err != nil {
		e.stop()
		return nil, fmt.Errorf("gather the test image: %w: %s", err, output)
	}
	deadline := time.Now().Add(Patience)
	for {
		if err := command("docker", "version").Run(); err == nil {
			break
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(dir + "/log")
			e.stop()
			return nil, fmt.Errorf("the private Docker engine did not start:\n%s", log)
		}
		time.Sleep(100 * time.Millisecond)
	}
	if output, err := command("sh", "-c", importScript, "sh", dir, image).CombinedOutput(); err != nil {
		e.stop()
		return nil, fmt.Errorf("make the test image: %w: %s", err, output)
	}
	return e, nil
}
