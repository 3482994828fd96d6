package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline/internal/ownercmd"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/state/session"
)

// inspectionTime is how long after its start a quick command still waits for the
// warnings about the rules and the repository, which are found in the background.
const inspectionTime = 2 * time.Second

func (t *target) useLocal(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	settings, warnings, err := ownercmd.LocalConfig(t.local.folder, t.upOptions())
	if err != nil {
		return err
	}
	printer := startWarningPrinter(cmd.ErrOrStderr())
	defer printer.finish()
	for _, warning := range warnings {
		printer.add(warning)
	}
	settings.OnEvent = func(event daemon.Event) {
		if event.Kind == daemon.EventWarning {
			printer.add(event.Message)
		}
	}

	sandbox, err := local.Start(cmd.Context(), settings)
	if errors.Is(err, session.ErrRunning) {
		return fmt.Errorf("%w. To reach the running one, use its pairing in place of --local", err)
	}
	if err != nil {
		return err
	}
	if sandbox.Daemon.Status().Paused {
		printer.add(ownercmd.StillPaused)
	}
	patience := time.After(inspectionTime)
	err = do(cmd.Context(), sandbox.Client)
	select {
	case <-sandbox.Daemon.Inspected():
	case <-patience:
	case <-cmd.Context().Done():
	}
	closeErr := sandbox.Close()
	return cmp.Or(closeErr, err)
}

func (t *target) upOptions() (options []string) {
	single := map[string]string{"--name": t.local.name, "--preset": t.local.preset, "--commit": t.local.commit}
	for name, value := range single {
		if value != "" {
			options = append(options, name, value)
		}
	}
	for _, rule := range t.local.rules {
		options = append(options, "--rule", rule)
	}
	for _, path := range t.local.write {
		options = append(options, "--write", path)
	}
	return options
}
