//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/servers"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const (
	loadUsers = 20
	loadRest  = 300 * time.Millisecond
)

// load is a cluster of three with its users. Timing decides what becomes of each of their
// requests, and every outcome that the cluster promises is accepted.
type load struct {
	*cluster
	// witness is a directory that every sandbox writes to, and that no snapshot takes back.
	witness string
	users   []*user
	// cables lead from each replica to Postgres.
	cables [3]*cable

	mu       sync.Mutex
	replicas []replica
}

// user appends numbered lines to a file in one session, and knows what it must hold.
type user struct {
	name, token, session string
	random               *rand.Rand
	// lines are those that the file has, or may have.
	lines []line
	// told holds the rollbacks that the user has heard of.
	told []string

	acknowledged, rollbacks atomic.Int32
}

// line has no time if its request was interrupted and it has not been seen since.
type line struct {
	text         string
	acknowledged time.Time
}

func faultsUnderLoad(t *testing.T, e engines) {
	l := &load{witness: t.TempDir()}
	l.cluster = e.newCluster(t, "TOWLINE_LEASE=4s", "TOWLINE_VOLUME_WAIT=1s", "TOWLINE_SNAPSHOT_INTERVAL=3s",
		"TOWLINE_MOUNT="+l.witness+":/witness:rw", "TOWLINE_REDIS="+servers.Redis(t).URL)
	for i := range l.cables {
		l.cables[i] = newCable(t, l.database)
		l.replicas = append(l.replicas, l.start("TOWLINE_DATABASE="+l.cables[i].url))
	}
	defer func() {
		for _, r := range l.replicas {
			_ = r.stop(syscall.SIGKILL)
		}
	}()
	for i := range loadUsers {
		u := &user{name: fmt.Sprint("user", i), random: rand.New(rand.NewPCG(20, uint64(i)))}
		u.token = l.replicas[0].token(u.name)
		u.session = l.replicas[i%3].as(u.token).keyed("new").eventually("POST sessions", nil, "").ID
		l.users = append(l.users, u)
	}
	working, stop := context.WithCancel(t.Context())
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	for _, u := range l.users {
		all.Go(func() { l.work(working, u) })
	}
	l.awaitProgress("the start")

	i, r := l.busiest()
	_ = r.stop(syscall.SIGKILL)
	l.replace(i, r.volume)
	l.awaitProgress("a kill and a restart")

	_, r = l.busiest()
	must(t, r.process.Process.Signal(syscall.SIGSTOP))
	l.awaitProgress("a freeze")

	// This one is back after its sandboxes should have stopped, but before its watchdog ends it.
	_, r = l.busiest()
	must(t, r.process.Process.Signal(syscall.SIGSTOP))
	time.Sleep(3 * time.Second)
	_ = r.process.Process.Signal(syscall.SIGCONT)
	l.awaitProgress("a thaw")

	i, _ = l.busiest()
	l.cables[i].cut(true)
	l.awaitProgress("a replica's loss of Postgres")
	l.cables[i].cut(false)
	l.awaitProgress("its return")

	e.postgres.Stop()
	e.postgres.Start()
	l.awaitProgress("a restart of Postgres")

	i, r = l.busiest()
	_ = r.stop(syscall.SIGTERM) // a lapse on a loaded machine may fail it, and the volume then comes back
	l.replace(i, r.volume)
	l.awaitProgress("a drain")

	i, r = l.busiest()
	_ = r.stop(syscall.SIGKILL)
	l.replace(i, t.TempDir())
	l.awaitProgress("the loss of a volume")

	stop()
	all.Wait()
	l.checkWitness()
}

// supervise starts again the replicas that their watchdogs have ended, as a loaded machine may cause too.
func (l *load) supervise() {
	for i, r := range l.replicas {
		if r.isDead() {
			l.cables[i].cut(false) // it could not start without
			_ = r.stop(syscall.SIGKILL)
			l.replace(i, r.volume)
		}
	}
}

// busiest returns the replica that holds the most sessions.
func (l *load) busiest() (int, replica) {
	url := l.sql(`SELECT url FROM towline_records JOIN towline_replicas r ON r.id = holder AND NOT ended
		GROUP BY url ORDER BY count(*) DESC`)
	i := max(0, slices.IndexFunc(l.replicas, func(r replica) bool { return r.url == url }))
	return i, l.replicas[i]
}

func (l *load) replace(i int, volume string) {
	started := l.startOn(volume, "TOWLINE_DATABASE="+l.cables[i].url)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replicas[i] = started
}

// awaitProgress returns once every user has had an answer to a request that began after the call.
func (l *load) awaitProgress(after string) {
	l.t.Helper()
	began := time.Now()
	var before []int32
	for _, u := range l.users {
		before = append(before, u.acknowledged.Load())
	}
	for i, u := range l.users {
		testenv.Eventually(l.t, u.name+" to go on after "+after, func() bool {
			l.supervise()
			return u.acknowledged.Load() >= before[i]+2 || l.t.Failed()
		})
	}
	l.t.Logf("all went on %v after %s", time.Since(began).Round(time.Millisecond), after)
}

// insist sends a request to any replica until one gives an answer that a retry would not change.
func (l *load) insist(ctx context.Context, u *user, key, route string, body any) answer {
	for patience := time.Second; ctx.Err() == nil; patience += time.Second / 4 {
		l.mu.Lock()
		r := l.replicas[u.random.IntN(len(l.replicas))]
		l.mu.Unlock()
		// What a frozen replica leaves unanswered, it still reads when it thaws.
		attempt, cancel := context.WithTimeout(ctx, patience)
		a := r.as(u.token).keyed(key).sendWithin(attempt, route, body)
		cancel()
		retry := a.status == 0 || a.Error == "unavailable" || strings.Contains(a.Message, "again is safe")
		if !retry {
			return a
		}
		time.Sleep(loadRest)
	}
	return answer{}
}

func (l *load) work(ctx context.Context, u *user) {
	for n := 0; ctx.Err() == nil; n++ {
		text := fmt.Sprint(u.name, "-", n)
		// The shell's own commands, since twenty users share the machine with other tests.
		script := fmt.Sprintf(`echo %s >> /witness/runs; echo %[1]s >> log; echo "$(<log)"`, text)
		a := l.insist(ctx, u, text, "POST execute", command(u.session, script))
		switch {
		case a.status == 0:
			return
		case a.Error == "interrupted":
			u.lines = append(u.lines, line{text: text})
		case a.status != http.StatusOK || !a.OK:
			l.t.Errorf("%s: status %d, %s", text, a.status, a.body)
			return
		default:
			if err := u.check(text, a); err != nil {
				l.t.Errorf("%s: %v", text, err)
				return
			}
			u.acknowledged.Add(1)
		}
		if n%5 == 0 {
			theirs := l.users[(slices.Index(l.users, u)+1)%loadUsers].session
			a := l.insist(ctx, u, "", "GET files?path=log&sandbox_id="+theirs, nil)
			if a.status != 0 && a.status != http.StatusNotFound {
				l.t.Errorf("%s asked for another's file and got %s", u.name, a.body)
			}
		}
		time.Sleep(loadRest)
	}
}

// check compares the file, as a request saw it, with all that came before. A session with
// two owners would have two files, each without some of the other's lines.
func (u *user) check(text string, a answer) error {
	// A line may be gone only if the caller is told now, and it was acknowledged after that moment.
	var mayLoseAfter time.Time
	for _, told := range a.header.Values("Towline-Restored-From") {
		moment, _ := time.Parse(time.RFC3339, told)
		if !slices.Contains(u.told, told) {
			u.told = append(u.told, told)
			u.rollbacks.Add(1)
			if mayLoseAfter.IsZero() || moment.Before(mayLoseAfter) {
				mayLoseAfter = moment
			}
		}
	}
	rest := strings.Fields(a.Stdout)
	if len(rest) == 0 || rest[len(rest)-1] != text {
		return fmt.Errorf("the file is %q", rest)
	}
	var kept []line
	for _, known := range append(u.lines, line{text: text}) {
		if len(rest) > 0 && rest[0] == known.text {
			rest = rest[1:]
			if known.acknowledged.IsZero() {
				known.acknowledged = time.Now()
			}
			kept = append(kept, known)
			continue
		}
		switch {
		case known.acknowledged.IsZero():
		case mayLoseAfter.IsZero():
			return fmt.Errorf("%s is missing from %q, and no rollback was told", known.text, a.Stdout)
		case known.acknowledged.Before(mayLoseAfter):
			return fmt.Errorf("%s, acknowledged at %v, was lost by a rollback to %v",
				known.text, known.acknowledged, mayLoseAfter)
		}
	}
	if len(rest) > 0 {
		return fmt.Errorf("the file has %q, which are repeated, lost before, or another user's", rest)
	}
	u.lines = kept
	return nil
}

func (l *load) checkWitness() {
	data, err := os.ReadFile(l.witness + "/runs")
	must(l.t, err)
	runs := map[string]bool{}
	for _, text := range strings.Fields(string(data)) {
		if runs[text] {
			l.t.Errorf("%s ran twice", text)
		}
		runs[text] = true
	}
	var acknowledged, rollbacks int32
	for _, u := range l.users {
		acknowledged += u.acknowledged.Load()
		rollbacks += u.rollbacks.Load()
	}
	l.t.Logf("%d requests ran, %d were acknowledged, and there were %d rollbacks", len(runs), acknowledged, rollbacks)
	if len(runs) < int(acknowledged) || rollbacks == 0 {
		l.t.Error("the witness missed requests, or the faults cost no session its volume")
	}
}
