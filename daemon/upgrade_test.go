//go:build linux

package daemon_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
)

// The fixture is what release e870b1a left of two sessions on one folder, when it was
// killed during a command in each:
//
//	default, in auto mode:
//	  echo agent > edited; rm removed; echo new > added    (task "landed")
//	  echo held > .mcp.json
//	  echo half > timed; sleep 600                         (timed out)
//	  echo half > cut; sleep 600                           (killed)
//	review, in review mode:
//	  echo agent >> pending; mkdir dir; echo new > dir/new
//	  echo half >> pending; sleep 600                      (killed)
func startOnReleasedState(t *testing.T, config daemon.Config, session string) *rig {
	const fixture = "testdata/state-e870b1a/"
	r := start(t, config, nil)
	must(t, r.Close())
	for from, to := range map[string]string{
		"history": r.session().HistoryDir(), "workspaces/" + session: r.session().Path("workspace"),
	} {
		must(t, os.RemoveAll(to))
		must(t, os.CopyFS(to, os.DirFS(fixture+from)))
	}
	must(t, os.CopyFS(r.config.Folder, os.DirFS(fixture+"folder")))
	refitCommit(t, r.session().HistoryDir()+"/commits/1/")
	r.restart()
	return r
}

// refitCommit makes up for copying the fixture's commit: its record names the kept
// versions by inode and time, and it would expire.
func refitCommit(t *testing.T, dir string) {
	pairs := []string{"2026-12-25T17:46:59.151182194Z", time.Now().Format(time.RFC3339Nano)}
	for slot, recorded := range map[string]string{
		"1-edited":  `"ino":27713,"size":6,"mtime":1798220818135706741`,
		"2-removed": `"ino":27714,"size":6,"mtime":1798220818135808952`,
	} {
		var stat syscall.Stat_t
		must(t, syscall.Stat(dir+slot, &stat))
		pairs = append(pairs, recorded, fmt.Sprintf(`"ino":%d,"size":6,"mtime":%d`, stat.Ino, stat.Mtim.Nano()))
	}
	record, err := os.ReadFile(dir + "record")
	must(t, err)
	must(t, os.WriteFile(dir+"record", []byte(strings.NewReplacer(pairs...).Replace(string(record))), 0o600))
}

// applyAsOwner applies what waits in any of the states.
func (r *rig) applyAsOwner(states ...fsguard.State) {
	r.t.Helper()
	_, err := owner.Do(r.t.Context(), r.session(), owner.Request{Verb: owner.Apply, States: states})
	must(r.t, err)
}

func TestTheReleasesStateOpensWhole(t *testing.T) {
	r := startOnReleasedState(t, daemon.Config{}, "default")
	r.ok(execLine("echo > next"))
	r.restart()
	r.wantWaiting("[{.mcp.json added held} {timed modified set_aside} {cut modified set_aside}]")
	equal(t, "the workspace", string(r.ok(execLine("cat .mcp.json timed cut")).Stdout), "held\nowner\nowner\n")

	r.applyAsOwner(fsguard.Held, fsguard.SetAside)
	for name, want := range map[string]string{".mcp.json": "held\n", "timed": "half\n", "cut": "half\n"} {
		r.wantFile(name, want)
	}
	r.ok(`{"type":"changes.undo","task":"landed"}`)
	for name, want := range map[string]string{"edited": "owner\n", "removed": "owner\n", "added": absent} {
		r.wantFile(name, want)
	}
}

func TestTheReleasesPendingChangesOpenWhole(t *testing.T) {
	r := startOnReleasedState(t, daemon.Config{Commit: daemon.CommitReview}, "review")
	r.restart()
	r.wantWaiting("[{dir added pending} {dir/new added pending} {pending modified pending} {pending modified set_aside}]")
	equal(t, "the workspace", string(r.ok(execLine("cat pending dir/new")).Stdout), "owner\nagent\nnew\n")
	journal, err := os.ReadFile(r.session().Path("workspace/delta/journal"))
	must(t, err)
	equal(t, "the journal is of version 2", strings.HasPrefix(string(journal), `{"version":2,`), true)

	r.applyAsOwner(fsguard.Pending)
	r.wantFile("pending", "owner\nagent\n")
	r.wantFile("dir/new", "new\n")
}
