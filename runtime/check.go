//go:build linux

package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/towline-dev/towline/runtime/internal/cgroup"
)

// The ways in which building a sandbox with bubblewrap can fail before it runs.
const (
	noBwrap        = "bubblewrap is not on the PATH"
	cannotUnshare  = "cannot create a user namespace"
	cannotOpenFUSE = "cannot open /dev/fuse"
	cannotMount    = "cannot mount FUSE in a user namespace"
)

const (
	installBwrap = "Install bubblewrap 0.6 or later (sudo apt install bubblewrap)"
	fixAppArmor  = "The host denies privileges inside user namespaces, as Ubuntu does from 24.04 with AppArmor. " +
		"Give towline an AppArmor profile with the rule `userns,` (see docs/sandbox.md), " +
		"or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	fixNamespaces = "User namespaces are off or used up. Set the sysctl user.max_user_namespaces above 0, and " +
		"kernel.unprivileged_userns_clone to 1 where it exists; in a container, its seccomp profile must allow them"
	fixProc     = "Parts of /proc are covered or read-only, as in a container. Start it with --security-opt systempaths=unconfined"
	offerDocker = "use Docker instead, with --runtime docker --image IMAGE"
)

// remedies go by the first symptom that a failure's text has.
var remedies = []struct{ symptom, fix string }{
	{noBwrap, installBwrap},
	{"Unknown option", installBwrap},
	{cannotOpenFUSE, "Load FUSE (sudo modprobe fuse) and let this user open /dev/fuse; a container needs --device /dev/fuse"},
	{"nested sandboxes", fixProc},
	{cannotMount, fixAppArmor},
	{"RTM_NEWADDR", fixAppArmor},
	{"uid map", fixAppArmor},
	{"namespace", fixNamespaces},
	{"mount proc", fixProc},
}

// setupError is a failure to build a sandbox, with what to do about it.
type setupError struct{ cause, fix string }

func (e *setupError) Error() string {
	return fmt.Sprintf("the sandbox cannot start: %s. %s", e.cause, e.fix)
}

func diagnose(cause string) error {
	fix := "Run `towline doctor`"
	for _, remedy := range remedies {
		if strings.Contains(cause, remedy.symptom) {
			fix = remedy.fix
			break
		}
	}
	return &setupError{strings.TrimSuffix(cause, "."), fix + "; or " + offerDocker}
}

// Check reports what this machine has and lacks for a sandbox of config's Kind and
// Image. For bubblewrap it builds a real one around an empty folder.
func Check(ctx context.Context, config Config) []Finding {
	if config.Kind == Docker {
		return checkDocker(ctx, config)
	}
	limits := finding("limits", "a cgroup can enforce --memory, --cpus and --pids", cgroup.Check())
	limits.Optional = config.limits() == cgroup.Limits{}
	sockets := Finding{Name: "host sockets", OK: true, Optional: true, Detail: "abstract Unix sockets stay out of reach with --net host"}
	if !canScopeAbstractSockets() {
		sockets.OK, sockets.Detail = false, "with --net host, commands can reach the host's abstract Unix sockets"
		sockets.Fix = "Use --allow-host instead, or Linux 6.12 or later with Landlock"
	}
	return []Finding{
		checkBwrap(ctx, config),
		finding("fuse", "/dev/fuse can be opened", checkFUSE()),
		finding("sandbox", "a command ran in a sandbox over a FUSE mount", trySandbox(ctx)),
		limits, sockets,
	}
}

func finding(name, success string, err error) Finding {
	if failure, ok := errors.AsType[*setupError](err); ok {
		return Finding{Name: name, Detail: failure.cause, Fix: failure.fix}
	}
	if err != nil {
		return Finding{Name: name, Detail: err.Error()}
	}
	return Finding{Name: name, OK: true, Detail: success}
}

func checkBwrap(ctx context.Context, config Config) Finding {
	const name = "bubblewrap"
	cmd, err := config.owner().Command(ctx, "bwrap", "--version")
	if err != nil {
		return finding(name, "", diagnose(noBwrap))
	}
	output, err := cmd.CombinedOutput()
	said := cmp.Or(strings.TrimSpace(string(output)), fmt.Sprint("bwrap: ", err))
	var major, minor int
	if _, err := fmt.Sscanf(said, "bubblewrap %d.%d", &major, &minor); err != nil {
		return finding(name, "", diagnose(said))
	}
	if major == 0 && minor < 6 {
		return Finding{Name: name, Detail: said + " is too old", Fix: installBwrap}
	}
	return finding(name, said, nil)
}

func checkFUSE() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return diagnose(fmt.Sprintf("%s: %v", cannotOpenFUSE, errors.Unwrap(err)))
	}
	return device.Close()
}

func trySandbox(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "towline-check")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := Start(ctx, Config{Folder: dir + "/folder", StateDir: dir + "/state", ServeMount: func(device int) (func(), error) {
		return serveFUSE(device, &fs.Inode{})
	}})
	if err != nil {
		return err
	}
	defer s.Close()
	exit, err := s.Exec(ctx, Command{Script: "test -d " + workspace})
	if err == nil && exit.Code != 0 {
		return fmt.Errorf("a test command exited with %d", exit.Code)
	}
	return err
}

// serveFUSE is a Config.ServeMount for a go-fuse tree.
func serveFUSE(device int, root fs.InodeEmbedder) (stop func(), err error) {
	options := &fs.Options{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	server, err := fuse.NewServer(fs.NewNodeFS(root, options), fmt.Sprint("/dev/fd/", device), &fuse.MountOptions{MaxWrite: 1 << 20})
	if err != nil {
		return nil, err
	}
	go server.Serve()
	return server.Wait, nil
}
