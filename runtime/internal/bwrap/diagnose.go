package bwrap

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/backend"
)

// The steps at which building a sandbox can fail before bubblewrap runs.
const (
	noBwrap             = "bubblewrap is not on the PATH"
	cannotUnshare       = "cannot start a process in a user namespace"
	cannotOpenFUSE      = "cannot open /dev/fuse"
	cannotMount         = "cannot mount FUSE in a user namespace"
	cannotForbidNesting = "cannot forbid nested sandboxes"
)

const (
	fixInstall = "Install bubblewrap 0.6 or later (sudo apt install bubblewrap)"
	fixFUSE    = "Load FUSE (sudo modprobe fuse) and let this user open /dev/fuse; " +
		"a container needs --device /dev/fuse"
	fixProc = "Parts of /proc are covered or read-only, as in a container. " +
		"Start it with --security-opt systempaths=unconfined"
	fixNamespaceCount = "User namespaces are off or used up. " +
		"Run `sudo sysctl user.max_user_namespaces=15000`, and put that setting in /etc/sysctl.d to keep it"
	fixUnprivileged = "Only root may make user namespaces. " +
		"Run `sudo sysctl kernel.unprivileged_userns_clone=1`, and put that setting in /etc/sysctl.d to keep it"
	fixSetfcap = "Root needs the capability SETFCAP to enter a user namespace, and this process lacks it. " +
		"Start the container as an ordinary user (--user 1000:1000), or with --cap-add SETFCAP"
	fixSeccomp = "A seccomp filter is in force, as in a container. " +
		"Its profile must allow clone, unshare, mount, umount2, pivot_root and sethostname"
	fixConfined = "The AppArmor profile %q confines this process, and must allow userns, mount and pivot_root. " +
		"Start a container with --security-opt apparmor=unconfined"
	fixSecurityModule = "Something denies privileges inside user namespaces, most likely AppArmor or SELinux. " +
		"`sudo dmesg | grep -i denied` shows which"
	fixUnknown  = "Run `towline doctor`"
	offerDocker = "Or use Docker instead, with --runtime docker --image IMAGE"
)

// Capabilities, as their bits in /proc/self/status.
const (
	capSysAdmin = 1 << 21
	capSetfcap  = 1 << 31
)

// host holds what tells apart the causes of a refusal. The kernel gives the same two
// errors for nearly all of them.
type host struct {
	proc    fs.FS // what is mounted at /proc
	root    bool
	program string // the path of this binary
}

// diagnose adds to the text of a failure its cause on this host, and the fix.
func diagnose(failure string) error {
	program, _ := os.Executable() // without /proc it is unknown, and so is the restriction that needs it
	h := host{proc: os.DirFS("/proc"), root: os.Geteuid() == 0, program: program}
	return &backend.SetupError{Cause: strings.TrimSuffix(failure, "."), Fix: h.fix(failure) + "\n" + offerDocker}
}

func (h host) fix(failure string) string {
	switch {
	case containsAny(failure, noBwrap, "Unknown option"):
		return fixInstall
	case containsAny(failure, cannotOpenFUSE):
		return fixFUSE
	case containsAny(failure, cannotForbidNesting, "mount proc"):
		return fixProc
	case containsAny(failure, "no space left on device", "ENOSPC") && containsAny(failure, "namespace"):
		return fixNamespaceCount
	case containsAny(failure, "namespace", "RTM_NEWADDR", "uid map") &&
		containsAny(strings.ToLower(failure), "permission", "not permitted"):
		return h.fixRefusal(failure)
	}
	return fixUnknown
}

// fixRefusal finds what refused a user namespace, or privileges inside one.
func (h host) fixRefusal(failure string) string {
	// Seccomp and the kernel's own checks answer EPERM, and only at the first step.
	refusedAtOnce := strings.HasPrefix(failure, cannotUnshare) && strings.HasSuffix(failure, "not permitted")
	label := h.appArmorLabel()
	profile, confined := strings.CutSuffix(label, " (enforce)")
	hasProfile := strings.HasSuffix(label, ")")
	switch {
	case refusedAtOnce && h.read("sys/kernel/unprivileged_userns_clone") == "0" && !h.capable(capSysAdmin):
		return fixUnprivileged
	case refusedAtOnce && h.root && !h.capable(capSetfcap):
		return fixSetfcap
	case refusedAtOnce && h.status("Seccomp") == "2":
		return fixSeccomp
	case confined:
		return fmt.Sprintf(fixConfined, profile)
	case h.read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1" && !hasProfile:
		return fixAppArmor(h.program)
	case h.status("Seccomp") == "2":
		return fixSecurityModule + ". " + fixSeccomp
	}
	return fixSecurityModule
}

// appArmorLabel returns "unconfined", "NAME (MODE)", or "" on a host without AppArmor.
func (h host) appArmorLabel() string {
	if label := h.read("self/attr/apparmor/current"); label != "" {
		return label
	}
	return h.read("self/attr/current") // before Linux 5.8
}

func (h host) capable(capability uint64) bool {
	effective, _ := strconv.ParseUint(h.status("CapEff"), 16, 64)
	return effective&capability != 0
}

// status returns a field of /proc/self/status.
func (h host) status(field string) string {
	for line := range strings.Lines(h.read("self/status")) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// read returns "" for a file that this kernel lacks.
func (h host) read(name string) string {
	text, _ := fs.ReadFile(h.proc, name)
	return strings.TrimSpace(string(text))
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
