//go:build linux

package console

import (
	"encoding/json"
	"net/http"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// maxCall bounds a call's body. It holds a few hundred thousand changes.
const maxCall = 64 << 20

// routes are the console's addresses beneath its token, by their pattern for [http.ServeMux].
// Each view adds its own from an init function, most of them with [addCall].
var routes = map[string]func(*Console, http.ResponseWriter, *http.Request){}

// addCall makes do the answer to call(name, arguments) in the page. The page shows an error's text to the owner.
func addCall[Arguments any](name string, do func(*daemon.Daemon, Arguments) (any, error)) {
	routes["POST /api/"+name] = func(c *Console, w http.ResponseWriter, r *http.Request) {
		var arguments Arguments
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCall)).Decode(&arguments); err != nil {
			http.Error(w, "the call cannot be read: "+safetext.Line(err.Error()), http.StatusBadRequest)
			return
		}
		result, err := do(c.daemon.Load(), arguments)
		if err != nil {
			http.Error(w, safetext.Line(err.Error()), http.StatusConflict)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the page has gone if this fails
	}
}
