//go:build linux

package ownercmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

var waitingStates = []fsguard.State{fsguard.Pending, fsguard.Held, fsguard.SetAside, fsguard.Conflict}

// report is what `status` prints. It holds no secret, so it can go into a bug report.
type report struct {
	Running    bool   `json:"running"`
	Folder     string `json:"folder"`
	Name       string `json:"name"`
	Preset     string `json:"preset"`
	CommitMode string `json:"commit_mode"`
	// Paused is also known while no daemon runs.
	Paused bool `json:"paused"`
	// Waiting counts the changes that are not in the folder.
	Waiting map[fsguard.State]int `json:"waiting"`
	// Missing means that the folder was moved, replaced or deleted.
	Missing bool `json:"missing,omitzero"`
	// Label is what the agent's server calls itself.
	Label string `json:"label,omitzero"`
	*runningStatus

	session session.Session
}

// runningStatus is what a daemon says of itself.
type runningStatus struct {
	daemon.Status
	Settings []settings.Option `json:"settings,omitzero"`
}

// faulty reports whether the daemon runs but cannot serve, as when its folder has moved.
func (r report) faulty() bool { return r.Running && r.Fault != "" }

func statusCommand() *cobra.Command {
	var t target
	var show string
	cmd := t.addFlags(&cobra.Command{
		Use:   "status",
		Short: "Say how a shared folder's sessions stand, and what waits for you",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if show != "" {
				return t.showSecret(cmd, show)
			}
			sessions, err := t.sessions()
			if err != nil {
				return err
			}
			reports := make([]report, len(sessions))
			for i, s := range sessions {
				reports[i], err = gather(cmd.Context(), s)
				if err != nil {
					return err
				}
			}
			if t.json {
				// The first session's members are at the top too, as for a folder that has only one.
				return printJSON(cmd.OutOrStdout(), struct {
					report
					Sessions []report `json:"sessions"`
				}{reports[0], reports})
			}
			for i, r := range reports {
				if i > 0 {
					fmt.Fprintln(cmd.OutOrStdout())
				}
				r.print(cmd.OutOrStdout())
			}
			return nil
		},
	})
	cmd.Flags().Var(config.Choice(&show, "pairing", "console"), "show", "print only the pairing, or the console's link")
	return cmd
}

func (t *target) daemonStatus(cmd *cobra.Command) (runningStatus, error) {
	s, err := t.session()
	if err != nil {
		return runningStatus{}, err
	}
	return statusOf(cmd.Context(), s)
}

func statusOf(ctx context.Context, s session.Session) (status runningStatus, err error) {
	reply, err := owner.Do(ctx, s, owner.Request{Verb: owner.Status})
	if err == nil {
		err = json.Unmarshal(reply.Status, &status.Status)
	}
	if err == nil && reply.Settings != nil {
		err = json.Unmarshal(reply.Settings, &status.Settings)
	}
	return status, err
}

func gather(ctx context.Context, s session.Session) (report, error) {
	r := report{Folder: s.Folder, Name: s.Name, CommitMode: "auto", Waiting: map[fsguard.State]int{}, session: s}
	r.Missing = !s.InPlace()
	if status, err := statusOf(ctx, s); err == nil {
		r.Running, r.runningStatus = true, &status
	} else if !errors.Is(err, owner.ErrNotRunning) {
		return r, err
	}
	paused, err := s.Paused()
	if err != nil {
		return r, err
	}
	r.Paused = paused
	if r.Running {
		r.Paused = r.Status.Paused
	}
	link, err := s.Link()
	if err != nil {
		return r, err
	}
	if p, err := pairing.Parse(link.Pairing); err == nil {
		r.Label = p.Label
	}
	policy, err := s.Policy()
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil // its only start failed
	}
	if err != nil {
		return r, err
	}
	r.Preset = cmp.Or(policy.Preset, rules.DefaultPreset)
	if policy.Review {
		r.CommitMode = "review"
	}
	if r.faulty() || r.Missing {
		return r, nil // the changes cannot be listed without the folder
	}
	reply, err := owner.Do(ctx, s, owner.Request{Verb: owner.Changes, States: waitingStates})
	for _, state := range waitingStates {
		r.Waiting[state] = 0
	}
	for _, change := range reply.Changes {
		r.Waiting[change.State]++
	}
	return r, err
}

func (t *target) showSecret(cmd *cobra.Command, which string) error {
	s, err := t.session()
	if err != nil {
		return err
	}
	var secret string
	if which == "pairing" {
		link, err := s.Link()
		if err != nil {
			return err
		}
		if link.Pairing == "" {
			return errors.New("this session has no pairing; `towline up` makes one")
		}
		secret = link.Pairing
	} else {
		status, err := statusOf(cmd.Context(), s)
		if err != nil {
			return err
		}
		record, err := loadPageRecord(s)
		if err != nil {
			return err
		}
		if record.PID != status.PID {
			return errors.New("this session runs without a console; start it with `towline up --console on`")
		}
		secret = record.Link
	}
	if t.json {
		return printJSON(cmd.OutOrStdout(), map[string]string{which: secret})
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), secret)
	return err
}

func (r report) print(out io.Writer) {
	colours := paletteFor(out)
	row := func(name, text string) { printRow(out, name, text) }
	state := colours.paint(yellow, "is not being shared") + "; towline up resumes it"
	if r.Running {
		state = fmt.Sprintf("%s since %s, by process %d", colours.paint(green, "is shared"),
			r.Started.Local().Format(time.DateTime), r.PID)
	}
	if r.Missing {
		state = colours.paint(red, "was moved, replaced or deleted") +
			"; run towline adopt where it is now, or towline up to share what is here"
	}
	if r.faulty() {
		state = colours.paint(red, "cannot be shared") + ": " + safetext.Line(r.Fault)
	}
	fmt.Fprintf(out, "%s %s\n\n", colours.paint(bold, safetext.Line(r.Folder)), state)
	row("Session", fmt.Sprintf("%s, preset %s, commit %s", r.Name, r.Preset, r.CommitMode))
	var waiting []string
	for _, state := range waitingStates {
		if n := r.Waiting[state]; n > 0 {
			how := "towline diff " + owner.Flag(state)
			if state == fsguard.Pending {
				how = "towline review"
			}
			waiting = append(waiting, fmt.Sprintf("%d %s (%s)", n, strings.ReplaceAll(string(state), "_", " "), how))
		}
	}
	row("Agent", describeLabel(r.Label))
	if !r.faulty() && !r.Missing {
		row("Changes", cmp.Or(joined(waiting), "none wait for you"))
	}
	if r.Paused {
		row("Paused", colours.paint(yellow, "requests wait for towline resume"))
	}
	printSettings(out, r.session, r.runningStatus)
	if !r.Running {
		return
	}
	row("Sandbox", r.Runtime+", network "+r.Network)
	row("Link", describeConnection(&r.Status))
	for _, url := range r.Direct {
		row("Direct", "calls come straight from "+safetext.Line(url))
	}
	row("Requests", fmt.Sprint(r.Requests))
	for _, process := range r.Processes {
		if process.Running {
			row("Process", safetext.Short(cmp.Or(process.Cmd, "a shell"), 100))
		}
	}
	if len(r.Approvals) > 0 {
		row("Waiting", colours.paint(yellow, count(len(r.Approvals), "approval")+"; see towline approve"))
	}
	if r.URL != "" {
		row("Pairing", "towline status --show pairing; --show console gives the console's link")
	}
}

func describeConnection(status *daemon.Status) string {
	if status.URL == "" {
		return "none; the agent is on this machine"
	}
	parts := []string{"online at " + safetext.Line(status.URL), count(int(status.Messages), "message") + " used"}
	if !status.Online {
		parts[0] = "offline: " + cmp.Or(safetext.Line(status.Offline), "still connecting")
	}
	if status.RoundTripSeconds > 0 {
		parts = append(parts, "round trip "+took(status.RoundTripSeconds))
	}
	return joined(parts)
}
