//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/servers"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestCluster(t *testing.T) {
	e := engines{servers.Postgres(t), servers.S3(t)}
	t.Run("each", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, engines){
			"any replica serves any request":  anyReplicaServesAnyRequest,
			"caps and room are the cluster's": capsAndRoomAreTheClusters,
			"a session moves whole":           aSessionMovesWhole,
			"a volume is kept or lost":        aVolumeIsKeptOrLost,
			"every rollback is told":          everyRollbackIsTold,
			"a frozen replica is ended":       aFrozenReplicaIsEnded,
			"the key changes":                 theKeyChanges,
			"an attached session moves":       anAttachedSessionMoves,
			"outages":                         outagesAreUnavailable,
			"idle sessions leave nothing":     idleSessionsLeaveNothing,
			"settings that would lose data":   settingsThatWouldLoseData,
			"snapshots are the cluster's":     snapshotsAreTheClusters,
			"a state migrates":                aStateMigrates,
			"the benchmark runs":              theBenchmarkRuns,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, e)
			})
		}
	})
	// Alone, since it restarts Postgres.
	t.Run("faults under load", func(t *testing.T) { faultsUnderLoad(t, e) })
}

func anyReplicaServesAnyRequest(t *testing.T, e engines) {
	c := e.newCluster(t)
	holder, other := c.start(), c.start()
	token := holder.token("alice")
	id := holder.as(token).ok("POST sessions", nil).ID
	alice := other.as(token)

	large := bytes.Repeat([]byte(rand.Text()), 200_000)
	alice.ok("PUT files?path=large&sandbox_id="+id, large)
	if got := alice.ok("GET files?path=large&sandbox_id="+id, nil); !bytes.Equal(got.body, large) {
		t.Errorf("read %d bytes of %d", len(got.body), len(large))
	} else if sniffing := got.header.Values("X-Content-Type-Options"); len(sniffing) != 1 {
		t.Errorf("the header is %q", sniffing)
	}
	alice.refused("GET files?path=absent&sandbox_id="+id, nil, "not_found")
	other.as(other.token("bob")).refused("POST execute", command(id, "true"), "not_found")
	alice.refused("GET sessions/%00%ff", nil, "not_found")

	// Output comes while the command runs: it ends only once its first line has been answered.
	ctx := bearing(t, token)
	events, err := other.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, pb.GatewayExecuteStreamProcedure)
	must(t, err)
	must(t, events.SendMsg(&pb.ExecuteRequest{SandboxId: id, Command: "echo a; until [ -e go ]; do sleep .05; done"}))
	must(t, events.CloseSend())
	var event pb.ExecuteEvent
	must(t, events.RecvMsg(&event))
	upload, err := other.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, pb.GatewayWriteFileProcedure)
	must(t, err)
	must(t, upload.SendMsg(&pb.FileChunk{File: &pb.FileRequest{SandboxId: id, Path: "go"}, Data: []byte("one ")}))
	must(t, upload.SendMsg(&pb.FileChunk{Data: []byte("two")}))
	must(t, upload.CloseSend())
	must(t, upload.RecvMsg(new(pb.Effects)))
	must(t, events.RecvMsg(&event))
	if err := events.RecvMsg(&event); err != io.EOF || event.GetResult() == nil {
		t.Errorf("the stream ended with %v, %v", &event, err)
	}
	other.wantOutput(ctx, id, "cat go", "one two")
	err = other.Invoke(ctx, pb.GatewayDeleteFileProcedure, &pb.FileRequest{SandboxId: id, Path: "no"}, new(pb.Effects))
	if status.Code(err) != codes.NotFound {
		t.Errorf("a refusal came as %v", err)
	}
	if got := c.holder(id); got != holder.url {
		t.Errorf("the session went to %q", got)
	}

	// A caller cannot pass for a replica, whose requests no rate limit counts.
	req, _ := http.NewRequestWithContext(ctx, "GET", holder.url+"/api/v1/sessions", nil)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Towline-Hop", fmt.Sprint(time.Now().Unix(), " rp_other 00"))
	res, err := http.DefaultClient.Do(req)
	must(t, err)
	res.Body.Close()
	if res.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("an unsigned hop got %s", res.Status)
	}
}

func capsAndRoomAreTheClusters(t *testing.T, e engines) {
	c := e.newCluster(t, "TOWLINE_MAX_SESSIONS=3")
	small, large := c.start("TOWLINE_MAX_SANDBOXES=1", "POOL_MIN_SIZE=1", "POOL_MAX_SIZE=1"), c.start()
	token := small.token("alice")
	first := small.as(token).keyed("k").ok("POST sessions", nil).ID
	if again := large.as(token).keyed("k").ok("POST sessions", nil).ID; again != first {
		t.Errorf("one key made %s and %s", first, again)
	}
	second := small.as(token).ok("POST sessions", nil).ID
	if c.holder(first) != small.url || c.holder(second) != large.url {
		t.Errorf("the sessions are on %s and %s", c.holder(first), c.holder(second))
	}
	var all sync.WaitGroup
	for _, r := range []replica{small, large, small, large} {
		all.Go(func() { r.as(token).send("POST sessions", nil) })
	}
	all.Wait()
	if list := small.as(token).ok("GET sessions", nil).body; bytes.Count(list, []byte(`"sandbox_id"`)) != 3 {
		t.Errorf("the limit is 3 and the sessions are %s", list)
	}
	// A session that wakes also goes where there is room.
	small.as(token).ok("POST sessions/"+second+"/pause", nil)
	small.as(token).ok("POST sessions/"+second+"/resume", nil)
	if got := c.holder(second); got != large.url {
		t.Errorf("it resumed on %q", got)
	}
}

func aSessionMovesWhole(t *testing.T, e engines) {
	c := e.newCluster(t)
	from, to := c.start(), c.start("TOWLINE_DRAIN_TIMEOUT=1m")
	token := from.token("alice")
	alice := from.as(token)
	id := alice.ok("POST sessions", object{"rules": []string{"none:/hidden"}}).ID
	const look = `find . ~ /tmp -mindepth 1 ! -type d -printf '%p %y %m %n %s %T@ %l\n' | sort; cat text; md5sum big*`
	alice.wantOutput(id, `echo one > text; head -c 2M /dev/urandom > big; ln -s /etc link; echo h > ~/h; ln ~/h ~/h2
		mkdir -p .git/hooks; echo held > .git/hooks/pre-commit; truncate -s 1G /tmp/holes; echo end >> /tmp/holes
		echo x > ~/closed; chmod 0 ~/closed; touch $'caf\xe9'`, "")
	original := alice.ok("POST execute", command(id, "cat text; md5sum big*")).Stdout
	const change = "echo two >> text; mv big big2; head -c 2M /dev/urandom > big; echo $RANDOM$RANDOM"
	result := alice.keyed("change").ok("POST execute", command(id, change)).Stdout
	before := alice.ok("POST execute", command(id, look)).Stdout

	alice.ok("POST sessions/"+id+"/pause", nil)
	if c.holder(id) != "" {
		t.Fatal("a paused session stayed on its replica")
	}
	from.wantNoSandbox()
	alice = to.as(token)
	alice.refused("POST execute", command(id, "true"), "conflict")
	alice.ok("POST sessions/"+id+"/resume", nil)
	alice.keyed("change").wantOutput(id, change, result)
	alice.wantOutput(id, look, before)

	// A drain lets a command finish, here one that came by a hop.
	alice = from.as(token)
	running := make(chan answer)
	go func() { running <- alice.send("POST execute", command(id, "touch ~/began; sleep 1; echo ended")) }()
	alice.wantOutput(id, "until [ -e ~/began ]; do sleep .05; done", "")
	must(t, to.stop(syscall.SIGTERM))
	if a := <-running; a.Stdout != "ended\n" {
		t.Errorf("the drain made it %s", a.body)
	}
	// Undo goes by inode numbers, which each move changes.
	alice.call(id, object{"type": "changes.undo"})
	moved := alice.wantOutput(id, "cat text; md5sum big*", original)
	alice.wantOutput(id, "touch hidden || echo ruled; du -m /tmp/holes", "ruled\n1\t/tmp/holes\n")
	if when := moved.header.Get("Towline-Restored-From"); when != "" {
		t.Errorf("nothing was lost, yet it is restored from %s", when)
	}
}

func aVolumeIsKeptOrLost(t *testing.T, e engines) {
	c := e.newCluster(t)
	first, other := c.start(), c.start()
	token := first.token("alice")
	files, err := exec.Command("tar", "cf", "-", "main.go").Output()
	must(t, err)
	codebase := other.as(token).ok("POST codebases", files).ID
	id := first.as(token).ok("POST sessions", object{"codebase_id": codebase}).ID
	alice := other.as(token)
	alice.ok("DELETE codebases/"+codebase, nil)
	alice.keyed("kept").wantOutput(id, "echo kept >> log", "")

	_ = first.stop(syscall.SIGKILL)
	c.sql(`UPDATE towline_replicas SET ended = true, expires = now() WHERE url = $1`, first.url)
	if a := alice.refused("POST execute", command(id, "true"), "unavailable"); !strings.Contains(a.Message, "newest") {
		t.Errorf("the refusal is %q", a.Message)
	}
	first = c.startOn(first.volume)
	first.as(token).keyed("kept").wantOutput(id, "echo kept >> log", "")
	alice.wantOutput(id, "cat log", "kept\n")

	began := time.Now()
	first.as(token).ok("POST sessions/"+id+"/pause", nil)
	first.as(token).ok("POST sessions/"+id+"/resume", nil)
	ended := time.Now()
	alice.keyed("lost").wantOutput(id, "echo lost >> log", "")
	fresh := first.as(token).ok("POST sessions/import", alice.ok("GET sessions/"+id+"/export", nil).body).ID
	c.lose(first)
	alice.keyed("lost").refused("POST execute", command(id, "echo lost >> log"), "interrupted")
	a := alice.wantOutput(id, "cat log; ls", "kept\nlog\nmain.go\n")
	when, err := time.Parse(time.RFC3339, a.header.Get("Towline-Restored-From"))
	if err != nil || when.Before(began) || when.After(ended) || !strings.Contains(a.Notice, "as they were at") {
		t.Errorf("restored from %v, %v, with the notice %q", when, err, a.Notice)
	}
	if alice.ok("GET sessions/"+id, nil).RestoredFrom == "" {
		t.Error("the session does not say that it was restored")
	}
	alice.keyed("kept").wantOutput(id, "echo kept >> log", "")
	alice.wantOutput(fresh, "cat log", "kept\nlost\n")

	// The volume turns up after all, and its copies must not come back to life.
	first = c.startOn(first.volume)
	first.as(token).wantOutput(id, "cat log", "kept\n")
	first.wantNoSandbox()
}

func everyRollbackIsTold(t *testing.T, e engines) {
	c := e.newCluster(t)
	first, second, third := c.start(), c.start(), c.start()
	token := first.token("alice")
	id := first.as(token).ok("POST sessions", nil).ID
	first.as(token).wantOutput(id, "echo lost > file", "")

	// The first replica is given up while it lives, and can then change nothing.
	c.sql(`UPDATE towline_replicas SET ended = true, expires = now() - '1 day'::interval WHERE url = $1`, first.url)
	earlier := second.as(token).ok("POST sessions/"+id+"/resume", nil).RestoredFrom
	first.as(token).refused("POST execute", command(id, "true"), "unavailable")

	second.as(token).ok("POST sessions/"+id+"/pause", nil)
	second.as(token).ok("POST sessions/"+id+"/resume", nil)
	c.lose(second)
	alice := third.as(token)
	a := alice.wantOutput(id, "ls", "")
	session := alice.ok("GET sessions/"+id, nil)
	if got := session.Rollbacks; len(got) != 2 || got[0] != session.RestoredFrom || got[1] != earlier {
		t.Errorf("after a rollback to %s and another, the session is %s", earlier, session.body)
	}
	told := a.header.Values("Towline-Restored-From")
	if len(told) != 2 || !strings.Contains(a.Notice, earlier[:len("2006-01-02T15:04:05")]) {
		t.Errorf("the header is %q, and the notice %q", told, a.Notice)
	}
	alice.ok("POST sessions/"+id+"/pause", nil)
	alice.ok("POST sessions/"+id+"/resume", nil)
	if again := alice.wantOutput(id, "ls", "").Notice; again != "" {
		t.Errorf("the model is told again: %s", again)
	}
}

// startProcess returns a text that only a process in the session's sandbox has.
func (c caller) startProcess(id string) (marker string) {
	marker = rand.Text()
	// The quotes hide it from the outer shell, whose command line is empty for a moment as it becomes the inner one.
	background := object{"type": "proc.start", "cmd": "bash -c 'sleep 600; :' " + marker[:1] + "''" + marker[1:]}
	testenv.Eventually(c.t, "a process to be seen", func() bool {
		c.send("POST sessions/"+id+"/call", background)
		return mentioning(marker) > 0
	})
	return marker
}

func aFrozenReplicaIsEnded(t *testing.T, e engines) {
	// The wait is all lease, since a replica whose lease has lapsed before the freeze has no watchdog.
	c := e.newCluster(t, "TOWLINE_LEASE=9s", "TOWLINE_VOLUME_WAIT=0s")
	r := c.start()
	defer func() { _ = r.stop(syscall.SIGKILL) }()
	alice := r.as(r.token("alice"))
	marker := alice.startProcess(alice.keyed("new").eventually("POST sessions", nil, "").ID)
	must(t, r.process.Process.Signal(syscall.SIGSTOP))
	testenv.Eventually(t, "its sandbox to end", func() bool {
		time.Sleep(100 * time.Millisecond) // the search is costly
		return r.isDead() && mentioning(marker) == 0
	})
}

func theKeyChanges(t *testing.T, e engines) {
	const key, spare = "TOWLINE_CLUSTER_KEY=", "TOWLINE_SPARE_CLUSTER_KEY="
	old, next := rand.Text()+rand.Text(), rand.Text()+rand.Text()
	c := e.newCluster(t, "TOWLINE_RUNTIME=none")
	owner, allow := startOwner(t)
	behind, ahead := c.start(key+old, spare+next, allow), c.start(key+next, spare+old, allow)
	token := behind.token("alice")
	id := behind.as(token).ok("POST sessions", object{"pairing": owner.Pairing}).ID
	ahead.as(token).wantOutput(id, "echo by a hop", "by a hop\n")
	must(t, behind.stop(syscall.SIGTERM))

	rekey := exec.Command(binary, "rekey")
	rekey.Env = slices.Concat(os.Environ(), c.env, []string{key + next, spare + old})
	if output, err := rekey.CombinedOutput(); err != nil || !strings.Contains(string(output), "anew: 3.") {
		t.Fatalf("rekey gave %v: %s", err, output)
	}
	c.start(key+next).as(token).wantOutput(id, "echo moved", "moved\n")
}

func anAttachedSessionMoves(t *testing.T, e engines) {
	owner, allow := startOwner(t)
	c := e.newCluster(t, allow)
	first, other := c.start(), c.start()
	token := first.token("alice")
	id := first.as(token).ok("POST sessions", object{"pairing": owner.Pairing}).ID
	alice := other.as(token)
	alice.keyed("k").wantOutput(id, "echo once >> log; cat log", "once\n")
	stored := c.sql(`SELECT record::text || encode(pairing, 'escape') FROM towline_records`)
	if stored == "" || strings.Contains(stored, owner.Pairing[len(owner.Pairing)-20:]) {
		t.Errorf("the database holds %q", stored)
	}
	_ = first.stop(syscall.SIGKILL)
	c.sql(`UPDATE towline_replicas SET ended = true, expires = now() WHERE url = $1`, first.url)
	alice.keyed("k").wantOutput(id, "echo once >> log; cat log", "once\n")
	alice.wantOutput(id, "cat log", "once\n")
}

func outagesAreUnavailable(t *testing.T, e engines) {
	c := e.newCluster(t, "TOWLINE_LEASE=6s")
	r := c.start()
	alice := r.as(r.token("alice"))
	id := alice.keyed("new").eventually("POST sessions", nil, "").ID
	alice.eventually("POST execute", command(id, "echo kept > file"), "")

	for name, cut := range map[string]*cable{"database": c.postgres, "S3": c.s3} {
		cut.cut(true)
		testenv.Eventually(t, "readiness to name the "+name, func() bool {
			a := alice.send("GET /ready", nil)
			return a.status == http.StatusServiceUnavailable && strings.Contains(a.Message, name)
		})
		alice.ok("GET /health", nil)
		alice.ok("GET /routable", nil)
		a := alice.refused("POST sessions/"+id+"/call", object{"type": "shell.exec", "cmd": "true"}, "unavailable")
		if a.status != http.StatusServiceUnavailable || a.header.Get("Retry-After") == "" {
			t.Errorf("a call got status %d, with %v", a.status, a.header)
		}
		alice.refused("POST execute", command(id, "echo ran > file"), "unavailable")
		alice.refused("POST sessions", nil, "unavailable")
		alice.refused("POST sessions/"+id+"/pause", nil, "unavailable")
		cut.cut(false)
		alice.eventually("GET /ready", nil, "")
		alice.eventually("POST sessions/"+id+"/resume", nil, "")
		a = alice.eventually("POST execute", command(id, "cat file"), "")
		if a.Stdout != "kept\n" || a.header.Get("Towline-Restored-From") != "" {
			t.Fatalf("after the outage: %s, %v", a.body, a.header)
		}
	}

	// With no other replica to end its lease, only the replica itself can stop its sandboxes.
	marker := alice.startProcess(id)
	c.postgres.cut(true)
	testenv.Eventually(t, "the lease to lapse", func() bool { return mentioning(marker) == 0 })
	alice.refused("GET files?path=file&sandbox_id="+id, nil, "unavailable")
	c.postgres.cut(false)
	alice.eventually("DELETE sessions/"+id, nil, "")

	// A replica that is cut off alone leaves its callers to the others.
	other := c.start("TOWLINE_RUNTIME=none", "TOWLINE_S3_ENDPOINT="+e.s3.URL)
	c.s3.cut(true)
	alice.eventually("GET /routable", nil, "unavailable")
	must(t, other.stop(syscall.SIGTERM))
	alice.ok("GET /routable", nil)
}

func idleSessionsLeaveNothing(t *testing.T, e engines) {
	c := e.newCluster(t, "TOWLINE_SNAPSHOT_INTERVAL=1s")
	busy := c.start()
	alice := busy.as(busy.token("alice"))
	id := alice.ok("POST sessions", nil).ID
	// What a background process writes to its home passes through no request.
	alice.call(id, object{"type": "proc.start", "cmd": "sleep 1.5; echo late > ~/file; sleep 600"})
	alice.eventually("POST execute", command(id, "until [ -s ~/file ]; do sleep .1; done"), "")
	written := time.Now()
	alice.wantOutput(id, "true", "")
	testenv.Eventually(t, "a snapshot", func() bool {
		return c.sql(`SELECT id FROM towline_records WHERE blob_at > $1`, written) != ""
	})
	c.lose(busy)

	idle := c.start("TOWLINE_IDLE_TIMEOUT=200ms")
	alice = idle.as(alice.token)
	alice.wantOutput(id, "cat ~/file", "late\n")
	testenv.Eventually(t, "the session to be handed over", func() bool { return c.holder(id) == "" })
	must(t, idle.stop(syscall.SIGTERM))

	c.start("TOWLINE_IDLE_TIMEOUT=1ms", "TOWLINE_IDLE_RETENTION=1ms")
	testenv.Eventually(t, "no record and no blob", func() bool {
		return c.sql(`SELECT id FROM towline_records UNION SELECT blob FROM towline_garbage WHERE due <= now()`) == ""
	})
}

func settingsThatWouldLoseData(t *testing.T, e engines) {
	c, another := e.newCluster(t), e.newCluster(t)
	r, embedded := c.start(), t.TempDir()
	must(t, r.stop(syscall.SIGTERM))
	must(t, os.CopyFS(embedded, os.DirFS("internal/fleet/testdata/v1")))
	for _, bad := range []struct {
		volume string
		env    []string
		want   string
	}{
		{r.volume, another.env, "another database"},
		{r.volume, nil, "give its --database"},
		{embedded, c.env, "towline-gateway migrate"},
		{t.TempDir(), slices.Concat(c.env, []string{"TOWLINE_CLUSTER_KEY=" + adminKey}), "not the key"},
		{t.TempDir(), slices.Concat(c.env, []string{"TOWLINE_CLUSTER_KEY=short"}), "at least 32"},
		{t.TempDir(), []string{"TOWLINE_DATABASE=" + c.database}, "go together"},
		{t.TempDir(), slices.Concat(c.env, []string{"TOWLINE_ADVERTISE=http://0.0.0.0:1"}), "needs --advertise"},
	} {
		command := exec.CommandContext(localtest.Patient(t), binary, "--listen=127.0.0.1:0", "--state-dir", bad.volume)
		command.Env = append(os.Environ(), bad.env...)
		output, _ := command.CombinedOutput()
		if command.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), bad.want) {
			t.Errorf("want %q, got %v: %s", bad.want, command.ProcessState, output)
		}
	}
}
