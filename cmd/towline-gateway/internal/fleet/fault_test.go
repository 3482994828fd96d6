//go:build linux

package fleet

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// faultyHost is a real Host that panics in one step, and whose boxes can be made to fail.
type faultyHost struct {
	hosted.Host
	step   atomic.Value // the name of the step that panics
	panics atomic.Int32
	last   atomic.Pointer[faultyBox]
}

type faultyBox struct {
	hosted.Box
	host   *faultyHost
	failed atomic.Bool
}

func withFaults(config Config) (Config, *faultyHost) {
	host := &faultyHost{Host: config.Host}
	config.Host = host
	return config, host
}

func (h *faultyHost) reach(step string) {
	if h.step.Load() == step {
		h.panics.Add(1)
		panic("a fault in " + step)
	}
}

func (h *faultyHost) Create(dir string, archive io.Reader) (int, error) {
	h.reach("create")
	return h.Host.Create(dir, archive)
}

func (h *faultyHost) Start(ctx context.Context, dir string, policy hosted.Policy, lazy bool) (hosted.Box, error) {
	h.reach("start")
	box, err := h.Host.Start(ctx, dir, policy, lazy)
	if err != nil {
		return nil, err
	}
	started := &faultyBox{Box: box, host: h}
	h.last.Store(started)
	return started, nil
}

func (h *faultyHost) Fits(dir string) error {
	h.reach("measure")
	return h.Host.Fits(dir)
}

func (h *faultyHost) Remove(dir string) error {
	defer h.reach("remove")
	return h.Host.Remove(dir)
}

func (b *faultyBox) Close() error {
	defer b.host.reach("close")
	return b.Box.Close()
}

func (b *faultyBox) Err() error {
	if b.failed.Load() {
		return errors.New("the mount has failed")
	}
	return b.Box.Err()
}

func TestAPanicCostsNoSlotKeyOrOtherSession(t *testing.T) {
	config, host := withFaults(settings(t))
	config.MaxSandboxes, config.MaxSessions, config.MaxCodebases = 2, 2, 1
	f := open(t, config)
	testenv.Eventually(t, "the trial sandbox to free its slot", func() bool {
		return f.Warm() == 0 && f.Status().Sandboxes == 0
	})
	bystander := create(t, f, Record{}).ID
	keyed := Record{Identity: Identity{Key: "k", Request: "r"}, Policy: hosted.Policy{Preset: "full-access"}}
	for _, step := range []string{"create", "start", "measure", "close", "remove"} {
		before := host.panics.Load()
		host.step.Store(step)
		record, err := f.Create(t.Context(), keyed, nil)
		if err == nil {
			f.sweep(time.Now())
			err = f.Release(t.Context(), record.ID)
		}
		if host.panics.Load() == before || (step != "measure" && !strings.Contains(err.Error(), "a fault in "+step)) {
			t.Fatalf("%s: got %v", step, err)
		}
		wantOutput(t, f, bystander, "echo fine", "fine\n")
	}
	host.step.Store("close") // for the fleet's own Close
	wantOutput(t, f, create(t, f, keyed).ID, "echo fine", "fine\n")
}

func TestAPanicInThePoolIsSurvived(t *testing.T) {
	config, host := withFaults(settings(t))
	config.PoolMin, config.PoolMax = 1, 1
	f := open(t, config)
	host.step.Store("start")
	id := create(t, f, Record{}).ID
	testenv.Eventually(t, "the refill to panic", func() bool { return host.panics.Load() > 0 })
	wantOutput(t, f, id, "echo fine", "fine\n")
}

func TestAFailedSandboxIsReplacedOnItsFiles(t *testing.T) {
	config, host := withFaults(settings(t))
	f := open(t, config)
	id := create(t, f, Record{}).ID
	wantOutput(t, f, id, "echo kept > file", "")

	first := host.last.Load()
	first.failed.Store(true)
	wantOutput(t, f, id, "cat file", "kept\n")
	if host.last.Load() == first {
		t.Fatal("the request went to the failed daemon")
	}
	// With no request to notice it, the sweep ends its processes.
	host.last.Load().failed.Store(true)
	sweepUntil(t, f, 0, id, Idle)
	wantOutput(t, f, id, "cat file", "kept\n")
}

func TestASandboxThatLostItsFolderHarmsNoOther(t *testing.T) {
	f := open(t, settings(t))
	lost, bystander := create(t, f, Record{}), create(t, f, Record{})
	must(t, os.RemoveAll(f.path(sandboxesDir, lost.Sandbox, "workspace")))
	if _, err := run(t, f, lost.ID, "touch file"); err == nil {
		t.Error("a command succeeded without a folder")
	}
	sweepUntil(t, f, 0, lost.ID, Idle)
	wantOutput(t, f, bystander.ID, "echo fine", "fine\n")
	must(t, f.Release(t.Context(), lost.ID))
}
