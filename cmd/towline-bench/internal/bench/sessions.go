//go:build linux

package bench

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
)

// callers is how many operations the many-session suites keep in flight.
const callers = 32

// inParallel times do for each number below count, with so many running at once.
func (b *bench) inParallel(count, atOnce int, do func(i int) error) (Times, error) {
	samples := make([]time.Duration, count)
	group, ctx := errgroup.WithContext(b.ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error {
			began := time.Now()
			defer func() { samples[i] = time.Since(began) }()
			return do(i)
		})
	}
	err := group.Wait()
	return summarize("Towline", samples), cmp.Or(err, b.ctx.Err())
}

// sessions runs many daemons and their clients in this process, through a relay in another.
func (b *bench) sessions() error {
	relay, err := b.relay()
	if err != nil {
		return err
	}
	count := b.size(1000, 8)
	debug.FreeOSMemory()
	before, err := memory("status", "VmRSS", os.Getpid())
	if err != nil {
		return err
	}
	daemons, clients, hub := make([]*daemon.Daemon, count), make([]*agentlink.Client, count), agentlink.NewHub()
	b.atEnd(func() {
		hub.Close()
		var closing sync.WaitGroup
		for _, d := range slices.DeleteFunc(daemons, func(d *daemon.Daemon) bool { return d == nil }) {
			closing.Go(func() { d.Close() })
		}
		closing.Wait()
	})
	if _, err := b.inParallel(count, callers, func(i int) error {
		folder := b.path("folders", fmt.Sprint(i))
		pairing, err := agentlink.Mint(agentlink.PairingConfig{URL: relay.URL, Key: relay.Key})
		if err != nil {
			return err
		}
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		daemons[i], err = daemon.Start(b.ctx, daemon.Config{Folder: folder, StateDir: b.path("state"), Lazy: true})
		if err != nil {
			return err
		}
		if err := daemons[i].Listen(b.ctx, daemon.Link{Pairing: pairing}); err != nil {
			return err
		}
		clients[i], err = hub.Connect(b.ctx, pairing)
		return err
	}); err != nil {
		return err
	}

	const passes = 10
	broadcasts := hub.Usage().Broadcasts
	measured, err := b.inParallel(count*passes, callers, func(i int) error {
		client, name, content := clients[i%count], smallName(i/count), sourceLike(i)
		if _, err := client.WriteFile(b.ctx, name, content); err != nil {
			return err
		}
		res, err := client.Do(b.ctx, readRequest(i/count))
		if err != nil {
			return err
		}
		return same(res.Content, content)
	})
	if err != nil {
		return err
	}
	measured.Broadcasts = float64(hub.Usage().Broadcasts-broadcasts) / float64(count*passes)
	after, err := memory("status", "VmRSS", os.Getpid())
	if err != nil {
		return err
	}
	b.add(timedRow(fmt.Sprintf("1,000 sessions: a write and a read, %d at once, no errors", callers), measured),
		figure("1,000 sessions: memory for each daemon with its client", (after-before)/float64(count), "MiB"))
	return nil
}
