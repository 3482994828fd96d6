package dispatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

const missingPartition = "MissingPartition: Realtime was unable to find the expected messages partition"

func TestConnectOutlastsPassingRefusalsButNotForEver(t *testing.T) {
	everyWay(t, func(w *world) {
		w.startDaemon()
		w.relay.RefuseJoins(missingPartition, "UnableToConnectToProject: no database", "RealtimeRestarting: stand by")
		w.run(w.connect(), "cold", 0)

		w.relay.RefuseJoins(slices.Repeat([]string{missingPartition}, 1000)...)
		_, err := agentlink.Connect(w.within(time.Minute), w.pairing.Encode(), w.dial())
		gaveUp := errors.Is(err, agentlink.ErrUnreachable) && !errors.Is(err, context.DeadlineExceeded)
		if !gaveUp || !strings.Contains(err.Error(), "MissingPartition") {
			w.Errorf("a lasting refusal ended with %v", err)
		}
	})
}

func TestSavedBudgetIsNotSpentOnANewCounter(t *testing.T) {
	for name, loseCounter := range map[string]func(w *world, client *agentlink.Client){
		"restart": func(w *world, _ *agentlink.Client) {
			w.relay.Close()
			time.Sleep(20 * time.Second)
			w.startRelay()
		},
		// The server looks for an idle counter every five minutes.
		"idle": func(w *world, client *agentlink.Client) {
			time.Sleep(230 * time.Second)
			w.run(client, "early", 0)
			time.Sleep(75 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, relay.Config{Quota: relay.Free, HideQuota: true}, func(w *world) {
				d, client := w.startDaemon(), w.connect()
				loseCounter(w, client)
				d.stop()
				w.startDaemon()
				stop := w.keepBusy([]*agentlink.Client{client})
				time.Sleep(40 * time.Second)
				stop()
				if stats := w.relay.Stats(); stats.RateCloses > 0 || stats.Broadcasts < 1000 {
					w.Errorf("%+v", stats)
				}
			})
		})
	}
}

func TestUnknownMembersCrossTheLinkAndTheJournal(t *testing.T) {
	everyWay(t, func(w *world) {
		w.startDaemon()
		client := w.connect()
		for _, value := range []string{`{"first":1}`, `{"retry":2}`} {
			req := &protocol.Request{Type: protocol.OpExec, ID: "same", Cmd: "once"}
			req.Unknown = map[string]json.RawMessage{"novel": json.RawMessage(value)}
			result, err := client.Do(w.within(time.Minute), req)
			if err != nil || string(result.Unknown["novel"]) != `{"first":1}` {
				w.Errorf("got %+v, %v", result, err)
			}
		}
	})
}

// JSON takes six bytes for a NUL, and two for a quote.
func TestPlainTransfersFillTheirBroadcasts(t *testing.T) {
	const size = 4 << 20
	for name, content := range map[string][]byte{
		"noise": noise(size), "zeros": make([]byte, size), "quotes": bytes.Repeat([]byte(`"`), size),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, relay.Config{Quota: relay.Free, HideQuota: true}, func(w *world) {
				w.pairing.Plain = true
				w.startDaemon()
				w.moveBothWays(w.connect(agentlink.WithPlan(agentlink.ProPlan)), content)
				stats := w.relay.Stats()
				if stats.Broadcasts > 105 || stats.Oversize > 0 {
					w.Errorf("4 MiB each way took %+v", stats)
				}
			})
		})
	}
}

func TestPlainTransfersAdaptToASmallerLimit(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Quota{MaxPayload: 100_000}, HideQuota: true}, func(w *world) {
		w.pairing.Plain = true
		w.startDaemon()
		w.moveBothWays(w.connect(), noise(1<<20))
	})
}

// moveBothWays uploads content to the handler's file, and reads it back.
func (w *world) moveBothWays(client *agentlink.Client, content []byte) {
	w.Helper()
	ctx := w.within(time.Hour)
	w.work.file = bytes.Repeat([]byte{1}, len(content))
	if _, err := client.WriteFile(ctx, "f", content); err != nil {
		w.Fatal(err)
	}
	back, err := io.ReadAll(must(client.Open(ctx, "f")))
	if err != nil || !bytes.Equal(back, content) {
		w.Errorf("%d of %d bytes came back, or the wrong ones: %v", len(back), len(content), err)
	}
}
