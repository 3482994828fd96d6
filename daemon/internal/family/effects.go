//go:build linux

package family

import (
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/review"
)

// Label names the request in the commit that it makes.
func (c *Call) Label() fsguard.Label {
	const summaryBytes = 200
	return fsguard.Label{Task: c.Task, Summary: Cut(c.Type+" "+c.Subject(), summaryBytes)}
}

// Record puts what became of the request's changes in its result, and passes err on.
func (c *Call) Record(outcome fsguard.Outcome, err error) error {
	c.Result.Effects = owner.Effects(outcome)
	c.Result.ChangedSummary = review.Summarize(c.Ledger, c.Type+" "+c.Subject(), outcome.Changed)
	for _, note := range outcome.Notes {
		c.Notice(note)
	}
	if outcome.Full {
		c.Result.Exceeded = "disk"
	}
	return err
}
