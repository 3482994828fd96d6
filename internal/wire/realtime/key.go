package realtime

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode"

	"github.com/golang-jwt/jwt/v5"
)

// TokenSource returns a current access token. A channel calls it before each
// join, and again whenever half of the token's remaining life has passed.
// Channels call it concurrently, so a costly one should cache.
type TokenSource func(ctx context.Context) (string, error)

// MaxToken is the most bytes in a key or an access token.
const MaxToken = 64 << 10

// CheckKey refuses a key that must not be handed to a peer: a service-role JWT
// or an sb_secret_ key opens the project's whole database.
func CheckKey(key string) error {
	const advice = ", which opens the project's whole database; use the publishable or anon key"
	switch {
	case key == "":
		return errors.New("the Realtime key is missing; use the project's publishable or anon key")
	case len(key) > MaxToken:
		return errors.New("the Realtime key is longer than 64 KiB")
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		return errors.New("the Realtime key has a space, a line break or a character outside ASCII; copy it again")
	case strings.HasPrefix(key, "sb_secret_"), strings.HasPrefix(key, "sbp_"):
		return errors.New("the Realtime key is a secret key" + advice)
	}
	switch claims(key)["role"] {
	case "service_role", "supabase_admin", "postgres":
		return errors.New("the Realtime key is a service-role key" + advice)
	}
	return nil
}

// TokenExpiry returns when a JWT expires, without checking its signature.
func TokenExpiry(token string) (expiry time.Time, known bool) {
	date, err := claims(token).GetExpirationTime()
	if err != nil || date == nil {
		return time.Time{}, false
	}
	return date.Time, true
}

// claims returns what can be read of a JWT's claims, if token is one.
func claims(token string) jwt.MapClaims {
	claims := jwt.MapClaims{}
	// An algorithm that the library lacks is an error that comes after the claims are read.
	_, _, _ = jwt.NewParser(jwt.WithPaddingAllowed()).ParseUnverified(token, claims)
	return claims
}

// untilRenewal is how long to wait before asking for token's successor. Halving
// what remains gives a source that fails, or that caches, many chances.
func untilRenewal(token string) time.Duration {
	expiry, known := TokenExpiry(token)
	if left := time.Until(expiry); known && left > 0 {
		return max(left/2, time.Second)
	}
	return 30 * time.Second // it has no date, or the two clocks disagree
}
