//go:build linux

package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/settings"
)

// quietPoll is how often a sandbox whose settings wait is checked for a quiet moment.
const quietPoll = 250 * time.Millisecond

// inForce is what governs the session at one time. It never changes, and d.changing guards its replacement.
type inForce struct {
	config Config
	grants []*grant
}

// current returns the Config in force, without grants. The caller must not change it.
func (d *Daemon) current() *Config { return &d.inForce.Load().config }

// configWithGrants returns the Config in force, in which each grant is a host, a port or a rule.
func (d *Daemon) configWithGrants() Config {
	now := d.inForce.Load()
	config, box := now.config, d.sandboxConfigUnder(now)
	config.Sandbox.AllowHosts, config.Sandbox.HostPorts = box.AllowHosts, box.HostPorts
	for _, g := range now.paths() {
		rule := rules.Rule{Level: g.Level, Pattern: path.Join("/", g.Path), Source: g.source()}
		config.Rules = append(slices.Clip(config.Rules), rule)
	}
	return config
}

// settings lists the options that the owner can set. It is nil in a daemon that another program embeds.
func (d *Daemon) settings() []settings.Option {
	if d.config.options == nil {
		return nil
	}
	options, waiting, grants := d.config.options.List(), d.sandbox.Waiting(), d.inForce.Load().grants
	for i := range options {
		option := &options[i]
		isThis := func(waits string) bool { return strings.Fields(waits)[0] == "--"+option.Name }
		if slices.ContainsFunc(waiting, isThis) {
			option.Waiting, option.When = true, settings.WhenQuiet
		}
		// The session remembers its mode, however that was given.
		inReview := option.Name == "commit" && d.current().Commit == CommitReview
		if inReview && option.Values[0].Source == settings.Default {
			option.Values[0] = settings.Value{Text: string(CommitReview), Source: "remembered"}
		}
		for _, g := range grants {
			if entry := g.Setting(); entry.Name == option.Name {
				option.Values = append(option.Values, settings.Value{Text: entry.Value, Source: g.source()})
			}
		}
	}
	return options
}

func (d *Daemon) changeSettings(change settings.Change) (settings.Outcome, error) {
	if d.config.options == nil {
		return settings.Outcome{}, errors.New("the program that started this daemon decides its settings")
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	before := d.inForce.Load()
	grants, change := settings.WithoutUnset(before.grants, (*grant).Setting, change)
	outcome, err := d.config.options.Change(change, func(next Config, outcome settings.Outcome) error {
		kept := withoutOverruled(grants, slices.Concat(outcome.Added, change.Set))
		return d.putInForceLocked(&inForce{next, kept}, change.Now)
	})
	after := d.inForce.Load()
	if after == before {
		return outcome, err
	}
	for _, g := range before.grants {
		if !slices.Contains(after.grants, g) {
			outcome.Removed = append(outcome.Removed, g.Setting())
		}
	}
	if waiting := d.sandbox.Waiting(); len(waiting) > 0 {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("A new sandbox is needed for %s. It comes once no "+
			"command, shell or background process runs; `towline reload --now` ends those.",
			strings.Join(waiting, ", ")))
	}
	if box := d.sandbox.Current(); box != nil && slices.Contains(outcome.Options(), "allow-registries") {
		outcome.Notes = append(outcome.Notes, box.Notes()...)
	}
	if slices.Contains(outcome.Options(), "rule") {
		outcome.Notes = append(outcome.Notes, d.workspace.Exposures(d.life)...)
	}
	// What is hidden from now on may still be read from git.
	mayHide := func(e settings.Entry) bool { return e.Name == "rule" || e.Name == "preset" || e.Name == "secrets-file" }
	if slices.ContainsFunc(outcome.Added, mayHide) {
		d.background.Go(d.warnOfHistory)
	}
	d.reportSettings(outcome)
	// This comes after the report, or the log would show a new path under the setting that forbade it.
	if after.config.Direct != before.config.Direct {
		d.link.resetDirect()
	}
	return outcome, err
}

// changeSettingsAsJSON is changeSettings for the control socket.
func (d *Daemon) changeSettingsAsJSON(encoded []byte) ([]byte, error) {
	var change settings.Change
	if err := json.Unmarshal(encoded, &change); err != nil {
		return nil, err
	}
	outcome, err := d.changeSettings(change)
	if err != nil {
		return nil, err
	}
	return json.Marshal(outcome)
}

// settingsAsJSON is settings for the control socket, and nil if that is.
func (d *Daemon) settingsAsJSON() ([]byte, error) {
	if d.config.options == nil {
		return nil, nil
	}
	return json.Marshal(d.settings())
}

func (d *Daemon) reportSettings(outcome settings.Outcome) {
	lines := outcome.Lines()
	if len(lines) == 0 {
		return
	}
	d.emit(Event{Kind: EventSettings, Message: strings.Join(lines, ", ")})
	// A rule can name a hidden file, and a path one of the owner's, so the agent hears only of these values.
	told := func(entries []settings.Entry) (shown []settings.Entry) {
		for _, e := range entries {
			switch e.Name {
			case "allow-host", "allow-registries", "host-port", "secret", "env", "commit", "approve":
				shown = append(shown, e)
			}
		}
		return shown
	}
	items := settings.Outcome{Added: told(outcome.Added), Removed: told(outcome.Removed)}.Lines()
	for _, name := range outcome.Options() {
		if name == "rule" || name == "preset" || name == "write" {
			items = append(items, "the rules for paths")
			break
		}
	}
	if len(items) > 0 {
		d.tellAgent("The owner changed your settings", items...)
	}
}

// putInForceLocked checks all that it can before it changes anything. With now, it ends what runs
// in a sandbox that has to be replaced.
func (d *Daemon) putInForceLocked(next *inForce, now bool) error {
	last := d.inForce.Load()
	config := &next.config
	config.Commit = cmp.Or(config.Commit, last.config.Commit)
	if err := checkApprovals(config.Approve); err != nil {
		return err
	}
	policy, err := d.policy(config, d.policyInForce.GitDir)
	if err != nil {
		return err
	}
	set, err := next.ruleSet(policy)
	if err != nil {
		return err
	}
	if err := d.sandbox.Update(d.life, d.git.Furnish(d.sandboxConfigUnder(next)), now); err != nil {
		return err
	}
	d.inForce.Store(next)
	d.awaitQuietLocked()

	d.approvals.SetTimeout(cmp.Or(config.ApprovalTimeout, defaultApprovalTimeout))
	var errs []error
	if !reflect.DeepEqual(policy.Paths(), d.policyInForce.Paths()) || !slices.Equal(next.paths(), last.paths()) {
		errs = append(errs, d.workspace.SetRules(set))
	}
	d.policyInForce = policy
	// The rules come first, so that ending review lands nothing that they now refuse.
	errs = append(errs, d.workspace.SetReview(policy.Review))
	errs = append(errs, d.workspace.SetHistoryLimits(config.HistorySize, config.HistoryAge))
	errs = append(errs, d.session.SavePolicy(policy))
	errs = append(errs, d.session.SaveGrants(next.lasting()))
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the change was made only in part, or may not outlast a restart: %w", err)
	}
	return nil
}

// awaitQuietLocked replaces the sandbox at the next quiet moment, if settings wait for that.
func (d *Daemon) awaitQuietLocked() {
	if d.awaitsQuiet || !d.sandbox.Due() {
		return
	}
	d.awaitsQuiet = true
	d.background.Go(func() {
		defer d.contain()
		for d.tryNewSandbox() {
			select {
			case <-time.After(quietPoll):
			case <-d.life.Done():
				return
			}
		}
	})
}

// tryNewSandbox reports whether it should be tried again.
func (d *Daemon) tryNewSandbox() bool {
	d.changing.Lock()
	defer d.changing.Unlock()
	waiting := strings.Join(d.sandbox.Waiting(), ", ")
	replaced, err := d.sandbox.ReplaceIfQuiet(d.life)
	if replaced {
		d.emit(Event{Kind: EventSettings, Message: "a new sandbox has " + waiting})
	}
	if err != nil && d.life.Err() == nil {
		d.warn(fmt.Sprintf("The sandbox stays as it was, since none starts with the new %s: %v. "+
			"Mend that with `towline set` or `towline unset`.", waiting, err))
	}
	d.awaitsQuiet = d.sandbox.Due()
	return d.awaitsQuiet
}
