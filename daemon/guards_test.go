//go:build linux

package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) session() session.Session {
	s, err := session.Locate(r.config.StateDir, r.config.Folder, "")
	must(r.t, err)
	return s
}

// pair makes the daemon serve a pairing, on a relay of the test's own.
func (r *rig) pair() {
	server, err := relay.Start(relay.Config{Listen: "127.0.0.1:0"})
	must(r.t, err)
	r.t.Cleanup(func() { server.Close() })
	p, err := pairing.Mint(server.URL(), server.Key(), "")
	must(r.t, err)
	must(r.t, r.session().SaveLink(session.Link{Pairing: p.Encode()}))
	must(r.t, r.Listen(r.t.Context(), daemon.Link{Pairing: p.Encode()}))
}

// told reports whether an event of the kind has a message with the text.
func (r *rig) told(kind daemon.EventKind, text string) bool {
	return slices.ContainsFunc(r.seen(kind), func(e daemon.Event) bool { return strings.Contains(e.Message, text) })
}

// processesWith counts this machine's processes whose command line holds the mark.
func processesWith(mark string) (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), mark) {
			count++
		}
	}
	return count
}

func TestEndingAPairingEndsAllItsWork(t *testing.T) {
	revoke := func(r *rig) {
		_, err := r.Revoke()
		must(r.t, err)
	}
	for name, end := range map[string]func(*rig){
		"revoke": revoke,
		"unpair": func(r *rig) { r.ok(`{"type":"unpair"}`) },
		"revoke while paused": func(r *rig) {
			must(r.t, r.Pause())
			revoke(r)
			must(r.t, r.Resume())
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, daemon.Config{}, nil)
			r.pair()
			mark := fmt.Sprintf("600.%d", time.Now().UnixNano())
			detach := fmt.Sprintf("nohup sleep %[1]s & setsid sleep %[1]s & (sleep %[1]s &); ", mark)
			r.ok(`{"type":"shell.exec","cmd":"{ ` + detach + `} >/dev/null 2>&1"}`)
			r.ok(`{"type":"proc.start","restart":true,"cmd":"sleep ` + mark + `"}`)
			shell := r.ok(`{"type":"shell.open"}`).Shell
			running := r.begin(`{"type":"shell.exec","shell":"` + shell + `","cmd":"echo x > half; echo wrote; sleep 600"}`)
			r.awaitOutput("wrote")
			testenv.Eventually(t, "the jobs run", func() bool { return processesWith(mark) >= 4 })

			end(r)
			equal(t, "survivors", processesWith(mark), 0)
			equal(t, "the running command", (<-running).Error, protocol.Denied)
			r.restart()
			r.ok(`{"type":"shell.exec","cmd":"echo > next"}`)
			r.wantFile("half", absent)
			equal(t, "left", fmt.Sprint(r.ok(`{"type":"changes.list"}`).Pending), "[{half added set_aside}]")
		})
	}
}

func TestRevokeWithNoDaemonSetsLeftoversAside(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	r.pair()
	// Git's lock keeps the repository's changes in the workspace.
	locked := r.ok(execLine("git init -q && touch .git/index.lock"))
	equal(t, "the command", locked.Changes, protocol.Kept)
	must(t, r.Close())

	_, err := owner.Do(t.Context(), r.session(), owner.Request{Verb: owner.Revoke})
	must(t, err)
	r.restart()
	r.ok(execLine("rm -f .git/index.lock; echo > next"))
	r.wantFile(".git/HEAD", absent)
}

func TestPauseOutlastsARestart(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	must(t, r.Pause())
	r.config.Lazy = false
	r.restart()
	equal(t, "paused", r.Status().Paused, true)
	held := r.begin(`{"type":"shell.exec","cmd":"printf x > f"}`)
	select {
	case <-held:
		t.Fatal("a command ran during the pause")
	case <-time.After(200 * time.Millisecond):
	}
	must(t, r.Resume())
	<-held
	r.wantFile("f", "x")
	r.restart()
	equal(t, "paused after resuming", r.Status().Paused, false)
}

func TestStoredPauses(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	fixture, err := os.ReadFile("testdata/paused-v1.json")
	must(t, err)
	must(t, os.WriteFile(r.session().Path("paused.json"), fixture, 0o600))
	r.restart()
	equal(t, "version 1", r.Status().Paused, true)
	must(t, r.Close())

	must(t, os.WriteFile(r.session().Path("paused.json"), fixture[:10], 0o600))
	if _, err := daemon.Start(t.Context(), r.config); err == nil || !strings.Contains(err.Error(), "towline resume") {
		t.Fatalf("starting with a damaged record: %v", err)
	}
	_, err = owner.Do(t.Context(), r.session(), owner.Request{Verb: owner.Resume})
	must(t, err)
	r.restart()
	equal(t, "resumed with no daemon", r.Status().Paused, false)
}

func TestAReplacedFolderFailsRequests(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"a": "old"})
	running := r.begin(`{"type":"shell.exec","cmd":"echo began; until [ -e /tmp/go ]; do sleep 0.02; done; echo agent > a"}`)
	r.awaitOutput("began")
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(r.config.Folder, moved))
	r.save("a", "fresh")

	for _, line := range []string{
		`{"type":"shell.exec","cmd":"echo agent > a"}`, `{"type":"proc.start","cmd":"true"}`,
		`{"type":"fs.write","path":"a","content":"agent"}`, `{"type":"fs.read","path":"a"}`,
		`{"type":"fs.grep","pattern":"old"}`,
	} {
		r.fails(protocol.Unavailable, "moved", line)
	}
	r.ok(`{"type":"hello"}`)
	r.ok(`{"type":"proc.list"}`)
	must(t, os.WriteFile(r.session().Path("sandbox/tmp/go"), nil, 0o600))
	equal(t, "the running command", (<-running).Error, protocol.Unavailable)
	equal(t, "the status says so", strings.Contains(r.Status().Fault, "moved"), true)
	testenv.Eventually(t, "the owner is warned", func() bool { return r.told(daemon.EventWarning, "moved") })
	must(t, r.Close())
	r.wantFile("a", "fresh")
	old, _ := os.ReadFile(filepath.Join(moved, "a"))
	equal(t, "the old place", string(old), "old")
}

func TestAFailedSetAsideIsToldAndDoesNotLand(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	obstacle := r.session().Path("workspace/aside")
	must(t, os.RemoveAll(obstacle))
	must(t, os.WriteFile(obstacle, nil, 0o600))
	running := r.begin(`{"type":"shell.exec","cmd":"echo x > half; echo wrote; sleep 600"}`)
	must(t, r.Stop(r.awaitOutput("wrote")))
	const notice = "could not be set aside"
	equal(t, "the agent is told", strings.Contains((<-running).Notice, notice), true)
	equal(t, "the owner is told", r.told(daemon.EventResult, notice), true)
	r.ok(`{"type":"shell.exec","cmd":"true"}`)
	r.wantFile("half", absent)
}

func TestABatchReadsNoMoreThanItSends(t *testing.T) {
	const size = 10 << 20
	r := start(t, daemon.Config{}, map[string]string{"large": strings.Repeat("a", size), "small": "s"})
	bytesRead := func() int {
		counters, err := os.ReadFile("/proc/self/io")
		must(t, err)
		count, err := strconv.Atoi(strings.Fields(string(counters))[1])
		must(t, err)
		return count
	}
	before := bytesRead()
	steps := strings.Repeat(`{"type":"fs.read","path":"large"},`, 20) + `{"type":"fs.read","path":"small"}`
	res := r.ok(`{"type":"batch","requests":[` + steps + `]}`).Results
	equal(t, "files read", (bytesRead()-before)/size, 2)
	equal(t, "results", fmt.Sprint(res[1].OK, res[2].Error, *res[2].Size, res[20].OK), "truetoo_large10485760 true")
}

func TestAPanicFailsOneDaemonOnly(t *testing.T) {
	// The first comes on a request's goroutine, and the second on the workspace's.
	for kind, line := range map[daemon.EventKind]string{
		daemon.EventRequest: `{"type":"hello"}`,
		daemon.EventChanges: `{"type":"proc.start","cmd":"echo x > f"}`,
	} {
		r := start(t, daemon.Config{Hosted: true}, nil)
		r.config.OnEvent = func(event daemon.Event) {
			if event.Kind == kind || event.Kind == daemon.EventWarning {
				panic("on purpose")
			}
		}
		r.restart()
		must(t, r.Err())
		r.send(t.Context(), line)
		testenv.Eventually(t, "the daemon reports its fault", func() bool { return r.Err() != nil })
	}
}
