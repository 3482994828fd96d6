//go:build !linux

package agentcmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
)

func (t *target) useLocal(*cobra.Command, func(context.Context, *agentlink.Client) error) error {
	return errors.New("--local needs Linux, for its sandbox; " +
		"run `towline up` in WSL2 or a Linux VM, and use the pairing that it prints")
}

func (t *target) useCurrentFolder(*cobra.Command, func(context.Context, *agentlink.Client) error) error {
	return errNoPairing
}

func hostCommand() *cobra.Command { return &cobra.Command{Use: "local-session", Hidden: true} }
