package supaauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

const (
	refreshTimeout = 20 * time.Second
	// cancelGrace lets a refresh outlive its caller, since the answer holds the
	// only copy of the next refresh token.
	cancelGrace = 3 * time.Second
	// maxSession is the most bytes in Auth's answer or in the file. A session includes the user's profile.
	maxSession = 1 << 20
)

// RefreshConfig names a project and a signed-in user's session in it.
type RefreshConfig struct {
	// These are as in [realtime.Config].
	URL, Key string
	RootCAs  *x509.CertPool
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)

	// Path is a file that holds a refresh token, alone or as "refresh_token" in
	// a JSON object. It is rewritten, for its owner only, at each rotation.
	Path string
}

// Refresh returns a source that trades the refresh token for access tokens.
// Each refresh token works once, so its successor is saved before the access
// token that came with it is used. A file that cannot be read or rewritten is
// an error now, before any token has been spent.
func Refresh(config RefreshConfig) (realtime.TokenSource, error) {
	endpoint, err := realtime.SocketURL(config.URL)
	if err != nil {
		return nil, err
	}
	base, isProject := strings.CutSuffix(endpoint.Path, "/realtime/v1/websocket")
	if !isProject {
		return nil, errors.New("refreshing a token needs the project's URL, such as https://PROJECT.supabase.co")
	}
	endpoint.Scheme = strings.Replace(endpoint.Scheme, "ws", "http", 1)
	endpoint.Path, endpoint.RawQuery = base+"/auth/v1/token", "grant_type=refresh_token"
	proxy, err := realtime.ProxyFor(endpoint)
	if err != nil {
		return nil, err
	}

	// Saving replaces the file, which would leave a link's target with a spent token.
	path, err := filepath.EvalSymlinks(config.Path)
	if err != nil {
		return nil, fmt.Errorf("read the refresh token file: %w", err)
	}
	stored, err := loadSession(path)
	if err != nil {
		return nil, err
	}
	if err := stored.save(path); err != nil {
		return nil, err
	}
	r := &refresher{endpoint: endpoint, key: config.Key, path: path, client: &http.Client{
		Timeout: refreshTimeout,
		// A redirect would carry the refresh token elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyURL(proxy), DialContext: realtime.DialLocalhost(config.Dial),
			TLSClientConfig: &tls.Config{RootCAs: config.RootCAs}, DisableKeepAlives: true,
		},
	}}
	return cached(stored.grant, r.fetch), nil
}

type refresher struct {
	endpoint  *url.URL
	key, path string
	client    *http.Client
	unsaved   *session // a rotation that the disk would not take yet
}

func (r *refresher) fetch(ctx context.Context) (grant, error) {
	if r.unsaved != nil {
		if err := r.unsaved.save(r.path); err != nil {
			return grant{}, err
		}
		r.unsaved = nil
	}
	// The owner may have signed in again, or another process have rotated.
	stored, err := loadSession(r.path)
	if err != nil || time.Now().Before(stored.RenewAt) {
		return stored.grant, err
	}
	next, err := r.rotate(ctx, stored.RefreshToken)
	if err != nil {
		return grant{}, err
	}
	if err := next.save(r.path); err != nil {
		r.unsaved = &next
		return grant{}, err
	}
	return next.grant, nil
}

func (r *refresher) rotate(caller context.Context, refreshToken string) (session, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	stopWatching := context.AfterFunc(caller, func() { time.AfterFunc(cancelGrace, cancel) })
	defer stopWatching()

	body, _ := json.Marshal(map[string]string{"refresh_token": refreshToken})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return session{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Apikey", r.key)
	response, err := r.client.Do(request)
	if err != nil {
		return session{}, fmt.Errorf("reach Supabase Auth: %w", err)
	}
	defer func() { _ = response.Body.Close() }()

	var answer struct {
		AccessToken  string `json:"access_token"`
		RefreshToken string `json:"refresh_token"`
		ExpiresIn    int32  `json:"expires_in"`
		Description  string `json:"error_description"`
		Msg, Message string
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxSession)).Decode(&answer) // judged by its fields below
	if status := response.StatusCode; status != http.StatusOK {
		said := cmp.Or(answer.Msg, answer.Description, answer.Message)
		said = excerpt(strings.ReplaceAll(said, refreshToken, "[secret]"))
		if status == http.StatusBadRequest {
			return session{}, fmt.Errorf("the refresh token was refused (%q); sign in again and put the new one in %s",
				said, r.path)
		}
		return session{}, fmt.Errorf("the token refresh at %s got HTTP %d %q", r.endpoint.Host, status, said)
	}
	if answer.AccessToken == "" || answer.RefreshToken == "" {
		return session{}, fmt.Errorf("the answer from %s is not a Supabase Auth session", r.endpoint.Host)
	}
	life := time.Duration(answer.ExpiresIn) * time.Second // holds even if the clocks disagree
	if expiry, known := realtime.TokenExpiry(answer.AccessToken); life <= 0 && known {
		life = time.Until(expiry)
	}
	// A channel asks again at half of the life, and should then get a new token.
	return session{RefreshToken: answer.RefreshToken, grant: newGrant(answer.AccessToken, life*2/5, life)}, nil
}
