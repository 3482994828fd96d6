package agentlink

import (
	"strings"

	"github.com/towline-dev/towline/internal/wire/pairing"
)

// PairingConfig says where a new session is to meet.
type PairingConfig struct {
	// URL is the Supabase project's or the relay's.
	URL string
	// Key is the project's publishable or anon key. A secret or service-role key
	// is refused, because the pairing hands it to the owner.
	Key string
	// Session names the session. Leave it empty for a random name.
	Session string
	// Private uses a private channel, which both sides need a token to join.
	Private bool
	// Label names your server to the owner, in up to 128 bytes. They see it marked as your own claim.
	Label string
}

// Mint returns a pairing with a new secret, for an owner to give to
// `towline up --pair`. Keep it as you would a password. [WithWait] or
// [Client.WaitOnline] waits for the owner's daemon to appear.
func Mint(config PairingConfig) (string, error) {
	p, err := pairing.Mint(config.URL, config.Key, config.Session)
	if err != nil {
		return "", err
	}
	p.Private = config.Private
	p.Label = strings.TrimSpace(config.Label)
	if err := p.Validate(); err != nil {
		return "", err
	}
	return p.Encode(), nil
}
