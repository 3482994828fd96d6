package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

const (
	// hopHeader holds a time, the replicas that have passed the request on, and a signature.
	hopHeader = "Towline-Hop"
	// hopLife bounds a signature's age, and the difference between replicas' clocks.
	hopLife = 5 * time.Minute
)

// hops passes requests between replicas as they came, whatever their protocol. The
// receiver checks the caller's own token again, so a hop grants no access.
type hops struct {
	keys      store.Keys
	self      string
	transport *http.Transport
	counts    *prometheus.CounterVec
	log       zerolog.Logger
}

func newHops(cluster fleet.Cluster, self string, counts *prometheus.CounterVec, log zerolog.Logger) *hops {
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, IdleConnTimeout: time.Minute,
		DialContext:         (&net.Dialer{Timeout: cluster.Lease / 3}).DialContext,
		TLSHandshakeTimeout: cluster.Lease / 3,
		// A command may be silent for long, so only pings can tell that its replica has frozen.
		HTTP2: &http.HTTP2Config{SendPingTimeout: cluster.Lease / 3, PingTimeout: cluster.Lease},
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	counts.WithLabelValues("ok")
	counts.WithLabelValues("failed")
	// Every request for a dead replica's sessions fails until its lease ends.
	log = log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 5 * time.Second})
	return &hops{keys: cluster.Keys, self: self, transport: transport, counts: counts, log: log}
}

// sign ties a hop's header to one request of one caller, and to the replica that it is for.
func sign(key string, r *http.Request, to, signed string) string {
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprintf(mac, "towline hop %q", []string{to, signed, r.Method, r.URL.Path, r.Header.Get("Authorization")})
	return signed + " " + hex.EncodeToString(mac.Sum(nil))
}

// receive returns the trip that a request is on, or nil outside a cluster.
func (h *hops) receive(r *http.Request) (*fleet.Trip, error) {
	if h == nil {
		return nil, nil
	}
	header := r.Header.Get(hopHeader)
	if header == "" {
		return &fleet.Trip{}, nil
	}
	if parts := strings.SplitN(header, " ", 3); len(parts) == 3 {
		sent, _ := strconv.ParseInt(parts[0], 10, 64)
		genuine := slices.ContainsFunc(h.keys.Accepted(), func(key string) bool {
			return hmac.Equal([]byte(header), []byte(sign(key, r, h.self, parts[0]+" "+parts[1])))
		})
		if genuine && time.Since(time.Unix(sent, 0)).Abs() < hopLife {
			return &fleet.Trip{Via: strings.Split(parts[1], ",")}, nil
		}
	}
	// A new replica may have the address of one that has just gone, so this is worth a retry.
	return nil, protocol.Errorf(protocol.Unavailable,
		"the header %s is not from a replica of this cluster, or was meant for another; nothing ran", hopHeader)
}

// serveOrPass serves a request here, unless the fleet says that it belongs elsewhere.
// Only the handler can tell which session a body names, so it has the first try.
func (h *hops) serveOrPass(w http.ResponseWriter, r *http.Request, trip *fleet.Trip, serve handler) error {
	before := w.Header().Clone()
	body := &replayableBody{body: r.Body, trip: trip}
	here := r.WithContext(fleet.WithTrip(r.Context(), trip))
	here.Body = body
	answer := &tripAnswer{ResponseWriter: w, trip: trip}
	err := serve(answer, here)
	next, leaves := trip.Next()
	if !leaves {
		answer.stays() // the error's answer gets the header too
		return err
	}
	for name := range w.Header() {
		if before[name] == nil {
			delete(w.Header(), name)
		}
	}
	return h.pass(w, r, body.replay(), append(trip.Via, h.self), next)
}

// pass returns an error only if it has written nothing.
func (h *hops) pass(w http.ResponseWriter, r *http.Request, body io.Reader, via []string, to store.Replica) error {
	target, err := url.Parse(to.URL)
	if err != nil {
		return err
	}
	var sent atomic.Bool
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	out := r.WithContext(ctx)
	pump := startPump(w, body)
	defer func() { _ = pump.stop() }() // where its error matters, it has been stopped already
	out.Body = pump
	var failure error
	proxy := httputil.ReverseProxy{
		Transport: h.transport, FlushInterval: -1, ErrorLog: stdlog.New(h.log, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = target.Scheme, target.Host, r.URL.RawQuery
			p.Out.Header.Del("Expect") // reading the body answers it here
			claim := fmt.Sprint(time.Now().Unix(), " ", strings.Join(via, ","))
			p.Out.Header.Set(hopHeader, sign(h.keys.Current, r, to.ID, claim))
		},
		ModifyResponse: func(answer *http.Response) error {
			h.counts.WithLabelValues("ok").Inc()
			_ = pump.stop() // the other replica has answered for a body that it found cut short
			for name := range answer.Header {
				delete(w.Header(), name)
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	proxy.ServeHTTP(w, out)
	if failure == nil {
		return nil
	}
	if err := pump.stop(); err != nil {
		return err
	}
	if r.Context().Err() != nil {
		return context.Canceled
	}
	h.counts.WithLabelValues("failed").Inc()
	h.log.Warn().Err(failure).Str("replica", to.ID).Msg("another replica did not answer")
	if !sent.Load() || r.Method == http.MethodGet {
		return protocol.Errorf(protocol.Unavailable, "the session's replica does not answer, so nothing ran; try again")
	}
	return protocol.Errorf(protocol.Interrupted, "the session's replica stopped answering, so the request may or "+
		"may not have run; if it has an Idempotency-Key or an id, sending it again is safe")
}
