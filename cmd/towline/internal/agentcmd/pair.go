package agentcmd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

func pairCommand() *cobra.Command {
	var config agentlink.PairingConfig
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "pair",
		Short: "Mint a pairing for an owner to give to `towline up --pair`",
		Long: `Prints a new pairing, and contacts no server. Keep it as you would a password, and mint one
for each folder. The owner pastes it into towline up --pair, and sees the label as your own claim.`,
		Example: `  towline pair --url https://PROJECT.supabase.co --key sb_publishable_... --label "Acme Coder"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.URL = cmp.Or(config.URL, os.Getenv("SUPABASE_URL"))
			config.Key = cmp.Or(config.Key, os.Getenv("SUPABASE_KEY"))
			if config.URL == "" || config.Key == "" {
				return errors.New("a pairing needs both --url and --key (or SUPABASE_URL and SUPABASE_KEY)")
			}
			text, err := agentlink.Mint(config)
			if err != nil {
				return err
			}
			if !asJSON {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), text)
				return err
			}
			minted, err := pairing.Parse(text)
			if err != nil {
				return err
			}
			out := json.NewEncoder(cmd.OutOrStdout())
			return out.Encode(map[string]string{"pairing": text, "session": minted.Session})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.URL, "url", "", "the `URL` of a Supabase project or a relay (default: SUPABASE_URL)")
	flags.StringVar(&config.Key, "key", "", "its public `key` (default: SUPABASE_KEY)")
	flags.StringVar(&config.Label, "label", "", "the `text` by which the owner is to know your server")
	flags.StringVar(&config.Session, "session", "", "use the channel sandbox:`NAME` (default: a random name)")
	flags.BoolVar(&config.Private, "private", false, "use a private channel, which both sides need a token to join")
	flags.BoolVar(&asJSON, "json", false, "print JSON with the pairing and the session's name")
	return cmd
}
