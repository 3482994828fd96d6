//go:build linux

package runtime

import (
	"context"
	"errors"
	"strings"
)

func testShellState(f *fixture) {
	f.write(f.backing+"/venv/activate", "export VIRTUAL_ENV=v; PS1='(v) $ '; deactivate() { unset VIRTUAL_ENV; }\n")
	sh, err := f.OpenShell(f.ctx(), "venv", map[string]string{"GIVEN": "given"})
	f.must(err)
	f.expect(sh, `. ./activate; cd /tmp; plain=1; declare -a list=(a b); greet() { echo "hi $1"; }; `+
		`alias yo='greet you'`, "")
	f.expect(sh, `pwd; echo $GIVEN $plain ${list[1]}; yo; sh -c 'echo $VIRTUAL_ENV'`, "/tmp\ngiven 1 b\nhi you\nv\n")
	f.expect(sh, `test -t 1 && test -t 2 && echo terminals`, "terminals\n")

	// A pager or an editor that is called by name gets no keys either.
	f.expect(sh, "seq 200 > lines", "")
	for _, script := range []string{
		"less lines", "more lines", `python3 -S -c "import select; select.select([2], [], [])"`,
	} {
		if got := f.exec(f.ctx(), sh, Command{Script: script}); got.err != nil || got.Code != 0 {
			f.Errorf("%s gave %+v", script, got)
		}
	}

	// None of these may capture the shell, or change what later commands report.
	for _, script := range []string{
		"exec >/dev/null 2>&1 </dev/zero", "PROMPT_COMMAND='echo prompt'", "set -o noclobber", "set -u; echo $unset",
		"echo ${missing?}", "printf() { :; }; alias command=false", "PATH=/nowhere", "read line", "return 5",
		"stty sane <&1", "IFS=0",
	} {
		f.exec(f.ctx(), sh, Command{Script: script})
		if got := f.exec(f.ctx(), sh, Command{Script: "echo next; (exit 10)"}); got.stdout != "next\n" ||
			got.Code != 10 || got.stderr != "" {
			f.Fatalf("after %q: %+v", script, got)
		}
	}
}

func testShellInterrupt(f *fixture) {
	sh := f.shell()
	f.expect(sh, "kept=yes; sleep 605 &", "")
	f.awaitSleeper("605")
	for _, script := range []string{
		"echo ready; sleep 606; echo after",
		"echo ready; while :; do :; done; echo after",
		"loop() { while :; do sleep 606; done; }; echo ready; loop; echo after",
		`sh -c 'trap "" INT; echo ready; sleep 606'; echo after`,
		`sh -c 'trap "exit 0" INT; echo ready; while :; do sleep 0.01; done'; echo after`,
		"echo ready; echo $(sleep 606) after",
		"echo ready; wait; echo after",
	} {
		got := f.cancelWhenReady(sh, script)
		if !errors.Is(got.err, context.Canceled) || got.ShellEnded || strings.Contains(got.stdout, "after") {
			f.Fatalf("%s gave %+v", script, got)
		}
		f.expect(sh, "echo $kept", "yes\n")
	}
	if got := f.cancelWhenReady(sh, "echo ready; sleep 606", f.Pause); got.ShellEnded {
		f.Errorf("an interrupt during a pause gave %+v", got)
	}
	f.must(f.Resume())
	if interrupted, earlier := f.sleepers("606"), f.sleepers("605"); interrupted != 0 || earlier != 1 {
		f.Errorf("%d interrupted processes survive, and %d of an earlier command's 1", interrupted, earlier)
	}
	f.must(sh.Close())
	if f.Active() {
		f.Error("a process survives its shell's Close")
	}
}

func testShellEnds(f *fixture) {
	for script, code := range map[string]int{"echo bye; exit 3": 3, "echo bye; set -e; false; echo on": 1,
		"exec echo bye": 0, "echo bye; kill -KILL $$": 137} {
		sh := f.shell()
		if got := f.exec(f.ctx(), sh, Command{Script: script}); !got.ShellEnded || got.Code != code ||
			got.stdout != "bye\n" || got.err != nil {
			f.Errorf("%s gave %+v", script, got)
			continue
		}
		if _, err := sh.Exec(f.ctx(), Command{Script: "true"}); !errors.Is(err, ErrEnded) {
			f.Errorf("after %s, a command gave %v", script, err)
		}
	}
	if got := f.cancelWhenReady(f.shell(), `exec sh -c 'echo ready; exec sleep 607'`); !got.ShellEnded ||
		f.sleepers("607") != 0 {
		f.Errorf("a shell that became another program gave %+v", got)
	}
}

func testShellGit(f *fixture) {
	sh := f.shell()
	f.expect(sh, `cd "$(mktemp -d)" && git init -q -b main . && git config user.name A && git config user.email a@example.com &&
		for i in $(seq 200); do printf 'commit refs/heads/main\ncommitter A <a@example.com> 1 +0000\ndata 2\nm\n'; done | git fast-import --quiet`, "")
	if got := f.exec(f.ctx(), sh, Command{Script: "git log"}); strings.Count(got.stdout, "Author:") != 200 ||
		strings.ContainsAny(got.stdout, "\r\x1b") {
		f.Errorf("git log gave %.300q, %v", got.stdout, got.err)
	}
	if got := f.exec(f.ctx(), sh, Command{Script: "git commit --amend --allow-empty"}); got.Code != 0 ||
		got.err != nil {
		f.Errorf("git commit --amend gave %+v", got)
	}
	f.expect(sh, "echo next", "next\n")
}

// testPlainSh stands for a sandbox without bash: sh is dash here, and busybox in Docker.
func testPlainSh(f *fixture) {
	box := f.current.Load()
	defer func(usual string) { box.shell = usual }(box.shell)
	box.shell = "/bin/sh"
	f.expect(f.Sandbox, "#"+strings.Repeat("x", 2*maxArgument)+"\necho long", "long\n")
	sh := f.shell()
	f.expect(sh, "cd /tmp; kept=yes; printf x", "x")
	if got := f.exec(f.ctx(), sh, Command{Script: `echo "open`}); got.Code != 2 || got.stderr == "" || got.ShellEnded {
		f.Errorf("a syntax error gave %+v", got)
	}
	for _, script := range []string{"echo ready; sleep 615; echo after", "echo ready; while :; do :; done"} {
		if got := f.cancelWhenReady(sh, script); got.ShellEnded || got.stdout != "ready\n" {
			f.Errorf("%s gave %+v", script, got)
		}
	}
	cmd := Command{Script: `pwd; sh -c 'echo $ONE'; cat`, Dir: "/", Env: map[string]string{"ONE": "1"},
		Stdin: strings.NewReader("in")}
	if got := f.exec(f.ctx(), sh, cmd); got.stdout != "/\n1\nin" {
		f.Errorf("a command with options gave %+v", got)
	}
	f.expect(sh, `echo $kept "$PWD" ${ONE-unset}`, "yes /tmp unset\n")
}
