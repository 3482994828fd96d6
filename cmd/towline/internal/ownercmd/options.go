//go:build linux

package ownercmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/secrets"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/runtime"
)

const defaultMaxDelta = 32 << 30

// upOptions are all that `up` takes, from flags, variables and the config file alike.
type upOptions struct {
	name, configFile, preset, commit string
	maxDelta                         int64
	kind, network                    string
	sandbox                          runtime.Config
	approve                          []string
	approvalTimeout                  time.Duration
	link                             linkOptions
	page                             pageOptions
	json                             bool
	shareGitDir                      bool
	historySize                      int64
	historyAge                       time.Duration
	secrets                          []string
	secretsFile, notify              string
	direct                           string
	accessRequests                   bool

	// dir is the folder as the owner named it, perhaps through a link.
	dir string

	// flags are the command's, which gave these options.
	flags *pflag.FlagSet
	// given holds the options that were typed on the command line.
	given map[string]bool
}

func (o *upOptions) addFlags(flags *pflag.FlagSet) {
	o.preset, o.commit, o.maxDelta = rules.DefaultPreset, "auto", defaultMaxDelta
	o.kind, o.network = string(runtime.Bwrap), string(runtime.NetworkNone)
	o.direct = string(daemon.DirectAuto)
	if dir, err := statefile.SettingsDir(); err == nil {
		o.configFile = filepath.Join(dir, "config.toml")
	}
	flags.SortFlags = false
	flags.StringVar(&o.name, "name", "", "the `session`'s name, for several on one folder")
	flags.StringVar(&o.configFile, "config", o.configFile, "a TOML `file` with any of these options")
	flags.BoolVar(&o.shareGitDir, "share-git-dir", false,
		"in a linked worktree or submodule, share its git directory in a session that began without it")
	settable(flags, settings.AtOnce, o.addLiveFlags)
	settable(flags, settings.WhenQuiet, o.addSandboxFlags)
	settable(flags, settings.AtStart, func(flags *pflag.FlagSet) {
		flags.Var(config.Size(&o.maxDelta), "max-delta", "the most that may wait uncommitted; 0 is no limit")
	})
	o.link.addFlags(flags)
	flags.BoolVar(&o.json, "json", false, "print JSON")
	o.page.addFlags(flags)
}

func (o *upOptions) addLiveFlags(flags *pflag.FlagSet) {
	box := &o.sandbox
	flags.Var(config.Choice(&o.preset, rules.Presets()...), "preset", "the rules to start from")
	flags.StringArray("rule", nil,
		"a rule as `LEVEL:GLOB`, where LEVEL is none, view, read or write; the last match wins (repeats)")
	flags.StringArray("write", nil, "let only this `path` change; the rest stays readable or hidden (repeats)")
	flags.Var(config.Choice(&o.commit, "auto", "review"), "commit",
		"whether changes land by themselves or wait for towline apply; the session remembers it")
	flags.StringSliceVar(&box.AllowHosts, "allow-host", nil,
		"let commands reach this `host`, such as example.com or *.example.com (repeats)")
	flags.BoolVar(&box.AllowRegistries, "allow-registries", false,
		"let commands reach the registries that your npm, go, pip, cargo and Maven use")
	flags.IntSliceVar(&box.HostPorts, "host-port", nil, "let commands reach this `port` of your machine (repeats)")
	flags.StringArrayVar(&o.secrets, "secret", nil,
		"let commands use a secret without seeing it, as `NAME@HOST`[,HOST], where NAME is a variable (repeats)")
	flags.StringVar(&o.secretsFile, "secrets-file", "",
		"a dotenv `file` with the values for --secret and --env NAME; the agent cannot read it")
	flags.StringArrayVar(&box.Env, "env", nil,
		"give commands a `variable`, as NAME=value or as NAME for your own value (repeats)")
	flags.StringSliceVar(&o.approve, "approve", nil,
		"ask before `commands`, writes (and commands) or hosts that are not allowed (repeats)")
	flags.DurationVar(&o.approvalTimeout, "approval-timeout", 10*time.Minute, "deny what you have not answered by then")
	flags.BoolVar(&o.accessRequests, "access-requests", true, "let the agent ask you for a host, a port or a path")
	flags.StringVar(&o.notify, "notify", notifyAuto,
		"how you learn that something waits: auto for the desktop, off, or a `command`")
	flags.Var(config.Choice(&o.direct, "auto", "off", "any"), "direct",
		"dial the agent's server if it offers, which shows it your address: over wss to a public one, never, or any")
	flags.Var(config.Size(&o.historySize), "history-size",
		"disk that undo may use, such as 5G; your own files' only copies are kept even past it "+
			"(remembered; at first 1G)")
	flags.Var(config.Age(&o.historyAge), "history-age",
		"how long a commit can be undone, such as 30d or 12h (remembered; at first 14d)")
}

func (o *upOptions) addSandboxFlags(flags *pflag.FlagSet) {
	box := &o.sandbox
	flags.StringArrayVar(&box.Mounts, "mount", nil,
		"show commands another `path`, as SOURCE[:TARGET][:ro|rw] (repeats)")
	flags.BoolVar(&box.ShareCaches, "share-caches", false,
		"let commands read the dependencies that you have downloaded, for any project")
	flags.Var(config.Choice(&o.network, "none", "host"), "net", "the sandbox's network")
	flags.Var(config.Choice(&o.kind, "bwrap", "docker"), "runtime", "what isolates commands")
	flags.StringVar(&box.Image, "image", "", "the `image` for --runtime docker")
	flags.Var(config.Size(&box.Memory), "memory", "limit the sandbox's memory, such as 2G")
	flags.Float64Var(&box.CPUs, "cpus", 0, "limit the sandbox to this `number` of processors")
	flags.IntVar(&box.Pids, "pids", 0, "limit the sandbox to this `number` of processes and threads")
	flags.IntVar(&box.MaxRunning, "max-commands", runtime.DefaultMaxRunning,
		"answer busy past this `number` of running commands")
}

// with returns the options that the settings give, for the same folder.
func (o *upOptions) with(all config.Settings) (*upOptions, error) {
	next := &upOptions{dir: o.dir}
	flags := upFlags(next)
	for _, s := range all {
		flag := flags.Lookup(s.Name)
		if flag == nil {
			continue // it is the command's own
		}
		if err := config.Set(flag, s.Value); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Source, err)
		}
	}
	if inHome, ok := strings.CutPrefix(next.secretsFile, "~/"); ok {
		next.secretsFile = filepath.Join(os.Getenv("HOME"), inHome) // a config file has no shell to expand it
	}
	if word := strings.ToLower(strings.TrimSpace(next.notify)); word == notifyAuto || word == notifyOff {
		next.notify = word
	}
	return next, nil
}

func hideAllBut(flags *pflag.FlagSet, shown ...string) {
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(shown, flag.Name) })
}

// load completes the options from the variables and the config file.
func (o *upOptions) load(cmd *cobra.Command) (config.Settings, error) {
	o.flags = cmd.Flags()
	o.given = map[string]bool{}
	o.dir, _ = cmd.Flags().GetString("dir") // every command with these options has it
	o.dir = folderArgument(cmd.Flags().Args(), o.dir)
	cmd.Flags().Visit(func(flag *pflag.Flag) { o.given[flag.Name] = true })
	return config.Apply(cmd.Flags(), os.LookupEnv)
}

// LocalConfig is what `up` would start on dir with the given options and the owner's
// settings, which must hold however the folder is shared.
func LocalConfig(dir string, options []string) (daemon.Config, []string, error) {
	return configFor(dir, options, func(l *liveOptions) { l.adjust = withNobodyToAsk })
}

// WishedConfig is LocalConfig for a command that may join a session whose owner is there to ask.
func WishedConfig(dir string, options []string) (daemon.Config, error) {
	c, _, err := configFor(dir, options, func(l *liveOptions) {
		// That session has the values of the secrets, and only their names are compared.
		l.environment = func(name string) (string, bool) { return cmp.Or(os.Getenv(name), "not known here"), true }
	})
	return c, err
}

func configFor(
	dir string, options []string, prepare func(*liveOptions),
) (c daemon.Config, warnings []string, err error) {
	cmd := withUpOptions(&cobra.Command{SilenceErrors: true, SilenceUsage: true},
		func(_ *cobra.Command, _ string, o *upOptions, settings config.Settings) error {
			s, err := session.Locate("", dir, o.name)
			if err != nil {
				return err
			}
			o.dir = dir
			live, err := openOptions(s, o, settings)
			if err != nil {
				return err
			}
			prepare(live)
			c, warnings, err = live.start()
			return err
		})
	cmd.SetArgs(append([]string{}, options...)) // nil would mean this process's own
	err = cmd.Execute()
	return c, warnings, err
}

// withNobodyToAsk has hosts and requests for access refused.
func withNobodyToAsk(c *daemon.Config, settings config.Settings) error {
	c.AccessRequests = false
	c.Approve = slices.DeleteFunc(c.Approve, func(kind daemon.ApprovalKind) bool { return kind == daemon.ApproveHosts })
	if len(c.Approve) > 0 {
		return fmt.Errorf("%s asks for approvals, and --local has nobody to ask; "+
			"run `towline up` first, and --local joins it", settings.Source("approve"))
	}
	return nil
}

// daemonConfig also returns what the owner should know of it. Lookup finds their variables.
func (o *upOptions) daemonConfig(
	s session.Session, settings config.Settings, values secrets.File, lookup func(string) (string, bool),
) (_ daemon.Config, warnings []string, err error) {
	c := daemon.Config{
		Folder: s.Folder, Name: s.Name, Preset: o.preset, MaxDelta: o.maxDelta,
		Sandbox: o.sandbox, ApprovalTimeout: o.approvalTimeout, ShareGitDir: o.shareGitDir,
		HistorySize: o.historySize, HistoryAge: o.historyAge, AccessRequests: o.accessRequests,
		Direct: daemon.DirectMode(o.direct),
	}
	if settings.Source("history-size") != "" && o.historySize <= 0 {
		return c, nil, fmt.Errorf("%s: it must be above zero", settings.Source("history-size"))
	}
	c.Sandbox.Aliases = aliasesOf(s.Folder, o.dir)
	c.Sandbox.Kind, c.Sandbox.Network = runtime.Kind(o.kind), runtime.Network(o.network)
	if settings.Source("commit") != "" {
		c.Commit = daemon.CommitMode(o.commit)
	}
	if o.approvalTimeout <= 0 || o.sandbox.MaxRunning <= 0 {
		return c, nil, errors.New("--approval-timeout and --max-commands must be above zero")
	}
	for _, kind := range o.approve {
		var checked string
		if err := config.Choice(&checked, "commands", "writes", "hosts").Set(kind); err != nil {
			return c, nil, fmt.Errorf("%s: %w", settings.Source("approve"), err)
		}
		c.Approve = append(c.Approve, daemon.ApprovalKind(checked))
	}
	c.Sandbox.Secrets, c.Sandbox.Env, err = values.Resolve(o.secrets, o.sandbox.Env, lookup)
	if err != nil {
		return c, nil, err
	}
	if o.secretsFile != "" {
		file, err := filepath.Abs(o.secretsFile)
		if err != nil {
			return c, nil, err
		}
		c.SecretsFiles = []string{file}
	}
	c.Rules, err = settings.Rules()
	if err != nil {
		return c, nil, err
	}
	c.Write, warnings, err = writablePaths(s.Folder, settings)
	if err != nil {
		return c, nil, err
	}
	warnings = append(warnings, readableTokens(s.Folder)...)
	for _, file := range []string{o.configFile, o.link.caFile} {
		if file != "" {
			c.SettingsFiles = append(c.SettingsFiles, file)
		}
	}
	if file := o.link.refreshFile; file != "" {
		resolved, err := beneath.Resolve(file)
		if err != nil {
			return c, nil, err
		}
		if subpath.Within(resolved, s.Folder) {
			return c, nil, fmt.Errorf("%s holds your login and is inside the shared folder; move it out", file)
		}
	}
	return c, warnings, nil
}

// aliasesOf returns the name that the owner gave the folder, if it leads through a link. A relative
// one starts from $PWD, which has the links that their shell followed.
func aliasesOf(folder, given string) []string {
	alias, err := filepath.Abs(given)
	if err != nil || subpath.Within(alias, folder) {
		return nil
	}
	if resolved, err := beneath.Resolve(alias); err != nil || resolved != folder {
		return nil
	}
	return []string{alias}
}

// forgotten warns of limits that the session had at its last start, and now lacks.
func forgotten(last session.Policy, now daemon.Config, settings config.Settings) (warnings []string) {
	const lastRan = "this session last ran with "
	if settings.Source("preset") == "" && cmp.Or(last.Preset, rules.DefaultPreset) != now.Preset {
		warnings = append(warnings, fmt.Sprintf(lastRan+"--preset %s, and now has %s", last.Preset, now.Preset))
	}
	if len(last.Write) > 0 && len(now.Write) == 0 {
		warnings = append(warnings, lastRan+"--write "+some(last.Write, 10)+", and now has no such limit")
	}
	kept := map[string]bool{}
	for _, rule := range now.Rules {
		kept[rule.String()] = true
	}
	var dropped []string
	for _, old := range last.Rules {
		if old.Level != rules.Write && !kept[old.String()] {
			dropped = append(dropped, old.String())
		}
	}
	if len(dropped) > 0 {
		warnings = append(warnings, lastRan+"rules that it no longer has: "+some(dropped, 10))
	}
	return warnings
}
