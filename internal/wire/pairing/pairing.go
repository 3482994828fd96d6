// Package pairing reads and writes the one string that joins an agent to a
// daemon. It names a Realtime server and a session, and holds the secret that
// seals the link. It never carries rules. docs/link.md gives the format.
//
// A Pairing prints without its secret under fmt, JSON and the loggers built on
// them. Only [Pairing.Encode] reveals it.
package pairing

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// Limits on the fields, in bytes.
const (
	maxURL     = 1024
	maxKey     = 4096
	maxSession = 128
	maxLabel   = 128
)

// Secret is the key that both ends of a sealed link share.
type Secret [32]byte

// NewSecret returns a random secret.
func NewSecret() (secret Secret) {
	rand.Read(secret[:])
	return secret
}

// Format hides the secret from every fmt verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "(secret)") }

// MarshalText hides the secret from JSON. To store one, store [Pairing.Encode].
func (Secret) MarshalText() ([]byte, error) { return []byte("(secret)"), nil }

// Pairing is all that either side needs to find the other.
type Pairing struct {
	// URL is a Supabase project's or a relay's, and Key its public API key.
	URL, Key string
	Session  string
	Secret   Secret
	// Private means that the channel is private, so that joining needs a token.
	Private bool
	// Plain means that the daemon speaks plain JSON, and Secret is unused.
	Plain bool
	// Label is what the agent's server calls itself, if anything. Nothing vouches for it.
	Label string
}

// Mint returns a pairing with a new secret. An empty session gets a random name.
func Mint(serverURL, key, session string) (Pairing, error) {
	if session == "" {
		session = strings.ToLower(rand.Text())
	}
	p := Pairing{URL: strings.TrimSpace(serverURL), Key: strings.TrimSpace(key), Session: session, Secret: NewSecret()}
	if err := p.Validate(); err != nil {
		return Pairing{}, err
	}
	return p, nil
}

// Topic returns the name of the session's channel.
func (p Pairing) Topic() string { return "sandbox:" + p.Session }

// Loopback reports whether the server is on this machine.
func (p Pairing) Loopback() bool {
	server, err := url.Parse(p.URL)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(server.Hostname())
	return realtime.IsLocalhost(server.Hostname()) || (err == nil && address.IsLoopback())
}

// String describes the pairing without its secret.
func (p Pairing) String() string { return fmt.Sprintf("session %s at %s", p.Session, p.URL) }

var sessionName = lazy.Regexp(`^[A-Za-z0-9._:@-]+$`)

// Validate reports why the pairing could not be used, or should not be shared.
func (p Pairing) Validate() error {
	if len(p.URL) > maxURL {
		return fmt.Errorf("the server's URL has %d bytes and the limit is %d", len(p.URL), maxURL)
	}
	// No error quotes the URL, which may be a key in the wrong place.
	if _, err := realtime.SocketURL(p.URL); err != nil {
		return err
	}
	server, err := url.Parse(p.URL)
	switch {
	case err != nil:
		return errors.New("the server's URL has white space around it")
	case server.Query().Has("apikey"):
		return errors.New(
			"the server's URL holds a key, which would show in logs; remove its apikey, and give the key by itself")
	case len(p.Session) > maxSession || !sessionName().MatchString(p.Session):
		return fmt.Errorf("the session name %.80q must be 1 to %d letters, digits and the signs . _ : @ -", p.Session,
			maxSession)
	case len(p.Key) > maxKey:
		return fmt.Errorf("the API key has %d bytes and the limit is %d", len(p.Key), maxKey)
	case len(p.Label) > maxLabel:
		return fmt.Errorf("the label has %d bytes and the limit is %d", len(p.Label), maxLabel)
	case !utf8.ValidString(p.Label) || strings.ContainsFunc(p.Label, unicode.IsControl):
		return errors.New("the label must be one line of UTF-8 text")
	case p.Secret == Secret{}:
		return errors.New("the pairing has no secret")
	case p.Plain && !p.Private && !p.Loopback():
		return errors.New("plain mode lets anyone on the channel read and send requests, " +
			"so it needs a private channel or a relay on this machine")
	}
	return realtime.CheckKey(p.Key)
}
