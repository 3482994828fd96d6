package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

func named(id string, req *protocol.Request) *protocol.Request {
	req.ID = id
	return req
}

func (w *world) want(result *protocol.Result, code protocol.Code) {
	w.Helper()
	if result.Error != code || result.OK != (code == "") {
		w.Errorf("got %+v, want code %q", result, code)
	}
}

func TestRepeatJoinsTheRunningRequest(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d := w.startDaemon()
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() { w.want(d.Do(w.Context(), named("1", command("a", 10))), "") })
		}
		synctest.Wait()
		w.want(d.Do(w.Context(), named("1", command("b", 10))), protocol.Conflict)
		all.Wait()
		w.want(d.Do(w.Context(), &protocol.Request{Type: protocol.OpHello, ID: "1"}), protocol.Conflict)
		if got := fmt.Sprint(w.work.runs); got != "map[a:1]" {
			w.Errorf("ran %s", got)
		}
	})
}

func TestBodyOfAWriteIsItsContentNotItsStagingName(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d := w.startDaemon()
		write := func(id, content, upload string, checksum uint32) *protocol.Result {
			return d.Do(w.Context(), &protocol.Request{
				Type: protocol.OpWrite, ID: id, Path: "f", Content: []byte(content), Upload: upload, CRC32: &checksum,
			})
		}
		w.want(write("1", "a", "", 0), "")
		w.want(write("1", "b", "", 0), protocol.Conflict)
		w.want(write("2", "", "first", 1), "")
		w.want(write("2", "", "retry", 1), "")
		w.want(write("2", "", "first", 2), protocol.Conflict)
	})
}

func TestCancelMayOvertakeItsTarget(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d := w.startDaemon()
		w.want(d.Do(w.Context(), &protocol.Request{Type: protocol.OpCancel, ID: "c", Target: "1"}), "")
		elsewhere := named("1", command("other scope", 0))
		elsewhere.Scope = "other"
		w.want(d.Do(w.Context(), elsewhere), "")
		for range 2 {
			w.want(d.Do(w.Context(), named("1", command("overtaken", 0))), protocol.Canceled)
		}
		w.want(d.Do(w.within(time.Second), named("2", command("given up", 10))), protocol.Canceled)
		if w.work.count("overtaken") != 0 || w.work.cause("given up") != dispatch.ErrCanceled {
			w.Errorf("ran %v, ended %v", w.work.runs, w.work.causes)
		}
	})
}

func TestTooManyRequestsGetBusy(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		var refused atomic.Int32
		d := w.startSession(w.pairing, w.dir, dispatch.Options{
			OnRefused: func(*protocol.Request, *protocol.Result) { refused.Add(1) },
		}, dispatch.ListenOptions{})
		w.want(d.Do(w.Context(), named("early", command("early", 0))), "")
		var all sync.WaitGroup
		for i := range dispatch.MaxRunning {
			all.Go(func() { d.Do(w.Context(), named(fmt.Sprint(i), command("fill", 100))) })
		}
		synctest.Wait()
		w.want(d.Do(w.Context(), named("extra", command("extra", 0))), protocol.Busy)
		w.want(d.Do(w.Context(), named("early", command("early", 0))), "")
		w.want(d.Do(w.Context(), &protocol.Request{Type: protocol.OpCancel, ID: "c", Target: "7"}), "")
		synctest.Wait()
		w.want(d.Do(w.Context(), named("extra", command("extra", 0))), "")
		d.Close()
		all.Wait()
		if refused.Load() != 1 || w.work.cause("fill") != dispatch.ErrClosing {
			w.Errorf("%d refusals; ended with %v", refused.Load(), w.work.cause("fill"))
		}
		w.want(d.Do(w.Context(), named("late", command("late", 0))), protocol.Unavailable)
	})
}

func TestPanicFailsOneRequest(t *testing.T) {
	panics := 0
	d := must(dispatch.Open(t.TempDir(), func(_ context.Context, req *protocol.Request) *protocol.Result {
		if req.Cmd == "nil" {
			return nil
		}
		panic("boom")
	}, dispatch.Options{OnPanic: func(*protocol.Request, any, []byte) { panics++ }}))
	defer d.Close()
	for _, cmd := range []string{"panic", "panic", "nil"} {
		if result := d.Do(t.Context(), named(cmd, command(cmd, 0))); result.Error != protocol.Internal ||
			result.ID != cmd {
			t.Errorf("got %+v", result)
		}
	}
	if panics != 2 {
		t.Errorf("%d panics were reported", panics)
	}
}

func TestNothingRunsUnjournaled(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d := w.startDaemon()
		d.sockets.Close()
		time.Sleep(25 * time.Hour) // the next record needs a new file
		if err := os.RemoveAll(w.dir); err != nil {
			w.Fatal(err)
		}
		w.want(d.Do(w.Context(), named("1", command("a", 0))), protocol.Internal)
		w.want(d.Do(w.Context(), &protocol.Request{Type: protocol.OpHello, ID: "2"}), "")
		if w.work.count("a") != 0 {
			w.Error("the command ran")
		}
	})
}

func TestOversizeResultSaysThatTheRequestRan(t *testing.T) {
	dir, huge := t.TempDir(), strings.Repeat("x", protocol.MaxMessage)
	d := must(dispatch.Open(dir, func(context.Context, *protocol.Request) *protocol.Result {
		return &protocol.Result{OK: true, Content: []byte(huge), Effects: protocol.Effects{Changes: protocol.Committed}}
	}, dispatch.Options{}))
	defer d.Close()
	d.Do(t.Context(), named("1", command("a", 0)))
	if stored := d.Do(t.Context(), named("1", command("a", 0))); stored.Error != protocol.TooLarge ||
		stored.Changes != protocol.Committed || !strings.Contains(stored.Message, "ran") {
		t.Errorf("got %q: %s", stored.Error, stored.Message)
	}
}

// overflowJournal records results until everything older has been dropped.
func (w *world) overflowJournal(d *daemon) {
	w.work.file = make([]byte, 16<<20)
	for i := range 8 {
		d.Do(w.Context(), &protocol.Request{
			Type: protocol.OpBatch, ID: fmt.Sprint(i), Requests: []*protocol.Request{command("other", 0)},
		})
	}
	d.Do(w.Context(), named("last", command("other", 0)))
}

// These are the cases in which a request that has run is missing from the journal.
func TestForgottenRequestIsInterruptedNotRepeated(t *testing.T) {
	for name, forget := range map[string]func(w *world, d *daemon){
		"power cut": func(w *world, d *daemon) {
			state := must(os.ReadFile(filepath.Join(w.dir, "journal.json")))
			d.stop()
			state = []byte(strings.Replace(string(state), `"boot": "`, `"boot": "earlier `, 1))
			if err := errors.Join(os.WriteFile(filepath.Join(w.dir, "journal.json"), state, 0o600),
				os.Truncate(must(filepath.Glob(w.dir + "/*.log"))[0], 0)); err != nil {
				w.Fatal(err)
			}
			w.startDaemon()
		},
		"past retention": func(w *world, d *daemon) {
			d.listener.Close()
			w.overflowJournal(d)
			d.listener = must(d.Listen(d.sockets, w.pairing, dispatch.ListenOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, relay.Config{}, func(w *world) {
				d, client := w.startDaemon(), w.connect()
				var call sync.WaitGroup
				call.Go(func() {
					if _, err := client.Do(w.Context(), command("once", 0.5)); !errors.Is(err, protocol.Interrupted) {
						w.Errorf("got %v", err)
					}
				})
				synctest.Wait()
				w.relay.Close()
				time.Sleep(time.Second)
				forget(w, d)
				w.startRelay()
				call.Wait()
				if w.run(client, "next", 0); w.work.count("once") != 1 {
					w.Errorf("ran %d times", w.work.count("once"))
				}
			})
		})
	}
}

func TestIdleClientIsNotPunishedForItsOldMark(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d, client := w.startDaemon(), w.connect()
		w.overflowJournal(d)
		time.Sleep(3 * time.Minute)
		w.run(client, "fresh", 0)
	})
}

func TestFewReadsLoadAtOnceAndAllAreAnswered(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		var loading atomic.Int32
		d := must(dispatch.Open(w.dir, func(context.Context, *protocol.Request) *protocol.Result {
			if n := loading.Add(1); n > 8 {
				w.Errorf("%d reads at once", n)
			}
			defer loading.Add(-1)
			time.Sleep(time.Millisecond)
			return &protocol.Result{OK: true}
		}, dispatch.Options{}))
		defer d.Close()
		inParallel(50, 50, func(i int) {
			w.want(d.Do(w.Context(), &protocol.Request{Type: protocol.OpRead, ID: fmt.Sprint(i), Path: "f"}), "")
		})
	})
}
