package faultyrelay

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

// arrivals returns what comes of a thousand numbered broadcasts, in the order of arrival.
func arrivals(t *testing.T, faults Faults) (order []string) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		network := memnet.New()
		r, err := Start(relay.Config{Listener: network.Listen()})
		must(err)
		defer r.Close()
		client, err := realtime.NewClient(realtime.Config{URL: r.URL(), Key: r.Key(), Dial: network.Dial})
		must(err)
		defer client.Close()
		arrived := make(chan string, 2000)
		config := realtime.ChannelConfig{
			Name: "r", OnMessage: func(m realtime.Message) { arrived <- string(m.Payload) },
		}
		sender, err := client.Join(config)
		must(err)
		_, err = client.Join(config)
		must(err)
		synctest.Wait()

		r.SetFaults(faults)
		for i := range 1000 {
			must(sender.Send(t.Context(), "e", fmt.Appendf(nil, "%03d", i)))
		}
		synctest.Wait()
		if faults.Delay > 0 && len(arrived) > 0 {
			t.Error("a delivery was not delayed")
		}
		time.Sleep(time.Second)
		for len(arrived) > 0 {
			order = append(order, <-arrived)
		}
	})
	return order
}

func TestFaultsAreSeeded(t *testing.T) {
	lossy := Faults{Seed: 1, Drop: 0.2, Repeat: 0.1, Reorder: 0.1}
	order := arrivals(t, lossy)
	distinct := len(slices.Compact(slices.Sorted(slices.Values(order))))
	if distinct < 750 || distinct > 850 || len(order)-distinct < 50 || slices.IsSorted(order) {
		t.Errorf("%d deliveries of %d broadcasts, or all in order", len(order), distinct)
	}
	if !slices.Equal(order, arrivals(t, lossy)) {
		t.Error("the same seed gave another order")
	}
	notZero := func(_, _ string, payload []byte) bool { return string(payload) != "000" }
	order = arrivals(t, Faults{Delay: time.Millisecond, Filter: notZero})
	if len(order) != 999 || !slices.IsSorted(order) {
		t.Errorf("a delay let %d through, or reordered them", len(order))
	}
}
