package relay

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

// isAccessToken is false for what clients send when they have no user's token.
func (r *Relay) isAccessToken(token string) bool {
	return token != "" && !strings.HasPrefix(token, "sb_") && !r.isKey(token)
}

// authorizeLocked lets m stay until token expires, or returns Supabase's code
// and text for why not.
func (m *member) authorizeLocked(token string) (code, text string) {
	r := m.socket.relay
	denied := "You do not have permissions to read from this Channel topic: " + m.name()
	if !r.isAccessToken(token) {
		if m.room.private {
			return "Unauthorized", denied
		}
		return "", ""
	}
	claims, err := r.parseToken(token)
	if errors.Is(err, jwt.ErrTokenMalformed) {
		return "MalformedJWT", "The token provided is not a valid JWT"
	}
	if err != nil {
		return "JwtSignatureError", "Failed to validate JWT signature"
	}
	expiry, known := realtime.TokenExpiry(token)
	switch {
	case !known || claims["role"] == nil:
		return "InvalidJWTToken", "Fields `role` and `exp` are required in JWT"
	case !time.Now().Before(expiry):
		return "InvalidJWTToken", expiredText(expiry)
	case m.room.private && r.config.Authorize != nil && !r.config.Authorize(m.name(), claims):
		return "Unauthorized", denied
	}

	if m.expiry != nil {
		m.expiry.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(expiry), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if m.expiry == timer {
			m.shutDownLocked(expiredText(expiry))
		}
	})
	m.expiry = timer
	return "", ""
}

// explainWrongKey returns what Supabase would say of a key that is not the project's.
func (r *Relay) explainWrongKey(key string) string {
	_, err := r.parseToken(key)
	if errors.Is(err, jwt.ErrTokenMalformed) {
		return "The token provided is not a valid JWT"
	}
	if err == nil && hasExpired(key) {
		return "Token has expired"
	}
	return "Failed to validate JWT signature"
}

func hasExpired(token string) bool {
	expiry, known := realtime.TokenExpiry(token)
	return known && !time.Now().Before(expiry)
}

func (r *Relay) parseToken(token string) (jwt.MapClaims, error) {
	if len(token) > realtime.MaxToken {
		return nil, jwt.ErrTokenMalformed
	}
	claims := jwt.MapClaims{}
	parser := jwt.NewParser(jwt.WithoutClaimsValidation(), jwt.WithValidMethods([]string{"HS256", "HS384", "HS512"}))
	if r.config.JWTSecret == nil {
		_, _, err := parser.ParseUnverified(token, claims)
		return claims, err
	}
	_, err := parser.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return r.config.JWTSecret, nil })
	return claims, err
}

func expiredText(expiry time.Time) string {
	return fmt.Sprintf("Token has expired %d seconds ago", int(time.Since(expiry).Seconds()))
}
