// Package auth issues and checks the gateway's tokens, and says who a caller is.
package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/protocol"
)

// Role says how far a caller reaches.
type Role string

// The roles.
const (
	User   Role = "user"   // their own sessions
	Viewer Role = "viewer" // the same, only to read
	Admin  Role = "admin"  // everyone's
)

// audience keeps out the tokens of another service that shares JWT_SECRET.
const audience = "towline-gateway"

// maxToken bounds a token's bytes. Its JSON is decoded before its signature is checked.
const maxToken = 8 << 10

// Caller is who sent a request. Its zero value reaches nothing.
type Caller struct {
	User string
	Role Role
	// HasAdminKey is set, and nothing else is, for a bearer of the admin key.
	HasAdminKey bool
	// Key is the request's Idempotency-Key, if any.
	Key string
}

// Sees reports whether the caller may know of what the user owner has.
func (c Caller) Sees(owner string) bool {
	return c.Role == Admin || (c.User != "" && c.User == owner)
}

type callerKey struct{}

// With returns a context that carries the caller.
func With(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// From returns the caller that [With] stored.
func From(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// Authority holds the gateway's two secrets.
type Authority struct {
	// AdminKey may be empty, and then nobody holds it.
	AdminKey string
	Secret   []byte
	// Life is the longest that an issued token lasts.
	Life time.Duration
}

type claims struct {
	jwt.RegisteredClaims
	Role Role `json:"role"`
}

// Validate implements [jwt.ClaimsValidator].
func (c claims) Validate() error {
	if c.Role != User && c.Role != Viewer && c.Role != Admin {
		return protocol.Errorf(protocol.BadRequest, "there is no role %.32q; use user, viewer or admin", c.Role)
	}
	if c.Subject == "" {
		return protocol.Errorf(protocol.BadRequest, `the field "user_id" is missing`)
	}
	return CheckName("user_id", c.Subject)
}

// CheckName refuses a name that is too long, or is not one line of text.
func CheckName(field, name string) error {
	if len(name) > protocol.MaxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return protocol.Errorf(protocol.BadRequest,
			"%s must be UTF-8 text of at most %d bytes, without control characters", field, protocol.MaxName)
	}
	return nil
}

// IsAdminKey compares in constant time. Hashing hides the key's length too.
func (a Authority) IsAdminKey(bearer string) bool {
	got, want := sha256.Sum256([]byte(bearer)), sha256.Sum256([]byte(a.AdminKey))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && a.AdminKey != ""
}

// Issue signs a token, and returns how long it lasts. An empty role is User, and
// a life that is zero or too long is a.Life.
func (a Authority) Issue(user string, role Role, life time.Duration) (string, time.Duration, error) {
	if life < 0 {
		return "", 0, protocol.Errorf(protocol.BadRequest, `the field "expires_in" cannot be negative`)
	}
	life = min(cmp.Or(life, a.Life), a.Life)
	now := time.Now()
	content := claims{Role: cmp.Or(role, User), RegisteredClaims: jwt.RegisteredClaims{
		Subject: user, Audience: jwt.ClaimStrings{audience},
		IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(life)),
	}}
	if err := content.Validate(); err != nil {
		return "", 0, err
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, content).SignedString(a.Secret)
	return token, life, err
}

var parser = jwt.NewParser(
	jwt.WithValidMethods([]string{"HS256"}),
	jwt.WithExpirationRequired(),
	jwt.WithAudience(audience),
)

// Verify returns the caller that a token names.
func (a Authority) Verify(token string) (Caller, error) {
	if len(token) > maxToken {
		return Caller{}, protocol.Errorf(protocol.PermissionDenied,
			"the token has %d bytes and the limit is %d", len(token), maxToken)
	}
	var content claims
	_, err := parser.ParseWithClaims(token, &content, func(*jwt.Token) (any, error) { return a.Secret, nil })
	problem := "the token is not valid"
	switch {
	case err == nil:
		return Caller{User: content.Subject, Role: content.Role}, nil
	case token == "":
		problem = `the header "Authorization: Bearer TOKEN" is missing`
	case errors.Is(err, jwt.ErrTokenExpired):
		problem = "the token has expired"
	case a.IsAdminKey(token):
		problem = "the admin key only issues tokens"
	}
	return Caller{}, protocol.Errorf(protocol.PermissionDenied,
		"%s; get a token from POST /api/v1/auth/token", problem)
}
