package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/cli/ownercmd"
	"github.com/towline-dev/towline/internal/config"
	"github.com/towline-dev/towline/internal/session"
)

func (t *target) useLocal(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	settings, err := t.localConfig(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	sandbox, err := local.Start(cmd.Context(), settings)
	if errors.Is(err, session.ErrRunning) {
		return fmt.Errorf("%w. To reach the running one, use its pairing in place of --local", err)
	} else if err != nil {
		return err
	}
	err = do(cmd.Context(), sandbox.Client)
	return cmp.Or(sandbox.Close(), err)
}

// localConfig reads the owner's settings as `up` does, since the rules and the
// review that they asked for must hold however the folder is shared.
func (t *target) localConfig(log io.Writer) (c daemon.Config, err error) {
	commands := ownercmd.Commands()
	flags := commands[slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == "up" })].Flags()
	for name, values := range map[string][]string{"name": {t.local.name}, "preset": {t.local.preset}, "rule": t.local.rules} {
		for _, value := range values {
			if value == "" && name != "rule" {
				continue
			} else if err := flags.Set(name, value); err != nil {
				return c, err
			}
		}
	}
	settings, err := config.Apply(flags, os.LookupEnv)
	if err != nil {
		return c, err
	}
	value := func(name string) string { return flags.Lookup(name).Value.String() }

	if approve, _ := flags.GetStringSlice("approve"); slices.ContainsFunc(approve, func(kind string) bool { return kind != "hosts" }) {
		return c, fmt.Errorf("%s asks for approvals, and --local has nobody to ask; run `towline up`, and use its pairing", settings.Source("approve"))
	}
	for _, name := range []string{"runtime", "memory", "cpus", "pids", "max-commands", "max-delta"} {
		if source := settings.Source(name); source != "" {
			note(log, "--local ignores %s (%s); for that, run `towline up` and use its pairing", name, source)
		}
	}

	c = daemon.Config{Folder: t.local.folder, Name: value("name"), Preset: value("preset"), Review: value("commit") == "review"}
	if file := value("config"); file != "" {
		c.SettingsFiles = []string{file}
	}
	if c.Rules, err = settings.Rules(); err != nil || settings.Source("commit") != "" {
		return c, err
	}
	// Starting without review would land all that waits for it.
	s, err := session.Locate("", c.Folder, c.Name)
	if err != nil {
		return c, err
	}
	last, err := s.Policy()
	if c.Review = last.Review; errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return c, err
}
