package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline/internal/ownercmd"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/state/session"
)

func (t *target) useLocal(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	settings, warnings, err := ownercmd.LocalConfig(t.local.folder, t.upOptions())
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		note(cmd.ErrOrStderr(), "%s", warning)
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

func (t *target) upOptions() (options []string) {
	for name, value := range map[string]string{"--name": t.local.name, "--preset": t.local.preset, "--commit": t.local.commit} {
		if value != "" {
			options = append(options, name, value)
		}
	}
	for _, rule := range t.local.rules {
		options = append(options, "--rule", rule)
	}
	return options
}
