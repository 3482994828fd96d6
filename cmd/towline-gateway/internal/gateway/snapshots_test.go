//go:build linux

package gateway

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func (c client) snapshot(id string) string {
	c.t.Helper()
	return c.ok("POST sessions/"+id+"/snapshots", nil).text("id")
}

func (c client) wantSnapshots(route string, want ...string) {
	c.t.Helper()
	var list struct{ Snapshots []struct{ ID string } }
	if err := json.Unmarshal(c.ok(route, nil).body, &list); err != nil {
		c.t.Fatal(err)
	}
	var got []string
	for _, snapshot := range list.Snapshots {
		got = append(got, snapshot.ID)
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("%s gave %q, want %q", route, got, want)
	}
}

func (w *world) wantEntries(dir string, want int) {
	w.t.Helper()
	if entries, err := os.ReadDir(filepath.Join(w.dir, dir)); err != nil || len(entries) != want {
		w.t.Errorf("%s holds %v (%v), want %d entries", dir, entries, err, want)
	}
}

func from(snapshot string) object { return object{"snapshot_id": snapshot} }

func TestSandboxesStartFromASnapshot(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice", auth.User)
	id := alice.acquire(object{"rules": []string{"read:/locked"}})
	once := object{"sandbox_id": id, "command": "echo one > file; echo home > ~/note; git init -q; ln -s file link"}
	alice.with("Idempotency-Key", "k").ok("POST execute", once)
	taken := alice.ok("POST sessions/"+id+"/snapshots", object{"name": "first"})
	taken.want(t, "name", "first", "sandbox_id", id, "user_id", "alice", "rules", "[read:/locked]")
	snapshot := taken.text("id")
	alice.run(id, "echo two > file")
	alice.ok("DELETE sessions/"+id, nil)
	w.Close()

	w = start(t, func(c *Config) { c.Fleet.Dir = w.dir })
	alice = w.as("alice", auth.User)
	alice.wantSnapshots("GET sessions/"+id+"/snapshots", snapshot)
	left, right := alice.acquire(from(snapshot)), alice.acquire(from(snapshot))
	alice.ok("GET sessions/"+left, nil).want(t, "snapshot_id", snapshot, "rules", "[read:/locked]")
	alice.refused(file("PUT", left, "locked"), "", 403, denied)
	// The first session's keys are not its own.
	alice.with("Idempotency-Key", "k").run(left, "echo left > file; cat file").want(t, "stdout", "left\n")
	alice.ok("POST sandbox/acquire", object{"snapshot_id": snapshot, "rules": []string{"none:/x"}}).
		want(t, "rules", "[none:/x]")
	alice.refused("POST sandbox/acquire", object{"snapshot_id": snapshot, "codebase_id": "x"}, 400, "bad_request")
	alice.refused("POST sandbox/acquire", object{"codebase_id": snapshot}, 404, absent)
	w.as("bob", auth.User).refused("POST sandbox/acquire", from(snapshot), 404, absent)

	alice.ok("DELETE snapshots/"+snapshot, nil)
	alice.wantSnapshots("GET snapshots")
	alice.refused("POST sandbox/acquire", from(snapshot), 404, absent)
	alice.run(right, "cat link ~/note .git/HEAD | cut -c-4").want(t, "stdout", "one\nhome\nref:\n")
}

func TestRestoringASnapshot(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	restore := "POST sessions/" + id + "/restore"
	alice.run(id, "echo one > file")
	first := alice.snapshot(id)
	alice.with("Idempotency-Key", "k").run(id, "echo two >> file; touch later ~/later")
	second := alice.snapshot(id)
	alice.ok("POST sessions/"+id+"/call", object{"type": "proc.start", "cmd": "sleep 600"})

	keyed := alice.with("Idempotency-Key", "r")
	keyed.ok(restore, from(first)).want(t, "id", id, "state", "idle")
	alice.with("Idempotency-Key", "k").run(id, "echo two >> file; touch later ~/later") // a retry, which must not run
	alice.run(id, "cat file; ls . ~ | grep -c later; grep -lx sleep /proc/*/comm").want(t, "stdout", "one\n0\n")
	alice.run(id, "echo three >> file")
	keyed.ok(restore, from(first))
	keyed.refused(restore, from(second), 409, "conflict")
	alice.run(id, "cat file").want(t, "stdout", "one\nthree\n")

	if err := os.Truncate(filepath.Join(w.dir, "snapshots", first+".archive"), 40); err != nil {
		t.Fatal(err)
	}
	alice.refused(restore, from(first), 400, "bad_request")
	alice.refused(restore, nil, 400, "bad_request")
	alice.refused(restore, object{"snapshot_id": second, "sandbox_id": "another"}, 400, "bad_request")
	alice.run(id, "cat file").want(t, "stdout", "one\nthree\n")

	alice.ok("POST sessions/"+id+"/pause", nil)
	alice.with("Content-Type", jsonType).
		ok("POST "+pb.SnapshotsRestoreSnapshotProcedure, object{"sandbox_id": id, "snapshot_id": second}).
		want(t, "state", "paused")
	alice.ok("POST sessions/"+id+"/resume", nil)
	alice.run(id, "cat file; ls ~/later later | wc -l").want(t, "stdout", "one\ntwo\n2\n")
	// The sandbox that the gateway tried out at its start is removed in the background.
	testenv.Eventually(t, "one sandbox's files to be left", func() bool {
		entries, _ := os.ReadDir(filepath.Join(w.dir, "sandboxes"))
		return len(entries) == 1
	})
}

func TestSnapshotsHaveKeysAndACap(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice, admin := w.as("alice", auth.User), w.as("root", auth.Admin)
	id, other := alice.acquire(nil), alice.acquire(nil)
	attached := admin.acquire(object{"user_id": "alice", "pairing": localtest.StartPaired(t, nil).Pairing})
	alice.refused("POST sessions/"+attached+"/snapshots", nil, 400, "bad_request")
	w.wantEntries("snapshots", 0)

	keyed := alice.with("Idempotency-Key", "k")
	first, byAdmin, ofOther := keyed.snapshot(id), admin.snapshot(id), alice.snapshot(other)
	if again := keyed.snapshot(id); again != first {
		t.Errorf("a repeat gave %s after %s", again, first)
	}
	keyed.refused("POST sessions/"+other+"/snapshots", nil, 409, "conflict")
	alice.refused("POST sessions/"+id+"/snapshots", nil, 429, "busy")
	admin.refused("POST sessions/"+attached+"/restore", from(first), 400, "bad_request")
	alice.wantSnapshots("GET snapshots", first, byAdmin, ofOther)
	alice.wantSnapshots("GET sessions/"+other+"/snapshots", ofOther)

	keyed.acquire(from(first))
	keyed.refused("POST sandbox/acquire", from(ofOther), 409, "conflict")
	alice.ok("DELETE snapshots/"+first, nil)
	w.wantEntries("snapshots", 4)
	alice.snapshot(id)
}

func TestASnapshotKeepsWhatAnAdminHid(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice, admin := w.as("alice", auth.User), w.as("root", auth.Admin)
	template := admin.acquire(nil)
	admin.run(template, "echo 42 > answers")
	ofTemplate := admin.snapshot(template)
	managed := admin.acquire(object{"user_id": "alice", "snapshot_id": ofTemplate, "rules": []string{"none:/answers"}})
	own := alice.acquire(nil)
	ofManaged, ofOwn := alice.snapshot(managed), alice.snapshot(own)

	fork := alice.acquire(from(ofManaged))
	alice.refused(file("GET", fork, "answers"), nil, 404, absent)
	alice.refused("GET sessions/"+fork+"/export", nil, 403, denied)
	for _, snapshot := range []string{ofManaged, alice.snapshot(fork)} {
		alice.refused("POST sandbox/acquire", object{"snapshot_id": snapshot, "preset": "full-access"}, 403, denied)
		alice.refused("POST sessions", object{"snapshot_id": snapshot, "rules": []string{"read:/a"}}, 403, denied)
		alice.refused("POST sessions/"+own+"/restore", from(snapshot), 403, denied)
	}
	admin.refused("POST sessions/"+own+"/restore", from(ofTemplate), 403, denied)
	alice.refused("POST sessions/"+own+"/restore", from(ofTemplate), 404, absent)
	alice.refused("POST sessions/"+managed+"/restore", from(ofOwn), 403, denied)

	alice.ok("POST sessions/"+managed+"/restore", from(ofManaged))
	alice.ok("POST sessions/"+fork+"/restore", from(ofManaged))
	admin.ok("POST sessions/"+managed+"/restore", from(ofTemplate))
	alice.refused(file("GET", managed, "answers"), nil, 404, absent)
	opened := admin.acquire(object{"snapshot_id": ofManaged, "rules": []string{"read:/answers"}})
	admin.run(opened, "cat answers").want(t, "stdout", "42\n")
}
