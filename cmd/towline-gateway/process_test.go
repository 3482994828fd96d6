//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// mentioning counts the processes whose command line or mount table holds text.
// Every process of a sandbox has the state directory in one or the other.
func mentioning(text string) (count int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		command, _ := os.ReadFile(process + "/cmdline")
		mounts, _ := os.ReadFile(process + "/mountinfo")
		if bytes.Contains(command, []byte(text)) || bytes.Contains(mounts, []byte(text+"/sandboxes")) && bytes.Contains(mounts, []byte(" /workspace ")) {
			count++
		}
	}
	return count
}

func TestKillLosesNoSessionAndLeavesNoSandbox(t *testing.T) {
	for _, runtime := range []string{"bwrap", "docker"} {
		t.Run(runtime, func(t *testing.T) {
			owner, allow := startOwner(t)
			state, env := t.TempDir(), []string{allow, "POOL_MIN_SIZE=1", "POOL_MAX_SIZE=1"}
			if runtime == "docker" {
				env = append(env, "SANDBOX_IMAGE="+testenv.Docker(t))
			}
			s := launch(t, state, env...)
			token := s.token("alice")
			alice := bearing(t, token)
			running, paused, released, attached := s.acquire(alice, ""), s.acquire(alice, ""), s.acquire(alice, ""), s.acquire(alice, owner.Pairing)
			for _, id := range []string{running, paused, attached} {
				s.run(alice, id, "echo "+id+" > file; echo home > ~/file")
			}
			hello := invoke[pb.CallResult](s, alice, pb.GatewayCallProcedure, &pb.CallRequest{SandboxId: running, RequestJson: `{"type":"hello"}`})
			if !strings.Contains(hello.ResultJson, `"runtime":"`+runtime) {
				t.Fatalf("hello gave %v", hello)
			}
			invoke[pb.Session](s, alice, pb.GatewayPauseSessionProcedure, &pb.SessionRequest{SandboxId: paused})
			invoke[pb.Done](s, alice, pb.GatewayReleaseProcedure, &pb.SessionRequest{SandboxId: released})
			marker := rand.Text()
			s.run(alice, running, `setsid bash -c 'trap "" TERM HUP; while :; do sleep 1; done' `+marker+` >/dev/null 2>&1 &`)
			testenv.Eventually(t, "the sandboxes to be seen", func() bool { return mentioning(marker) > 0 && mentioning(state) > 2 })

			_ = s.stop(syscall.SIGKILL)
			testenv.Eventually(t, "the sandboxes to die", func() bool { return mentioning(marker)+mentioning(state) == 0 })

			// The old token still works, though its secret was generated.
			s, alice = launch(t, state, env...), bearing(t, token)
			var states []string
			for _, session := range invoke[pb.Sessions](s, alice, pb.GatewayListSessionsProcedure, &pb.ListRequest{}).Sessions {
				states = append(states, session.Id, session.State)
			}
			if want := []string{running, "idle", paused, "paused", attached, "idle"}; fmt.Sprint(states) != fmt.Sprint(want) {
				t.Fatalf("the sessions are %v, want %v", states, want)
			}
			invoke[pb.Session](s, alice, pb.GatewayResumeSessionProcedure, &pb.SessionRequest{SandboxId: paused})
			for _, id := range []string{running, paused, attached} {
				s.wantOutput(alice, id, "cat file ~/file", id+"\nhome\n")
			}
			must(t, s.stop(syscall.SIGTERM))
			if left, _ := os.ReadDir(state + "/sandboxes"); len(left) != 2 {
				t.Errorf("two hosted sessions have the directories %v", left)
			}
		})
	}
}

func TestTenantsSeeNothingOfTheOperatorOrEachOther(t *testing.T) {
	shown, home, state := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, os.MkdirAll(home+"/tools/bin", 0o755))
	must(t, os.WriteFile(home+"/.gitconfig", []byte("[user]\nname = PRIVATE\n"), 0o644))
	must(t, os.WriteFile(home+"/tools/bin/PRIVATE", []byte("#!/bin/sh\n"), 0o755))
	must(t, os.WriteFile(shown+"/public", []byte("public\n"), 0o644))
	s := launch(t, state, "HOME="+home, "PATH="+home+"/tools/bin:"+os.Getenv("PATH"), "TOWLINE_MOUNT="+shown+":/shown:ro",
		"JWT_SECRET=PRIVATE"+rand.Text(), "GIT_AUTHOR_EMAIL=PRIVATE", "OTHER=PRIVATE")
	alice, bob := bearing(t, s.token("alice")), bearing(t, s.token("bob"))
	s.run(bob, s.acquire(bob, ""), `echo PRIVATE | tee file ~/file /tmp/file; bash -c 'sleep 600; :' PRIVATE >/dev/null 2>&1 &`)
	s.wantOutput(alice, s.acquire(alice, ""), `
		pwd; cat /shown/public
		{ env; compgen -c; cat /etc/gitconfig /proc/*/environ /proc/*/cmdline file ~/file /tmp/file; } | grep -ac -e 'PRIVAT[E]' -e 'admin ke[y]'
		ls -A `+state+` `+home, "/workspace\npublic\n0\n")
}

func TestIdleSessionsAreCleanedUp(t *testing.T) {
	s := launch(t, t.TempDir(), "TOWLINE_IDLE_TIMEOUT=50ms", "TOWLINE_IDLE_RETENTION=50ms", "POOL_MAX_SIZE=1")
	alice := bearing(t, s.token("alice"))
	s.acquire(alice, "")
	testenv.Eventually(t, "the session to go", func() bool {
		stats := invoke[pb.Stats](s, alice, pb.GatewayGetStatsProcedure, &pb.StatsRequest{})
		return stats.Total == 0 && stats.PoolMinSize == 1
	})
}

func TestSandboxesFitTheLimitOnOpenFiles(t *testing.T) {
	s := launchUnder(t, []string{"prlimit", "--nofile=400"}, t.TempDir(), "POOL_MIN_SIZE=0", "POOL_MAX_SIZE=0")
	alice := bearing(t, s.token("alice"))
	if stats := invoke[pb.Stats](s, alice, pb.GatewayGetStatsProcedure, &pb.StatsRequest{}); stats.MaxSandboxes != 20 {
		t.Errorf("400 files are said to hold %d sandboxes", stats.MaxSandboxes)
	}
	open := func() int {
		files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.process.Process.Pid))
		must(t, err)
		return len(files)
	}
	const sandboxes, idleFiles = 4, hosted.FilesPerSandbox - 2
	before := open()
	for range sandboxes {
		s.wantOutput(alice, s.acquire(alice, ""), "echo up", "up\n")
	}
	// One more file for each would show, beside the few that are opened once.
	testenv.Eventually(t, "idle sandboxes to keep to their share", func() bool { return open()-before < sandboxes*(idleFiles+1) })
}

func TestBadSettingsNameTheirFix(t *testing.T) {
	for setting, want := range map[string]string{
		"POOL_MIN_SIZE=many":                    "POOL_MIN_SIZE",
		"POOL_MIN_SIZE=3 POOL_MAX_SIZE=2":       "must be from 0 to --pool-max-size",
		"TOWLINE_RATE_LIMIT=0":                  "TOWLINE_RATE_LIMIT",
		"TOWLINE_PRESET=agent-save":             "agent-safe",
		"TOWLINE_ALLOW_REALTIME=example":        "is no URL",
		"TOWLINE_TLS_CERT=cert.pem":             "go together",
		"TOWLINE_RUNTIME=bwrap SANDBOX_IMAGE=x": "--runtime docker",
		"PATH=/nowhere":                         "--runtime none",
		"TOWLINE_LISTEN=:0 JWT_SECRET=secret":   "JWT_SECRET has fewer than 32",
	} {
		command := exec.CommandContext(localtest.Patient(t), binary, "--state-dir", t.TempDir())
		command.Env = append(append(os.Environ(), "TOWLINE_LISTEN=127.0.0.1:0"), strings.Fields(setting)...)
		if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), want) {
			t.Errorf("%s gave %v: %s", setting, command.ProcessState, output)
		}
	}
}
