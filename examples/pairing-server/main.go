// Command pairing-server is the part of a web service that pairs its users'
// machines. It mints a pairing for each user, and holds all of their sessions on
// shared sockets and within one message quota.
//
//	export SUPABASE_URL=… SUPABASE_KEY=… USERS=ada:a-long-password
//	go run ./pairing-server
//	curl -u ada -X POST localhost:8080/pairing | towline up --pair
//	curl -u ada localhost:8080/files
//
// USERS stands in for your own sign-in. Pairings live in memory here; a real
// service stores them as it would passwords, and calls Hub.Open again at start.
package main

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/agentlink"
)

// patience bounds how long a request waits for a user's machine.
const patience = 30 * time.Second

func main() {
	s := &server{
		project:   agentlink.PairingConfig{URL: os.Getenv("SUPABASE_URL"), Key: os.Getenv("SUPABASE_KEY")},
		users:     strings.Split(os.Getenv("USERS"), ","),
		hub:       agentlink.NewHub(),
		sandboxes: map[string]*agentlink.Client{},
	}
	if _, err := agentlink.Mint(s.project); err != nil {
		log.Fatal("SUPABASE_URL and SUPABASE_KEY: ", err)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /pairing", s.signedIn(s.pair))
	mux.Handle("DELETE /pairing", s.signedIn(s.unpair))
	mux.Handle("GET /files", s.signedIn(s.listFiles))
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	handler := http.NewCrossOriginProtection().Handler(mux)
	log.Fatal((&http.Server{Handler: handler, ReadTimeout: patience}).Serve(listener))
}

type server struct {
	project agentlink.PairingConfig
	users   []string // each "name:password"
	hub     *agentlink.Hub

	mu        sync.Mutex
	sandboxes map[string]*agentlink.Client // by user
}

func (s *server) signedIn(handle func(ctx context.Context, w http.ResponseWriter, user string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		for _, known := range s.users {
			if subtle.ConstantTimeCompare([]byte(known), []byte(user+":"+password)) == 1 {
				ctx, cancel := context.WithTimeout(r.Context(), patience)
				defer cancel()
				if err := handle(ctx, w, user); err != nil {
					http.Error(w, err.Error(), http.StatusBadGateway)
				}
				return
			}
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="example"`)
		http.Error(w, "sign in first", http.StatusUnauthorized)
	}
}

// pair gives the user a new pairing. Their daemon may appear at any time after.
func (s *server) pair(_ context.Context, w http.ResponseWriter, user string) error {
	pairing, err := agentlink.Mint(s.project)
	if err != nil {
		return err
	}
	sandbox, err := s.hub.Open(pairing, agentlink.WithStateFunc(func(state agentlink.State, _ error) {
		log.Printf("%s's machine is %s", user, state)
	}))
	if err != nil {
		return err
	}
	if earlier := s.swap(user, sandbox); earlier != nil {
		earlier.Close()
	}
	w.Header().Set("Cache-Control", "no-store")
	fmt.Fprintln(w, pairing)
	return nil
}

// unpair forgets the user's machine, and has its daemon forget the pairing too.
func (s *server) unpair(ctx context.Context, _ http.ResponseWriter, user string) error {
	sandbox := s.swap(user, nil)
	if sandbox == nil {
		return nil
	}
	defer sandbox.Close()
	return sandbox.Unpair(ctx)
}

func (s *server) swap(user string, sandbox *agentlink.Client) (earlier *agentlink.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier, s.sandboxes[user] = s.sandboxes[user], sandbox
	return earlier
}

// listFiles stands where your agent would run.
func (s *server) listFiles(ctx context.Context, w http.ResponseWriter, user string) error {
	s.mu.Lock()
	sandbox := s.sandboxes[user]
	s.mu.Unlock()
	if sandbox == nil {
		http.Error(w, "no machine is paired; POST /pairing first", http.StatusNotFound)
		return nil
	}
	entries, err := sandbox.ReadDir(ctx, ".")
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(entries)
}
