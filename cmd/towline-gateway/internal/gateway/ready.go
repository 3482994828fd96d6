package gateway

import (
	"context"
	"net/http"
	"time"
)

// peerPatience leaves a load balancer's check time to get its own answer.
const peerPatience = 2 * time.Second

func (g *Gateway) serveReady(w http.ResponseWriter, _ *http.Request) error {
	if err := g.service.Fleet.Ready(); err != nil {
		return err
	}
	return writeJSON(w, map[string]string{"status": "ok"})
}

// serveRoutable takes a replica that is not ready out of a load balancer only if that helps. Were
// all to leave in an outage, callers would get a refused connection in place of the reason.
func (g *Gateway) serveRoutable(w http.ResponseWriter, r *http.Request) error {
	sessions := g.service.Fleet
	if err := sessions.Ready(); err != nil {
		if sessions.Status().Draining || g.hops.anyIsReady(r.Context(), sessions.Peers()) {
			return err
		}
	}
	return writeJSON(w, map[string]string{"status": "ok"})
}

func (h *hops) anyIsReady(ctx context.Context, peers []string) bool {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	answers := make(chan bool, len(peers))
	for _, peer := range peers {
		go func() { answers <- h.isReady(ctx, peer) }()
	}
	for range peers {
		if <-answers {
			return true
		}
	}
	return false
}

func (h *hops) isReady(ctx context.Context, peer string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, peer+"/ready", nil)
	if err != nil {
		return false
	}
	res, err := h.transport.RoundTrip(req)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	return res.StatusCode == http.StatusOK
}
