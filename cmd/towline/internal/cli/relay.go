package cli

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func relayCommand() *cobra.Command {
	var settings relay.Config
	var asJSON bool
	quota := "none"
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a broadcast server that stands in for Supabase Realtime",
		Long: `Run a broadcast server that stands in for Supabase Realtime, on one node and without TLS.
Its key stays the same, so with a fixed --listen address pairings outlive a restart.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			settings.Quota, err = relay.ParseQuota(quota)
			if err != nil {
				return err
			}
			if settings.Key == "" {
				settings.Key, err = savedRelayKey()
				if err != nil {
					return fmt.Errorf("keep the relay's key: %w; or give one in TOWLINE_KEY", err)
				}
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
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The relay is running (quota: %s). Ctrl-C stops it. "+
					"To share a folder through it:\n\n  TOWLINE_KEY=%s towline up DIR --url %s\n",
					quota, server.Key(), server.URL())
			}
			if err == nil {
				<-cmd.Context().Done()
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&settings.Listen, "listen", "127.0.0.1:0", "the `address` to listen on; port 0 is any free one")
	flags.StringVar(&settings.Key, "key", "",
		"the `key` that clients must present (default: a random one, kept in the state directory)")
	flags.Var(config.Choice(&quota, "none", "free", "pro", "team"), "quota", "enforce the limits of this Supabase plan")
	flags.BoolVar(&asJSON, "json", false, `print {"event":"ready","url":…,"key":…}`)
	return cmd
}

// savedRelayKey returns this user's key for relays, and makes it the first time.
func savedRelayKey() (string, error) {
	dir, err := statefile.Dir()
	if err != nil {
		return "", err
	}
	var saved struct {
		Version int    `json:"version"`
		Key     string `json:"key"`
	}
	path := filepath.Join(dir, "relay.json")
	err = statefile.Load(path, 1, &saved)
	if errors.Is(err, fs.ErrNotExist) {
		saved.Version, saved.Key = 1, "relay_"+rand.Text()
		err = statefile.Save(path, saved)
	}
	return saved.Key, err
}
