package bwrap

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestEachRefusalGetsItsOwnFix(t *testing.T) {
	const (
		denied       = cannotUnshare + ": fork/exec /proc/self/exe: permission denied"
		notPermitted = cannotUnshare + ": fork/exec /proc/self/exe: operation not permitted"
		restriction  = "sys/kernel/apparmor_restrict_unprivileged_userns"
		label        = "self/attr/apparmor/current"
		profile      = `profile opt.my_tools.towline "/opt/my tools/towline" flags=(unconfined) {`
		noCaps       = "CapEff:\t0000000000000000\n"
		dockerCaps   = "CapEff:\t00000000a80425fb\n"
		filtered     = "Seccomp:\t2\n"
	)
	type files map[string]string
	ubuntu := files{restriction: "1\n", label: "unconfined\n", "self/status": noCaps}
	for name, c := range map[string]struct {
		failure string
		root    bool
		proc    files
		want    string
	}{
		"Ubuntu":                {denied, false, ubuntu, profile},
		"Ubuntu, at the mount":  {cannotMount + ": operation not permitted", false, ubuntu, profile},
		"Ubuntu, in bubblewrap": {"bwrap: setting up uid map: Permission denied", false, ubuntu, profile},
		"Ubuntu, in the restricting profile": {
			denied, false, files{restriction: "1\n",
				label: "unprivileged_userns (enforce)\n"}, "confines this process"},
		"Ubuntu, used up": {
			cannotUnshare + ": fork/exec /proc/self/exe: no space left on device", false, ubuntu,
			"max_user_namespaces"},
		"Ubuntu, with the profile in place": {
			denied, false, files{restriction: "1\n", label: "towline (unconfined)\n"}, "dmesg"},
		"the restriction is off": {denied, false, files{restriction: "0\n"}, "dmesg"},
		"Debian's switch": {
			notPermitted, false, files{"sys/kernel/unprivileged_userns_clone": "0\n"}, "unprivileged_userns_clone=1"},
		"a container's root": {notPermitted, true, files{"self/status": noCaps + filtered}, "--cap-add SETFCAP"},
		"a container's seccomp, on Ubuntu": {
			notPermitted, true, files{restriction: "1\n",
				"self/status": dockerCaps + filtered}, "pivot_root and sethostname"},
		"a container's AppArmor, on Ubuntu": {
			cannotMount + ": permission denied", false,
			files{restriction: "1\n", label: "docker-default (enforce)\n"}, "apparmor=unconfined"},
		"a covered /proc": {cannotForbidNesting + ": read-only file system", false, ubuntu, "systempaths"},
		"something else":  {"bwrap: signal: killed", false, ubuntu, "towline doctor"},
	} {
		proc := fstest.MapFS{}
		for file, text := range c.proc {
			proc[file] = &fstest.MapFile{Data: []byte(text)}
		}
		fix := host{proc: proc, root: c.root, program: "/opt/my tools/towline"}.fix(c.failure)
		if !strings.Contains(fix, c.want) {
			t.Errorf("%s: want %q in: %s", name, c.want, fix)
		}
	}
}

func TestAProfileNamesOnePathAlone(t *testing.T) {
	fix := fixAppArmor("/a/*{b,c}\"'\n/towline")
	if want := `profile a.__b_c____.towline "/a/\x2a\x7bb\x2cc\x7d\x22\x27\x0a/towline"`; !strings.Contains(fix, want) {
		t.Errorf("want %s in: %s", want, fix)
	}
}
