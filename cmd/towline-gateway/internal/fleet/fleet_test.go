//go:build linux

package fleet

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestMain(m *testing.M) {
	hosted.Init()
	sweepInterval = time.Hour
	os.Exit(m.Run())
}

const day = 24 * time.Hour

func settings(t *testing.T) Config {
	testenv.Need(t, "bwrap")
	host, _ := hosted.New(hosted.Config{Disk: 4 << 20})
	return Config{Dir: t.TempDir(), Host: host, MaxSandboxes: 8, MaxSessions: 8, MaxCodebases: 2, IdleTimeout: time.Hour, IdleRetention: day}
}

func open(t *testing.T, config Config) *Fleet {
	t.Helper()
	f, err := Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code protocol.Code) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want %s", err, code)
	}
}

func create(t *testing.T, f *Fleet, want Record) Record {
	t.Helper()
	record, err := f.Create(t.Context(), want, nil)
	must(t, err)
	return record
}

func run(t *testing.T, f *Fleet, id, script string) (stdout string, err error) {
	err = f.Use(t.Context(), id, true, func(client *agentlink.Client) error {
		exit, err := client.Exec(t.Context(), agentlink.Command{Cmd: script})
		stdout = string(exit.Stdout)
		return err
	})
	return stdout, err
}

func wantOutput(t *testing.T, f *Fleet, id, script, want string) {
	t.Helper()
	if got, err := run(t, f, id, script); err != nil || got != want {
		t.Fatalf("%s gave %q, %v; want %q", script, got, err, want)
	}
}

// sweepUntil sweeps as if it were later, until the session has a state; "" is destroyed.
func sweepUntil(t *testing.T, f *Fleet, later time.Duration, id string, want State) {
	t.Helper()
	testenv.Eventually(t, "the state "+string(want), func() bool {
		f.sweep(time.Now().Add(later))
		record, _ := f.Session(t.Context(), id)
		return record.State == want
	})
}

func TestVersion1State(t *testing.T) {
	config := settings(t)
	must(t, os.CopyFS(config.Dir, os.DirFS("testdata/v1")))
	f := open(t, config)
	if secret, err := f.Secret(); err != nil || string(secret) != "a fixture, and so no secret" {
		t.Errorf("the secret is %q, %v", secret, err)
	}
	if _, err := os.Stat(f.path(sandboxesDir, "box_orphan")); err == nil {
		t.Error("a sandbox without a record was kept")
	}
	f.sweep(time.Now())
	if record, err := f.Session(t.Context(), "sb_attached"); err != nil || record.State != Idle || record.Kind() != "attached" {
		t.Errorf("a session that ran when the gateway died long ago is %+v, %v", record, err)
	}
	record, err := f.Resume(t.Context(), "sb_paused")
	if err != nil || record.User != "alice" || !record.Managed || record.Key != "k" {
		t.Fatalf("resumed %+v, %v", record, err)
	}
	wantOutput(t, f, "sb_paused", "cat *", "kept\n")
	// A gateway that knows only version 1 would drop what a restore adds.
	if saved, _ := os.ReadFile(f.path("sessions", "sb_paused.json")); !strings.Contains(string(saved), `"version": 2`) {
		t.Errorf("it was saved as %s", saved)
	}
	wantOutput(t, f, create(t, f, Record{Codebase: "cb_one"}).ID, "cat *", "kept\n")
}

func TestVersion2Sessions(t *testing.T) {
	config := settings(t)
	must(t, os.CopyFS(config.Dir, os.DirFS("testdata/v2")))
	f := open(t, config)
	record, err := f.RestoreSnapshot(t.Context(), "sb_restored", "sn_one", store.Restore{Key: "k", Request: "r"})
	if err != nil || record.FromSnapshot != "sn_one" {
		t.Fatalf("a repeated restore gave %+v, %v", record, err)
	}
	wantOutput(t, f, "sb_restored", "cat *", "changed since\n")
	snapshot, err := f.Archive(t.Context(), store.Snapshots, "sn_one")
	if err != nil || snapshot.Session != "sb_gone" || !snapshot.Managed || len(snapshot.Rules) != 1 {
		t.Errorf("the snapshot is %+v, %v", snapshot, err)
	}
	wantOutput(t, f, create(t, f, Record{FromSnapshot: "sn_one"}).ID, "cat * ~/note", "kept\nhome\n")
}

func TestStateThatMustNotBeOpened(t *testing.T) {
	for name, c := range map[string]struct{ file, content, want string }{
		"newer state":       {"gateway.json", `{"version":2}`, "upgrade"},
		"newer session":     {"sessions/sb_paused.json", `{"version":3}`, "upgrade"},
		"damaged session":   {"sessions/sb_paused.json", `{"version":1,"id":"sb_paused"}`, "damaged"},
		"someone's folders": {"gateway.json", "", "no gateway's state"},
	} {
		t.Run(name, func(t *testing.T) {
			config := settings(t)
			must(t, os.CopyFS(config.Dir, os.DirFS("testdata/v1")))
			if path := filepath.Join(config.Dir, c.file); c.content == "" {
				must(t, os.Remove(path))
			} else {
				must(t, os.WriteFile(path, []byte(c.content), 0o600))
			}
			if _, err := Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v", err)
			}
			_, err := os.Stat(filepath.Join(config.Dir, "sandboxes/box_paused/workspace/notes.txt"))
			must(t, err)
		})
	}
	config := settings(t)
	open(t, config)
	if _, err := Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), "another gateway") {
		t.Fatalf("a second gateway got %v", err)
	}
}

func TestIdleCleanUp(t *testing.T) {
	f := open(t, settings(t))
	idle, paused, busy := create(t, f, Record{}), create(t, f, Record{}), create(t, f, Record{})
	for _, id := range []string{idle.ID, paused.ID} {
		wantOutput(t, f, id, "echo kept > file", "")
	}
	_, err := f.Pause(t.Context(), paused.ID)
	must(t, err)
	sweepUntil(t, f, 2*time.Hour, idle.ID, Idle)
	wantOutput(t, f, idle.ID, "cat file", "kept\n")

	must(t, f.Use(t.Context(), busy.ID, false, func(client *agentlink.Client) error {
		sweepUntil(t, f, 400*day, idle.ID, "")
		_, err := client.Hello(t.Context())
		return err
	}))
	if _, err := os.Stat(f.path(sandboxesDir, idle.Sandbox)); err == nil {
		t.Error("a destroyed session left its files")
	}
	_, err = run(t, f, paused.ID, "true")
	wantCode(t, err, protocol.Conflict)
	_, err = f.Resume(t.Context(), paused.ID)
	must(t, err)
	wantOutput(t, f, paused.ID, "cat file", "kept\n")
}

func TestPoolAndCaps(t *testing.T) {
	config := settings(t)
	config.PoolMin, config.PoolMax, config.MaxSandboxes, config.MaxSessions = 2, 2, 2, 3
	f := open(t, config)
	testenv.Eventually(t, "a full pool", func() bool { return f.Warm() == 2 })
	first := create(t, f, Record{})
	// The pool gives up a place to a sandbox that it cannot supply.
	strict := create(t, f, Record{Policy: hosted.Policy{Preset: "read-only"}})
	if !first.Warm || strict.Warm || f.Warm() != 0 {
		t.Fatalf("warm: %v, %v, and %d in the pool", first.Warm, strict.Warm, f.Warm())
	}
	_, err := f.Create(t.Context(), Record{}, nil)
	wantCode(t, err, protocol.Busy)

	wantOutput(t, f, first.ID, "echo secret | tee file ~/file /tmp/file", "secret\n")
	must(t, f.Release(t.Context(), first.ID))
	testenv.Eventually(t, "the pool to refill", func() bool { return f.Warm() == 1 })
	next := create(t, f, Record{})
	wantOutput(t, f, next.ID, "cat file ~/file /tmp/file", "")

	for _, id := range []string{next.ID, strict.ID} {
		_, err = f.Pause(t.Context(), id)
		must(t, err)
	}
	testenv.Eventually(t, "the paused to free their places", func() bool { return f.Warm() == 2 })
	create(t, f, Record{})
	_, err = f.Create(t.Context(), Record{}, nil)
	wantCode(t, err, protocol.Busy)
	create(t, f, Record{Identity: Identity{User: "another"}})
}

func TestPoolGrowsWhenFoundEmpty(t *testing.T) {
	config := settings(t)
	config.PoolMax = 1
	f := open(t, config)
	testenv.Eventually(t, "the trial sandbox to go", func() bool { return f.Warm() == 0 })
	create(t, f, Record{})
	testenv.Eventually(t, "the pool to grow", func() bool { return f.Warm() == 1 })
}

func TestConcurrentRetriesMakeOneSession(t *testing.T) {
	f := open(t, settings(t))
	ids := make([]string, 6)
	var all sync.WaitGroup
	for i := range ids {
		all.Go(func() {
			record, _ := f.Create(t.Context(), Record{Identity: Identity{Key: "k", Request: "r"}}, nil)
			ids[i] = record.ID
		})
	}
	all.Wait()
	for _, id := range ids {
		if id == "" || id != ids[0] {
			t.Fatalf("the ids are %q", ids)
		}
	}
}

func TestDiskLimit(t *testing.T) {
	f := open(t, settings(t))
	const fill = "head -c 3000000 /dev/urandom > big; mkdir ~/d; cp big ~/d/big; chmod 0 ~/d"
	swept, paused := create(t, f, Record{}).ID, create(t, f, Record{}).ID
	wantOutput(t, f, swept, fill, "")
	wantCode(t, f.Use(t.Context(), swept, true, func(client *agentlink.Client) error {
		sweepUntil(t, f, 0, swept, Idle)
		_, err := client.Hello(t.Context())
		return err
	}), protocol.NoSpace)
	wantOutput(t, f, paused, fill, "")
	_, err := f.Pause(t.Context(), paused)
	must(t, err)
	_, err = f.Resume(t.Context(), paused)
	must(t, err)
	for _, id := range []string{swept, paused} {
		_, err := run(t, f, id, "true")
		wantCode(t, err, protocol.NoSpace)
		must(t, f.Use(t.Context(), id, false, func(client *agentlink.Client) error {
			_, err := client.Remove(t.Context(), "big")
			return err
		}))
		wantOutput(t, f, id, "echo fits", "fits\n")
	}
}

func TestWhatTheUserCannotDeleteDoesNotKeepASandboxFull(t *testing.T) {
	f := open(t, settings(t))
	id := create(t, f, Record{}).ID
	wantOutput(t, f, id, "echo kept | tee file > ~/file", "")
	for _, fill := range []string{"/tmp/big", "~/.cache/big", "unfinished"} {
		ended := make(chan error)
		go func() {
			_, err := run(t, f, id, "mkdir -p ~/.cache; head -c 5000000 /dev/urandom > "+fill+"; sleep 600")
			ended <- err
		}()
		var err error
		testenv.Eventually(t, "the command's end", func() bool {
			f.sweep(time.Now())
			select {
			case err = <-ended:
			default:
			}
			return err != nil
		})
		wantCode(t, err, protocol.NoSpace)
		wantOutput(t, f, id, "cat file ~/file; test -e "+fill+" || touch /tmp/x && echo fits", "kept\nkept\nfits\n")
	}
}

func TestEverythingAtOnceLeavesNothingBehind(t *testing.T) {
	f := open(t, settings(t))
	id := create(t, f, Record{}).ID
	var all sync.WaitGroup
	var rounds atomic.Int32
	for _, step := range []func() error{
		func() error { _, err := run(t, f, id, "date > file"); return err },
		func() error { _, err := f.Pause(t.Context(), id); return err },
		func() error { _, err := f.Resume(t.Context(), id); return err },
		func() error { f.sweep(time.Now().Add(2 * time.Hour)); _, err := f.Session(t.Context(), id); return err },
		func() error {
			archive, err := f.Export(t.Context(), id)
			if err == nil {
				archive.Close()
				rounds.Add(1)
			}
			return err
		},
	} {
		all.Go(func() {
			for err := step(); !errors.Is(err, protocol.NotFound); err = step() {
				if err != nil && !errors.Is(err, protocol.Conflict) && !errors.Is(err, protocol.Interrupted) && !errors.Is(err, agentlink.ErrClosed) {
					t.Error(err)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	testenv.Eventually(t, "some rounds", func() bool { return rounds.Load() >= 8 })
	must(t, f.Release(t.Context(), id))
	all.Wait()
	testenv.Eventually(t, "no slot, record or file", func() bool {
		var slots int
		f.update(func() { slots = f.pool.slots })
		left, _ := filepath.Glob(f.path("s*", "*"))
		return slots == 0 && len(left) == 0
	})
}
