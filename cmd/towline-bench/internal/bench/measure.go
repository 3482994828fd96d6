//go:build linux

package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/towline-dev/towline/agentlink"
)

// Times summarizes the samples of one contender, in milliseconds.
type Times struct {
	Name    string  `json:"name"`
	Samples int     `json:"samples"`
	P50     float64 `json:"p50_ms"`
	// P95 and P99 are zero unless enough samples lie beyond them.
	P95 float64 `json:"p95_ms,omitzero"`
	P99 float64 `json:"p99_ms,omitzero"`
	// Broadcasts is the mean for one operation, where there is a link.
	Broadcasts float64 `json:"broadcasts,omitzero"`
}

// minBeyond is how many samples must be slower than a percentile. Fewer would make it a report of a few outliers.
const minBeyond = 10

// summarize takes percentiles by nearest rank.
func summarize(name string, samples []time.Duration) Times {
	sorted := slices.Sorted(slices.Values(samples))
	at := func(percent int) float64 {
		rank := (percent*len(sorted) + 99) / 100
		if percent > 50 && len(sorted)-rank < minBeyond {
			return 0
		}
		return float64(sorted[rank-1]) / float64(time.Millisecond)
	}
	return Times{Name: name, Samples: len(sorted), P50: at(50), P95: at(95), P99: at(99)}
}

// contender is one way to do a piece of work. Only do is timed.
type contender struct {
	name              string
	before, do, after func(round int) error
	// client, if set, has its broadcasts counted.
	client *agentlink.Client
}

// rested returns c with a pause before each round.
func (c contender) rested(pause time.Duration) contender {
	before := c.before
	c.before = func(round int) error {
		time.Sleep(pause)
		if before == nil {
			return nil
		}
		return before(round)
	}
	return c
}

func (c contender) once(round int) (took time.Duration, broadcasts int64, err error) {
	if c.before != nil {
		if err := c.before(round); err != nil {
			return 0, 0, err
		}
	}
	count := func() int64 {
		if c.client == nil {
			return 0
		}
		return c.client.Usage().Broadcasts
	}
	sent, began := count(), time.Now()
	err = c.do(round)
	took, broadcasts = time.Since(began), count()-sent
	if err == nil && c.after != nil {
		err = c.after(round)
	}
	return took, broadcasts, err
}

// race gives the contenders turns, with another going first in each round. The
// first warmUp rounds are not counted.
func (b *bench) race(warmUp, rounds int, contenders ...contender) ([]Times, error) {
	samples, broadcasts := make([][]time.Duration, len(contenders)), make([]int64, len(contenders))
	for round := range warmUp + rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			took, sent, err := contenders[i].once(round)
			err = cmp.Or(b.ctx.Err(), err)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			if round >= warmUp {
				samples[i], broadcasts[i] = append(samples[i], took), broadcasts[i]+sent
			}
		}
	}
	times := make([]Times, len(contenders))
	for i, c := range contenders {
		times[i] = summarize(c.name, samples[i])
		times[i].Broadcasts = float64(broadcasts[i]) / float64(rounds)
	}
	return times, nil
}

// compare races Towline against a peer, and adds the row. A zero limit is no target.
func (b *bench) compare(work string, limit float64, warmUp, rounds int, ours, peer contender) (Times, error) {
	times, err := b.race(warmUp, rounds, ours, peer)
	if err != nil {
		return Times{}, fmt.Errorf("%s: %w", work, err)
	}
	b.add(ratioRow(work, times[0], times[1], limit))
	return times[0], nil
}

func same[T string | []byte](got, want T) error {
	if string(got) != string(want) {
		return fmt.Errorf("wrong answer: got %.200q, want %.200q", got, want)
	}
	return nil
}
