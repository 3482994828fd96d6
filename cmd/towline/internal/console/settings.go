//go:build linux

package console

import (
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/controls"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func init() {
	addCall("settings", listSettings)
	addCall("change-settings", func(d *daemon.Daemon, change settings.Change) (any, error) {
		outcome, err := controls.Of(d).ChangeSettings(change)
		said := []string{}
		for _, line := range append(outcome.Lines(), outcome.Notes...) {
			said = append(said, safetext.Line(line))
		}
		return said, err
	})
}

type shownOption struct {
	settings.Option
	Values []shownValue `json:"values"`
}

// shownValue has a value twice: as it is, for unset, and fit to be read. A granted one is the agent's text.
type shownValue struct {
	settings.Value
	Shown string `json:"shown"`
}

func listSettings(d *daemon.Daemon, _ struct{}) (any, error) {
	options := []shownOption{}
	for _, option := range controls.Of(d).Settings() {
		shown := shownOption{option, []shownValue{}}
		for _, value := range option.Values {
			shown.Values = append(shown.Values, shownValue{value, reveal(value.Text)})
		}
		options = append(options, shown)
	}
	return options, nil
}
