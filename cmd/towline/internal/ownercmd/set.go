//go:build linux

package ownercmd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func setCommand() *cobra.Command {
	return settingsCommand(&cobra.Command{
		Use:   "set OPTION...",
		Short: "Change options of up while it runs, and remember them",
		Long: `Change options of "towline up" without a restart. The session remembers them.
An option that repeats gains the value. If any value is bad, nothing changes.`,
		Example: `  towline set --allow-host api.example.com --host-port 5432
  towline set --rule none:/data --commit review
  API_KEY=... towline set --secret API_KEY@api.example.com`,
	}, func(change *settings.Change, entries []settings.Entry) {
		change.Variables = map[string]string{}
		for _, e := range entries {
			if flag, _ := settableFlag(e.Name); e.Value == "" {
				e.Value = flag.NoOptDefVal
			}
			name, needsValue := variableOf(e)
			if value, exported := os.LookupEnv(name); needsValue && exported {
				change.Variables[name] = value
			}
			change.Set = append(change.Set, e)
		}
	})
}

func unsetCommand() *cobra.Command {
	return settingsCommand(&cobra.Command{
		Use:   "unset OPTION...",
		Short: "Take back an option, or one of its values",
		Long: `Take a value out of force, whether it was set, granted, typed or is in the config file.
An option without a value goes back to what it was before "towline set".`,
		Example: `  towline unset --allow-host api.example.com
  towline unset --secret API_KEY
  towline unset --commit`,
	}, func(change *settings.Change, entries []settings.Entry) { change.Unset = entries })
}

func reloadCommand() *cobra.Command {
	var t target
	change := settings.Change{Reload: true}
	cmd := t.addFlags(&cobra.Command{
		Use: "reload", Short: "Read the config file and the secrets file again", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return t.changeSettings(cmd, change) },
	})
	addNowFlag(cmd, &change)
	return cmd
}

func addNowFlag(cmd *cobra.Command, change *settings.Change) {
	cmd.Flags().BoolVar(&change.Now, "now", false, "if a new sandbox is needed, end what runs and do not wait")
}

// settingsCommand gives cmd the options of `up` that can be set. It reads them itself, because
// their order counts, and a value may be left out.
func settingsCommand(cmd *cobra.Command, fill func(*settings.Change, []settings.Entry)) *cobra.Command {
	var t target
	var change settings.Change
	var entries []settings.Entry
	cmd.Flags().SortFlags = false
	upFlags(new(upOptions)).VisitAll(func(flag *pflag.Flag) {
		if when(flag) != "" {
			cmd.Flags().AddFlag(flag)
		}
	})
	addNowFlag(t.addFlags(cmd), &change)
	cmd.DisableFlagParsing = true
	cmd.PersistentPreRunE = func(cmd *cobra.Command, args []string) (err error) {
		// The variables of up's options are for its start, and must not be set along with these.
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if when(flag) == "" {
				own.AddFlag(flag)
			}
		})
		entries, err = parseEntries(args, own)
		if err == nil {
			_, err = config.Apply(own, os.LookupEnv)
		}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		}
		if len(entries) == 0 {
			return fmt.Errorf("name an option; `%s --help` lists them, and `towline status` their values",
				cmd.CommandPath())
		}
		fill(&change, entries)
		return t.changeSettings(cmd, change)
	}
	return cmd
}

// parseEntries reads options as `--name value`, `--name=value` or `--name`, with or without the
// dashes. It leaves those of the command itself to own.
func parseEntries(args []string, own *pflag.FlagSet) (entries []settings.Entry, err error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var rest []string
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		name, value, hasValue := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		valueFollows := !hasValue && len(args) > 0 && !strings.HasPrefix(args[0], "-")
		if strings.HasPrefix(name, "-") || own.Lookup(name) != nil {
			rest = append(rest, arg)
			takesValue := arg == "-C" || own.Lookup(name) != nil && own.Lookup(name).NoOptDefVal == ""
			if valueFollows && takesValue {
				rest, args = append(rest, args[0]), args[1:]
			}
			continue
		}
		if _, err := settableFlag(name); err != nil {
			return nil, err
		}
		if valueFollows {
			value, args = args[0], args[1:]
		}
		// In a script, an empty variable must not turn into the whole option.
		if (hasValue || valueFollows) && value == "" {
			return nil, fmt.Errorf("the value of --%s is empty", name)
		}
		entries = append(entries, settings.Entry{Name: name, Value: absolute(name, value, here)})
	}
	return entries, own.Parse(rest)
}

func (t *target) changeSettings(cmd *cobra.Command, change settings.Change) error {
	s, err := t.session()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(change)
	if err != nil {
		return err
	}
	var outcome settings.Outcome
	reply, err := owner.Do(cmd.Context(), s, owner.Request{Verb: owner.Settings, Settings: encoded})
	if errors.Is(err, owner.ErrNotRunning) && !change.Reload {
		outcome, err = changeForNextStart(s, change)
	} else if err == nil {
		err = json.Unmarshal(reply.Settings, &outcome)
	}
	if err != nil {
		return err
	}
	if t.json {
		return printJSON(cmd.OutOrStdout(), outcome)
	}
	lines := outcome.Lines()
	if len(lines) == 0 {
		lines = []string{"No value changed."}
	}
	for _, line := range slices.Concat(lines, outcome.Notes) {
		fmt.Fprintln(cmd.OutOrStdout(), safetext.Line(line))
	}
	return nil
}

// changeForNextStart changes the record of a session that no daemon has open.
func changeForNextStart(s session.Session, change settings.Change) (outcome settings.Outcome, err error) {
	lock, err := s.Lock()
	if err != nil {
		return outcome, err
	}
	defer lock.Close()
	o := &upOptions{dir: s.Folder}
	o.flags = upFlags(o)
	given, err := config.Apply(o.flags, os.LookupEnv)
	if err != nil {
		return outcome, err
	}
	l, err := openOptions(s, o, given)
	if err != nil {
		return outcome, err
	}
	// The record is not built first, since it may be what the owner is mending.
	l.now.inForce = l.now.record.Over(l.now.base, l.repeats)
	granted, err := s.Grants()
	if err != nil {
		return outcome, err
	}
	kept, change := settings.WithoutUnset(granted, session.Grant.Setting, change)
	outcome, err = l.Change(change, func(c daemon.Config, _ settings.Outcome) error {
		if _, err := rules.New(c.Preset, c.Rules...); err != nil {
			return err
		}
		c.Sandbox.Folder, c.Sandbox.StateDir = s.Folder, s.Path("sandbox")
		if err := c.Sandbox.Validate(); err != nil {
			return err
		}
		return s.SaveGrants(kept)
	})
	// This command may lack a value that the next start will have.
	outcome.Removed = slices.DeleteFunc(outcome.Removed, func(e settings.Entry) bool {
		return slices.ContainsFunc(l.now.valueless, func(s config.Setting) bool { return settings.EntryOf(s) == e })
	})
	for _, g := range granted {
		if !slices.Contains(kept, g) {
			outcome.Removed = append(outcome.Removed, g.Setting())
		}
	}
	outcome.Notes = []string{"No daemon is running, so this holds from the next `towline up`."}
	return outcome, err
}

// printSettings shows each value that is not a default, with its source. Status is nil if no daemon runs.
func printSettings(out io.Writer, s session.Session, status *runningStatus) {
	var lines []string
	add := func(e settings.Entry, source string) {
		lines = append(lines, safetext.Line("--"+e.String())+"  "+paletteFor(out).paint(faint, safetext.Line(source)))
	}
	if status == nil {
		record, err := settings.Load(s.Path(recordFile))
		granted, grantsErr := s.Grants()
		if err := cmp.Or(err, grantsErr); err != nil {
			lines = append(lines, safetext.Line(err.Error()))
		}
		for _, e := range record.Set {
			add(e, "("+settings.BySet+")")
		}
		for _, e := range record.Unset {
			add(e, "(unset)")
		}
		for _, g := range granted {
			add(g.Setting(), "(granted always)")
		}
		status = &runningStatus{}
	}
	for _, option := range status.Settings {
		for _, value := range option.Values {
			source := value.Source
			if value.Unset {
				source += ", but unset"
			}
			if option.Waiting {
				source += "; takes effect " + string(option.When)
			}
			if source != settings.Default {
				add(settings.Entry{Name: option.Name, Value: value.Text}, "("+source+")")
			}
		}
		if option.Waiting && len(option.Values) == 0 {
			add(settings.Entry{Name: option.Name}, "(unset; takes effect "+string(option.When)+")")
		}
	}
	heading := "Settings"
	for _, line := range lines {
		printRow(out, heading, line)
		heading = ""
	}
}
