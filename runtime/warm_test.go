//go:build linux

package runtime

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/towline-dev/towline/internal/disk/warm"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
)

// stalledMount has no files, and answers no lookup until it is released. It is also
// the [warm.Source] that sends every lister there.
type stalledMount struct {
	fs.Inode
	warm.Source
	wanted, released chan struct{}
	lookups          atomic.Int32
}

func (m *stalledMount) Lookup(_ context.Context, name string, _ *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if _, err := strconv.Atoi(name); err == nil {
		m.lookups.Add(1)
		<-m.released
	}
	return nil, syscall.ENOENT
}

func (m *stalledMount) Wanted() <-chan struct{} { return m.wanted }

func (*stalledMount) Done() {}

func (*stalledMount) Urgent() (steps []warm.Step) {
	for i := range warm.Listers {
		steps = append(steps, warm.Step{Dir: strconv.Itoa(i)})
	}
	return steps
}

func TestAFullSandboxHasThreadsForWarming(t *testing.T) {
	testenv.Need(t, "bwrap", "python3")
	if err := cgroup.Try(cgroup.Limits{Pids: 1}); err != nil {
		testenv.Missing(t, "%v", err)
	}
	mount := &stalledMount{wanted: make(chan struct{}), released: make(chan struct{})}
	f := newFixture(t, Config{Kind: Bwrap, Pids: 20, Warming: func() warm.Source { return mount }})
	f.config.ServeMount = func(device int) (func(), error) { return serveFUSE(device, mount) }
	f.start()
	// A helper that has crashed cannot end, nor fail the calls that wait for it, while its lookups wait.
	release := sync.OnceFunc(func() { close(mount.released) })
	defer release()
	defer time.AfterFunc(testenv.Patience, release).Stop()
	hog := f.spawn(ProcessConfig{Dir: "/", Script: `exec python3 -c "
import os, time
try:
    while os.fork(): pass
except OSError: print('full', flush=True)
time.sleep(600)"`})
	f.awaitOutput(hog.Output(), "full")

	mount.wanted <- struct{}{}
	testenv.Eventually(t, "every lister waits", func() bool { return mount.lookups.Load() == warm.Listers })
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 20 {
				if _, err := f.Ports(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	if !hog.Status().Running || f.Restarts() != 0 {
		t.Errorf("the sandbox died: %+v, %d restarts", hog.Status(), f.Restarts())
	}
}
