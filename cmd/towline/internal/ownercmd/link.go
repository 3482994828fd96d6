//go:build linux

package ownercmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/internal/wire/supaauth"
)

// linkOptions say how the agent reaches the daemon.
type linkOptions struct {
	url, key, session                 string
	pair, plain, private              bool
	tokenCommand, refreshFile, caFile string
	// fromServer means that choose picked a pairing that the agent's server minted.
	fromServer bool
}

func (o *linkOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.url, "url", "",
		"the `URL` of a Supabase project or a relay (default: SUPABASE_URL, else a relay on loopback)")
	flags.StringVar(&o.key, "key", "", "its public `key` (default: SUPABASE_KEY)")
	flags.StringVar(&o.session, "session", "", "use the channel sandbox:`NAME` (default: a random name)")
	flags.BoolVar(&o.pair, "pair", false,
		"read a pairing that the agent's server made, from a prompt or stdin, and remember it")
	flags.BoolVar(&o.plain, "plain", false, "speak plain JSON that anyone on the channel can read and send")
	flags.BoolVar(&o.private, "private", false, "join a private channel, which needs one of the next two options")
	flags.StringVar(&o.tokenCommand, "token-command", "",
		"a `command` that prints a current access token; it runs in /")
	flags.StringVar(&o.refreshFile, "refresh-token-file", "",
		"a `file` with a Supabase Auth refresh token, which is kept up to date")
	flags.StringVar(&o.caFile, "ca-file", "", "a PEM `file` of more certificate authorities to trust")
}

// connection is the pairing that `up` serves, with the relay that it started for it.
type connection struct {
	pairing pairing.Pairing
	saved   session.Link
	relay   *relay.Relay
	// changed means that the session had another pairing before.
	changed bool
}

func (c *connection) close() {
	if c.relay != nil {
		c.relay.Close()
	}
}

// choose picks the pairing: the one given, else one remembered from the agent's
// server, else the session's own on the named server or a loopback relay.
func (o *linkOptions) choose(s session.Session, given *pairing.Pairing) (c *connection, err error) {
	c = new(connection)
	c.saved, err = s.Link()
	if err != nil {
		return nil, err
	}
	var last pairing.Pairing
	if c.saved.Pairing != "" {
		last, err = pairing.Parse(c.saved.Pairing)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Path("link.json"), err)
		}
	}
	switch {
	case given != nil && (o.url != "" || o.key != "" || o.session != ""):
		return nil, errors.New("a pairing names its own server and session; " +
			"leave out --url, --key and --session, or --pair")
	case given != nil:
		c.pairing, c.saved.Given = *given, true
	case c.saved.Given && o.url == "" && o.session == "":
		c.pairing = last
	default:
		if c.saved.Given {
			last = pairing.Pairing{} // its secret is known to that server
		}
		if err := o.mint(c, last); err != nil {
			c.close()
			return nil, err
		}
	}
	if o.plain && !c.pairing.Plain {
		return nil, errors.New("the pairing from the agent's server is for a sealed link; " +
			"leave out --plain, or name a server with --url")
	}
	if c.pairing.Plain && !o.plain {
		return nil, errors.New("the pairing from the agent's server is for plain mode, " +
			"which encrypts nothing and cannot be revoked; give --plain to accept that")
	}
	c.pairing.Private = c.pairing.Private || o.private
	c.changed = c.saved.Pairing != "" && c.saved.Pairing != c.pairing.Encode() && given == nil
	c.saved.Pairing = c.pairing.Encode()
	o.fromServer = c.saved.Given
	return c, nil
}

func (o *linkOptions) mint(c *connection, last pairing.Pairing) (err error) {
	url := strings.TrimSpace(cmp.Or(o.url, os.Getenv("SUPABASE_URL")))
	key := strings.TrimSpace(cmp.Or(o.key, os.Getenv("SUPABASE_KEY")))
	if (url == "") != (key == "") {
		return errors.New("a server needs both --url and --key (or SUPABASE_URL and SUPABASE_KEY); " +
			"give neither for a relay on loopback")
	}
	if url == "" {
		c.relay, err = relay.Start(relay.Config{Listen: c.saved.RelayAddress, Key: c.saved.RelayKey})
		if err != nil {
			// Another program may have taken the port since the last start.
			c.relay, err = relay.Start(relay.Config{})
		}
		if err != nil {
			return err
		}
		url, key = c.relay.URL(), c.relay.Key()
		address, err := realtime.SocketURL(url)
		if err != nil {
			return err
		}
		c.saved.RelayAddress, c.saved.RelayKey = address.Host, key
	}
	c.pairing, err = pairing.Mint(url, key, cmp.Or(o.session, last.Session))
	if err != nil {
		return err
	}
	c.pairing.Plain, c.saved.Given = o.plain, false
	// A plain pairing is not kept secret, so its secret must never seal a link.
	if c.pairing.Session == last.Session && last.Plain == o.plain {
		c.pairing.Secret = last.Secret
	}
	return nil
}

func (o *linkOptions) daemonLink(p pairing.Pairing) (link daemon.Link, err error) {
	link.Pairing = p.Encode()
	link.Exclusive = o.fromServer
	link.RootCAs, err = realtime.LoadCAs(o.caFile)
	if err != nil {
		return link, err
	}
	switch {
	case o.tokenCommand != "" && o.refreshFile != "":
		err = errors.New("give either --token-command or --refresh-token-file")
	case o.tokenCommand != "":
		link.Token = supaauth.Command(o.tokenCommand)
	case o.refreshFile != "":
		link.Token, err = supaauth.Refresh(supaauth.RefreshConfig{
			URL: p.URL, Key: p.Key, RootCAs: link.RootCAs, Path: o.refreshFile,
		})
	}
	return link, err
}

// describeLabel shows what the agent's server calls itself, as the claim that it is.
func describeLabel(label string) string {
	if label == "" {
		return ""
	}
	quoted := strings.ReplaceAll(safetext.Line(label), `"`, `\"`)
	return `calls itself "` + quoted + `" (its own claim, not verified)`
}
