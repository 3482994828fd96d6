package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/session"
)

func (t *target) useLocal(ctx context.Context, do func(context.Context, *agentlink.Client) error) error {
	config := daemon.Config{Folder: t.local.folder, Name: t.local.name, Preset: t.local.preset}
	for _, text := range t.local.rules {
		rule, err := rules.Parse(text, "--rule")
		if err != nil {
			return err
		}
		config.Rules = append(config.Rules, rule)
	}
	sandbox, err := local.Start(ctx, config)
	if errors.Is(err, session.ErrRunning) {
		return fmt.Errorf("%w. To reach the running one, use its pairing in place of --local", err)
	} else if err != nil {
		return err
	}
	err = do(ctx, sandbox.Client)
	return cmp.Or(sandbox.Close(), err)
}
