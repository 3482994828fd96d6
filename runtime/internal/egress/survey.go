package egress

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	// surveyTimeout bounds each step of the survey, so that a machine that is offline still starts.
	surveyTimeout = 5 * time.Second
	// maxIndexConfig is far above the few lines of a cargo index's config.json.
	maxIndexConfig = 64 << 10
)

// SurveyRegistries learns what only the network can tell: where cargo's indexes keep their crates,
// and which registries will be refused. Call it once, before the Proxy serves.
func (p *Proxy) SurveyRegistries(ctx context.Context, owner toolchain.Owner) {
	p.allowCrateHosts(ctx, owner)
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	r := &p.Settings().registries
	failures := make([]error, len(r.hosts))
	var looking sync.WaitGroup
	for i, host := range r.hosts {
		if !host.isLoopback() && slices.Index(r.hosts, host) == i {
			looking.Go(func() { _, failures[i] = p.vet(ctx, host) })
		}
	}
	looking.Wait()
	r.private = map[target]target{}
	for i, err := range failures {
		if refused, ok := errors.AsType[*refusedError](err); ok {
			r.private[r.hosts[i]] = refused.private
		}
	}
}

func (p *Proxy) allowCrateHosts(ctx context.Context, owner toolchain.Owner) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	r := &p.Settings().registries
	for _, index := range r.cargoIndexes {
		host, err := p.crateHost(ctx, owner, index)
		if _, refused := errors.AsType[*refusedError](err); refused {
			continue // the survey goes on to say so
		}
		if err != nil {
			r.notes = append(r.notes, fmt.Sprintf("The cargo index at %s did not say where its crates are (%v). "+
				"If that is another host, it needs --allow-host, and the first refusal names it.", index, err))
			continue
		}
		// The index is not the owner, so it cannot open an address of this machine or its network.
		if _, literal := host.addr(); (literal || host.isLoopback()) && !p.allows(host) {
			r.notes = append(r.notes, fmt.Sprintf("The crates of the index at %s will be refused, since it keeps "+
				"them at a bare address. To allow that, add --allow-host %s.", index, host))
			continue
		}
		r.hosts = append(r.hosts, host)
		if !p.allows(host) {
			p.Settings().allow(pattern{target: host})
		}
	}
}

// crateHost asks a sparse index, by the way that the sandbox would take.
func (p *Proxy) crateHost(ctx context.Context, owner toolchain.Owner, index string) (target, error) {
	request, err := http.NewRequest(http.MethodGet, strings.TrimSuffix(index, "/")+"/config.json", nil)
	if err != nil {
		return target{}, err
	}
	host, _ := webTarget(request.URL) // it has been read before
	way := route{target: host, addrs: loopbackAddrs(host.port)}
	if !host.isForwarded() {
		way, err = p.plan(ctx, request.URL.Scheme, host)
	}
	if err != nil {
		return target{}, err
	}
	transport := p.newTransport()
	defer transport.CloseIdleConnections()
	transport.TLSClientConfig = &tls.Config{RootCAs: ownerRoots(owner)}
	response, err := transport.RoundTrip(request.WithContext(context.WithValue(ctx, routeKey{}, way)))
	if err != nil {
		return target{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return target{}, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	var config struct {
		Downloads string `json:"dl"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxIndexConfig)).Decode(&config) // the URL is then empty
	if downloads, err := url.Parse(config.Downloads); err == nil {
		if host, ok := webTarget(downloads); ok {
			return host, nil
		}
	}
	return target{}, errors.New("its config.json has no URL for them")
}
