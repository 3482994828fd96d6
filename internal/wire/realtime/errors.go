package realtime

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Why a channel is down. [State.Err] wraps one of these where one fits.
var (
	// ErrUnreachable covers the network, the proxy, TLS and a lost connection.
	ErrUnreachable = errors.New("cannot reach the Realtime server")
	// ErrKeyRefused means that the server answered and did not accept the key.
	ErrKeyRefused = errors.New("the Realtime server refused the key")
	// ErrUnauthorized means that the key is good, but the token or the
	// project's policy keeps this client out of the channel.
	ErrUnauthorized = errors.New("not authorized to join the channel")
	// ErrNoToken means that the token source failed.
	ErrNoToken = errors.New("cannot get an access token")
	// ErrOverQuota covers the limits on connections and joins.
	ErrOverQuota = errors.New("the Realtime project is over its quota")
	// ErrNotReady means a refusal that usually passes within seconds, as on a
	// project that is just waking.
	ErrNotReady = errors.New("the Realtime server cannot take the channel just now")
	// ErrClosed means that the channel or its client was closed.
	ErrClosed = errors.New("the channel is closed")
)

// The server's objections, for [ChannelConfig.OnObjection].
var (
	// ErrTooManyMessages also closes the channel, and does so again at each
	// delivery until the project's 60-second average has fallen.
	ErrTooManyMessages = errors.New("the Realtime project is over its limit of messages per second")
	// ErrPayloadTooLarge means that one broadcast was dropped.
	ErrPayloadTooLarge = errors.New("a broadcast is larger than the Realtime project allows")
)

// Why a broadcast was not sent.
var (
	ErrNotJoined = errors.New("the channel is not joined")
	ErrNoBinary  = errors.New("the Realtime server does not carry binary broadcasts")
)

// errSocketExpired ends a join that has no token of its own, once the socket's has expired. Supabase's gateway
// swaps a publishable key for a token that lasts a day, and the server leaves the useless socket open.
var errSocketExpired = fmt.Errorf("%w: the socket's own token has expired, and a new socket will follow", ErrNotReady)

// passingRefusals are the server's codes for a fault on its own side, which a later join may not meet.
var passingRefusals = []string{
	"MissingPartition", "InitializingProjectConnection", "UnableToConnectToProject", "RealtimeRestarting",
	"IncreaseConnectionPool", "DatabaseLackOfConnections", "DatabaseConnectionRateLimitReached",
	"QueryCanceled", "TimeoutOnRpcCall", "ErrorOnRpcCall",
}

// maxQuoted is the most bytes of a server's words that an error repeats.
const maxQuoted = 300

// channelError explains a refused join or a close, from the server's reason.
func channelError(reason string, secrets ...string) error {
	has := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(reason, word) {
				return true
			}
		}
		return false
	}
	quoted := quoteServer(reason, secrets...)
	code, _, _ := strings.Cut(reason, ":")
	switch {
	case slices.Contains(passingRefusals, code):
		return fmt.Errorf("%w: it said %s", ErrNotReady, quoted)
	case has("Too many messages"):
		return ErrTooManyMessages
	case has("Too many", "RateLimit", "rate limit"):
		return fmt.Errorf("%w: the server said %s", ErrOverQuota, quoted)
	case has("PrivateOnly"):
		return fmt.Errorf("%w: this project allows only private channels; use one, with an access token",
			ErrUnauthorized)
	case has("JWT", "Jwt", "Token has expired"):
		return fmt.Errorf("%w: the server said %s; check that the access token is current and from this project",
			ErrUnauthorized, quoted)
	case has("Unauthorized", "permissions"):
		return fmt.Errorf("%w: the server said %s; a private channel needs an access token, "+
			"and a policy on realtime.messages that admits its user", ErrUnauthorized, quoted)
	case reason == "":
		return errors.New("the Realtime server closed the channel")
	default:
		return fmt.Errorf("the Realtime server closed the channel, saying %s", quoted)
	}
}

// quoteServer makes a server's words safe for a terminal or a log. Gateways
// like to echo the request, secrets included.
func quoteServer(text string, secrets ...string) string {
	text = redact(text, secrets...)
	if len(text) > maxQuoted {
		text = text[:maxQuoted] + "…"
	}
	return fmt.Sprintf("%q", text)
}

func redact(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[secret]")
		}
	}
	return text
}
