//go:build linux

package main

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func snapshotsAreTheClusters(t *testing.T, e engines) {
	c := e.newCluster(t, "TOWLINE_MAX_SNAPSHOTS=1")
	first, second := c.start(), c.start()
	token := first.token("alice")
	near, far := first.as(token), second.as(token)
	id := near.ok("POST sessions", nil).ID
	take, restore := "POST sessions/"+id+"/snapshots", "POST sessions/"+id+"/restore"
	near.wantOutput(id, "echo one > file", "")
	snapshot := far.keyed("take").ok(take, nil).ID
	from := object{"snapshot_id": snapshot}
	if again := near.keyed("take").ok(take, nil).ID; again != snapshot {
		t.Errorf("a repeat gave %s after %s", again, snapshot)
	}
	near.refused(take, nil, "busy")
	far.wantOutput(far.ok("POST sessions", from).ID, "cat file", "one\n")

	near.keyed("change").wantOutput(id, "echo two >> file", "")
	c.s3.cut(true)
	far.refused(restore, from, "unavailable")
	c.s3.cut(false)
	far.keyed("restore").eventually(restore, from, "")
	c.lose(first)
	far.keyed("change").wantOutput(id, "echo two >> file", "") // a retry, which must not run
	far.wantOutput(id, "cat file; echo three > file", "one\n")
	far.keyed("restore").ok(restore, from)
	far.wantOutput(id, "cat file", "three\n")

	far.ok("DELETE snapshots/"+snapshot, nil)
	far.refused("POST sessions", from, "not_found")
	if c.sql(`SELECT blob FROM towline_garbage WHERE blob LIKE '%' || $1 || '%'`, snapshot) == "" {
		t.Error("the deleted snapshot's blob is not due to be deleted")
	}
}

// migrate returns what the command printed.
func (c *cluster) migrate(state string) (string, error) {
	cmd := exec.Command(binary, "migrate", "--state-dir", state)
	cmd.Env = slices.Concat(os.Environ(), c.env)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (c *cluster) wantMigration(state, summary string, succeeds bool) {
	c.t.Helper()
	output, err := c.migrate(state)
	if (err == nil) != succeeds || !strings.Contains(output, summary) {
		c.t.Fatalf("migrate gave %v, and should have said %q:\n%s", err, summary, output)
	}
}

func contentsOf(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		contents[path] = string(data)
		return err
	}))
	return contents
}

func aStateMigrates(t *testing.T, e engines) {
	owner, allow := startOwner(t)
	c := e.newCluster(t, allow)
	state := t.TempDir()
	c.wantMigration(state, "is not the state of a gateway", false)
	alone := replica{server: launch(t, state, allow, "POOL_MAX_SIZE=0")}
	token := alone.token("alice")
	alice := alone.as(token)
	id := alice.keyed("acquire").ok("POST sessions", nil).ID
	alice.keyed("once").wantOutput(id, "echo one >> file; echo home > ~/note; echo ran", "ran\n")
	snapshot := alice.ok("POST sessions/"+id+"/snapshots", nil).ID
	codebase := alice.ok("POST codebases", alice.ok("GET sessions/"+id+"/export", nil).body).ID
	attached := alice.ok("POST sessions", object{"pairing": owner.Pairing}).ID
	paused := alice.ok("POST sessions", nil).ID
	alice.ok("POST sessions/"+paused+"/pause", nil)
	c.wantMigration(state, "another gateway is using", false)
	must(t, alone.stop(syscall.SIGTERM))

	before := contentsOf(t, state)
	archive := filepath.Join(state, "codebases", codebase+".archive")
	must(t, os.Rename(archive, filepath.Join(state, "aside")))
	must(t, os.Rename(state, state+"-moved"))
	c.wantMigration(state+"-moved", "filed under another path", false)
	must(t, os.Rename(state+"-moved", state))
	c.wantMigration(state, "2 copied, 2 there already", false)
	must(t, os.Rename(filepath.Join(state, "aside"), archive))
	c.wantMigration(state, "1 copied, 4 there already", true)
	if !maps.Equal(before, contentsOf(t, state)) {
		t.Error("the source has changed")
	}

	alice = c.start().as(token)
	if again := alice.keyed("acquire").ok("POST sessions", nil).ID; again != id {
		t.Errorf("a repeated acquire gave %s after %s", again, id)
	}
	alice.keyed("once").wantOutput(id, "echo one >> file; echo home > ~/note; echo ran", "ran\n")
	alice.wantOutput(id, "cat file ~/note", "one\nhome\n")
	alice.call(id, object{"type": "changes.undo"})
	alice.wantOutput(id, "ls", "")
	alice.wantOutput(alice.ok("POST sessions", object{"snapshot_id": snapshot}).ID, "cat file", "one\n")
	alice.wantOutput(alice.ok("POST sessions", object{"codebase_id": codebase}).ID, "cat home/note", "home\n")
	alice.wantOutput(attached, "echo attached", "attached\n")
	alice.refused("POST execute", command(paused, "true"), "conflict")

	alice.ok("DELETE sessions/"+paused, nil)
	c.wantMigration(state, "0 copied, 5 there already", true)
	alice.refused("GET sessions/"+paused, nil, "not_found")
	alice.wantOutput(id, "ls", "")
}
