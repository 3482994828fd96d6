// Package supaauth gets the access tokens that private channels need: from a
// command's output, or from Supabase Auth with a refresh token.
//
// Each source serves any number of channels from one fetch, and none of its
// errors holds a token.
package supaauth

import (
	"context"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// retryPause keeps many channels from turning one failure into many fetches.
const retryPause = time.Second

// grant is an access token with its dates, which are on this machine's wall
// clock: that one keeps running while the machine sleeps.
type grant struct {
	AccessToken string    `json:"access_token,omitempty"`
	RenewAt     time.Time `json:"renew_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
}

func newGrant(token string, reuse, life time.Duration) grant {
	now := time.Now().UTC()
	return grant{AccessToken: token, RenewAt: now.Add(reuse), ExpiresAt: now.Add(life)}
}

// cached calls fetch one caller at a time, and only when the last grant is due.
// While fetch fails, that grant serves until it expires.
func cached(current grant, fetch func(context.Context) (grant, error)) realtime.TokenSource {
	turn := make(chan struct{}, 1)
	var failure error
	var retryAt time.Time
	return func(ctx context.Context) (string, error) {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return "", ctx.Err()
		}
		if now := time.Now(); !now.Before(current.RenewAt) && !now.Before(retryAt) {
			next, err := fetch(ctx)
			failure = err
			if err == nil {
				current = next
			} else if ctx.Err() == nil {
				retryAt = time.Now().Add(retryPause)
			}
		}
		if failure != nil && !time.Now().Before(current.ExpiresAt) {
			return "", failure
		}
		return current.AccessToken, nil
	}
}

var (
	// oneToken is RFC 6750's form of a bearer token.
	oneToken = lazy.Regexp(`^[A-Za-z0-9._~+/-]+=*$`)
	// secretLike is a run too long to be a word.
	secretLike = lazy.Regexp(`[A-Za-z0-9_-]{20,}[A-Za-z0-9._-]*`)
)

// trim removes what editors and shells put around a token.
func trim(data []byte) string {
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
}

// excerpt makes another program's complaint fit for an error, to be quoted with %q.
func excerpt(text string) string {
	text = secretLike().ReplaceAllString(strings.TrimSpace(text), "[secret]")
	return text[max(len(text)-300, 0):]
}
