package agentlink

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/towline-dev/towline/internal/wire/direct"
)

// DirectPath is where [Hub.DirectHandler] must be served, since daemons ask for no other path.
const DirectPath = direct.Path

// WithDirectURL offers daemons a direct path, on which calls take one hop and no
// quota. url is where they reach this hub's [Hub.DirectHandler], such as
// wss://agent.example.com. Each replica of a server needs its own host or port.
//
// Unless its owner allows more, a daemon dials only wss at a public address.
// Calls go through Realtime until it has, and whenever the path fails. Plain
// mode has no direct path. An empty url offers none.
func WithDirectURL(url string) Option { return func(s *settings) { s.directURL = url } }

// DirectHandler returns the handler for [DirectPath], which takes the WebSockets
// that daemons open after [WithDirectURL]. It needs HTTP/1.1, and no
// authentication in front: a stranger's request is refused after one lookup.
func (h *Hub) DirectHandler() http.Handler { return &h.acceptor }

// directAddress returns nil if the settings offer no direct path.
func (h *Hub) directAddress(s settings) (*url.URL, error) {
	if s.directURL == "" {
		return nil, nil
	}
	if h.solitary {
		return nil, errors.New("WithDirectURL needs a hub whose DirectHandler is served; use NewHub and Hub.Connect")
	}
	return direct.ParseURL(s.directURL)
}
