package gatewaycmd

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/migrate"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/s3blobs"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

func migrateCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Copy a stopped gateway's state directory into a cluster's Postgres and S3",
		Long: `Copy a stopped gateway's sessions, codebases, snapshots and signing secret into a cluster's Postgres and S3.

  towline-gateway migrate --state-dir OLD --database postgres://… --blobs s3://BUCKET/PREFIX

The directory keeps all that it has. A repeat copies only what is missing.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd.Flags()); err != nil {
				return err
			}
			return o.migrate(cmd.Context(), cmd.OutOrStdout())
		},
	}
	o.registerShowing(cmd.Flags(), "state-dir", "config", "database", "blobs", "s3-endpoint", "cluster-key")
	return cmd
}

// registerShowing gives a command every option, so that it can read a replica's settings file, and shows those it uses.
func (o *options) registerShowing(flags *pflag.FlagSet, used ...string) {
	o.register(flags)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(used, flag.Name) })
}

func (o *options) migrate(ctx context.Context, stdout io.Writer) (err error) {
	if o.cluster.Database == "" {
		return errors.New("give the cluster's --database and --blobs, and the old gateway's --state-dir")
	}
	migration := migrate.Migration{Dir: o.gateway.Fleet.Dir, Progress: stdout}
	if o.host.Runtime != "none" {
		migration.Host, err = hosted.New(o.host)
		if err != nil {
			return err
		}
	}
	blobs, err := s3blobs.Open(ctx, o.cluster.blobs, o.cluster.s3Endpoint)
	if err != nil {
		return err
	}
	migration.Blobs = store.Remote(blobs, func() bool { return false })
	migration.Database, err = store.OpenPostgres(ctx, o.cluster.Database, o.cluster.Keys, "")
	if err != nil {
		return err
	}
	defer migration.Database.Close()
	return migration.Run(ctx)
}
