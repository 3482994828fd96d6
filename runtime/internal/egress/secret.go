package egress

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/towline-dev/towline/runtime/internal/scrub"
)

const (
	maxSecrets = 64
	// MinSecretLength keeps out values that would turn up by chance in responses, which scrubbing would corrupt.
	MinSecretLength = 8
	// maxSecretLength is above what most servers take in a header.
	maxSecretLength = 16 << 10
	// maxRemembered bounds the values, those replaced or removed included, that are scrubbed.
	maxRemembered = 2 * maxSecrets
	maxUsePath    = 256
)

// Secret is a value that takes the place of Placeholder in the headers of requests to Hosts.
type Secret struct {
	Name, Placeholder, Value string
	// Hosts are patterns as in Config.Allow, but their port is 443 unless they give one.
	Hosts []string
}

// Use is one request that carried a secret.
type Use struct{ Name, Host, Method, Path string }

type secret struct {
	name, placeholder, value string
	hosts                    []pattern
}

func parseSecrets(given []Secret) (secrets []secret, err error) {
	if len(given) > maxSecrets {
		return nil, fmt.Errorf("there are %d secrets, and the limit is %d", len(given), maxSecrets)
	}
	for _, one := range given {
		parsed, err := parseSecret(one)
		if err != nil {
			return nil, fmt.Errorf("--secret %s: %w", one.Name, err)
		}
		secrets = append(secrets, parsed)
	}
	return secrets, nil
}

func parseSecret(given Secret) (secret, error) {
	// A value that was pasted, or read from a file, often ends with a line break.
	s := secret{name: given.Name, placeholder: given.Placeholder, value: strings.TrimSpace(given.Value)}
	switch {
	case s.value == "":
		return s, errors.New("its value is empty")
	case len(s.value) < MinSecretLength:
		return s, fmt.Errorf("its value has fewer than %d bytes, so it could not be told from other text in a "+
			"response; use a longer one, or pass it openly with --env", MinSecretLength)
	case len(s.value) > maxSecretLength:
		return s, fmt.Errorf("its value has more than %d KiB, which is too much for a header", maxSecretLength>>10)
	case strings.ContainsFunc(s.value, unicode.IsControl):
		return s, errors.New("its value has a line break or a control character, which no header can carry; " +
			"a key that programs must read, as for signing, needs --env")
	case len(given.Hosts) == 0:
		return s, errors.New("name the host that may get it, as in NAME@api.example.com")
	}
	for _, text := range given.Hosts {
		host, err := readPattern(text, 443)
		switch {
		case strings.TrimSpace(text) == "*":
			return s, errors.New("a secret cannot go to every host; name those that may get it")
		case err != nil:
			return s, fmt.Errorf("after the @, %w", err)
		case host.subdomains && !strings.Contains(host.host, "."):
			return s, fmt.Errorf("anyone can have a host beneath %s; name a domain", host.host)
		}
		s.hosts = append(s.hosts, host)
	}
	return s, nil
}

func (s secret) goesTo(t target) bool { return matchesAny(s.hosts, t) }

func (s *Settings) hasSecretFor(t target) bool {
	return slices.ContainsFunc(s.secrets, func(one secret) bool { return one.goesTo(t) })
}

// rememberValuesLocked adds to the values that are scrubbed. One that was replaced or removed may still be
// valid, and a host may still echo it.
func (p *Proxy) rememberValuesLocked(next *Settings) {
	for _, s := range next.secrets {
		pair := scrub.Pair{Value: s.value, Placeholder: s.placeholder}
		p.values = slices.DeleteFunc(p.values, func(old scrub.Pair) bool { return old == pair })
		p.values = slices.Insert(p.values, 0, pair)
	}
	p.values = p.values[:min(len(p.values), maxRemembered)]
	p.scrubber = scrub.New(p.values...)
}

// swapSecrets puts the values of t's secrets in the headers of r. It returns what keeps them out of the response.
func (p *Proxy) swapSecrets(ctx context.Context, r *http.Request, t target) *scrub.Scrubber {
	var swaps []string
	var sent []scrub.Pair
	for _, s := range p.Settings().secrets {
		if !carries(r.Header, s.placeholder) {
			continue
		}
		stillGoes := func(now *Settings) bool {
			i := slices.IndexFunc(now.secrets, func(one secret) bool { return one.name == s.name })
			return i >= 0 && now.secrets[i].goesTo(t)
		}
		if !s.goesTo(t) || !p.permits(ctx, stillGoes) {
			continue
		}
		swaps = append(swaps, s.placeholder, s.value)
		if p.onUse != nil {
			path := r.URL.EscapedPath()
			p.onUse(Use{s.name, t.String(), fmt.Sprintf("%.32s", r.Method), path[:min(len(path), maxUsePath)]})
		}
	}
	if swaps != nil {
		sent = swapHeaders(r.Header, strings.NewReplacer(swaps...))
		// An echo that came in pieces could not be recognised. A server may always answer with the whole.
		r.Header.Del("Range")
		r.Header.Del("If-Range")
	}
	p.mu.Lock()
	scrubber := p.scrubber
	p.mu.Unlock()
	return scrubber.With(sent...)
}

// swapHeaders returns each encoded Basic credential that it changed, with what the client had sent.
func swapHeaders(header http.Header, swap *strings.Replacer) (sent []scrub.Pair) {
	for name, values := range header {
		for i, value := range values {
			values[i] = swap.Replace(value)
			// A request has one set of credentials. Each costs the scrubber time, so no more are swapped.
			if name != "Authorization" || i > 0 {
				continue
			}
			encoded, credentials := basicCredentials(value)
			if swapped := swap.Replace(credentials); swapped != credentials {
				swapped = base64.StdEncoding.EncodeToString([]byte(swapped))
				values[i] = "Basic " + swapped
				sent = append(sent, scrub.Pair{Value: swapped, Placeholder: encoded})
			}
		}
	}
	return sent
}

// basicCredentials returns "" for a header of another scheme.
func basicCredentials(authorization string) (encoded, decoded string) {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	encoded = strings.TrimSpace(encoded)
	credentials, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return "", ""
	}
	return encoded, string(credentials)
}

func carries(header http.Header, placeholder string) bool {
	for _, values := range header {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, placeholder) }) {
			return true
		}
	}
	_, credentials := basicCredentials(header.Get("Authorization"))
	return strings.Contains(credentials, placeholder)
}

// noteStrayPlaceholders tells the agent of those that r still carries. The host will only say that the key is wrong.
func (p *Proxy) noteStrayPlaceholders(r *http.Request, t target) {
	for _, s := range p.Settings().secrets {
		if carries(r.Header, s.placeholder) || strings.Contains(r.URL.RequestURI(), s.placeholder) {
			_ = p.record("secret "+s.name, "A request to %s carried the placeholder of %s and not its value. The value "+
				"goes in headers, never in a URL, and only to %s, by HTTPS unless that is loopback.", t, s.name, joinPatterns(s.hosts))
		}
	}
}

func joinPatterns(patterns []pattern) string {
	var texts []string
	for _, one := range patterns {
		texts = append(texts, one.String())
	}
	return strings.Join(texts, ", ")
}
