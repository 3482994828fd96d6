package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/config"
	"github.com/towline-dev/towline/internal/relay"
)

func relayCommand() *cobra.Command {
	var settings relay.Config
	var asJSON bool
	quota := "none"
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a broadcast server that stands in for Supabase Realtime",
		Long: `Run a broadcast server that stands in for Supabase Realtime, on one node and without TLS.
Give its URL and key to "towline up --url URL --key KEY".`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if settings.Quota, err = relay.ParseQuota(quota); err != nil {
				return err
			}
			server, err := relay.Start(settings)
			if err != nil {
				return err
			}
			defer server.Close()
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					Event string `json:"event"`
					URL   string `json:"url"`
					Key   string `json:"key"`
				}{"ready", server.URL(), server.Key()})
			} else {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The relay is running (quota: %s). Ctrl-C stops it. To share a folder through it:\n\n  towline up DIR --url %s --key %s\n",
					quota, server.URL(), server.Key())
			}
			if err == nil {
				<-cmd.Context().Done()
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&settings.Listen, "listen", "127.0.0.1:0", "the `address` to listen on; port 0 is any free one")
	flags.StringVar(&settings.Key, "key", "", "the `key` that clients must present, to keep pairings valid across restarts (default: a random one)")
	flags.Var(config.Choice(&quota, "none", "free", "pro", "team"), "quota", "enforce the limits of this Supabase plan")
	flags.BoolVar(&asJSON, "json", false, `print {"event":"ready","url":…,"key":…}`)
	return cmd
}
