package gatewaycmd

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

func rekeyCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt a cluster's database with its new key",
		Long: `Encrypt with TOWLINE_CLUSTER_KEY all that a cluster's database has under TOWLINE_SPARE_CLUSTER_KEY.

Run it with a replica's settings, once every replica has those same two keys. A repeat is safe.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd.Flags()); err != nil {
				return err
			}
			return o.rekey(cmd.Context(), cmd.OutOrStdout())
		},
	}
	o.registerShowing(cmd.Flags(), "config", "database", "blobs", "cluster-key", "spare-cluster-key")
	return cmd
}

func (o *options) rekey(ctx context.Context, stdout io.Writer) error {
	if o.cluster.Database == "" || o.cluster.Keys.Spare == "" {
		return errors.New("give the cluster's --database and --blobs, its new key in TOWLINE_CLUSTER_KEY, " +
			"and its old one in TOWLINE_SPARE_CLUSTER_KEY")
	}
	db, err := store.OpenPostgres(ctx, o.cluster.Database, o.cluster.Keys, "")
	if err != nil {
		return err
	}
	defer db.Close()
	count, err := db.Rekey(ctx)
	if err != nil {
		return fmt.Errorf("%w; keep both keys, and run this again", err)
	}
	_, err = fmt.Fprintf(stdout, "Values encrypted anew: %d. The database no longer needs the spare key.\n", count)
	return err
}
