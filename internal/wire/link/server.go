package link

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// Limits on what a server keeps.
const (
	// maxPeers bounds the connections. One more displaces the quietest, whose
	// client connects again when it next has a call.
	maxPeers = 64
	// maxPending bounds the handshakes that no sealed frame has proved yet.
	maxPending = 128
	// maxServing bounds the large requests that handlers hold, once expanded. More wait as they arrived.
	maxServing = 16 * maxMessage
	// maxServingSmall counts small requests apart, so that large ones cannot hold up a cancel.
	maxServingSmall = 4096
)

// Handler answers a request, which is nil if it could not be decompressed. An
// empty result leaves the call open, for the client to bring to another server.
// It may get a request again, with Stamp.Again set. ctx ends only when the
// secret is replaced.
type Handler func(ctx context.Context, request []byte, stamp Stamp) Message

// ServerConfig describes a server.
type ServerConfig struct {
	Identity
	Handler Handler
	// Mark returns the mark that each frame carries.
	Mark func() Mark
	// OnPeers, if set, gets the number of clients when it changes. It is called
	// in order, and must not close the server.
	OnPeers func(count int)
	// Dial, if set, opens the direct path that a client offers. ctx bounds only the dial. The client is not
	// trusted with its error.
	Dial func(ctx context.Context, offer []byte) (Socket, error)
}

// Server answers calls. It is an [Endpoint], and safe for concurrent use.
type Server struct {
	Meter
	config  ServerConfig
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// unsealed holds welcomes and hints on their way out. When full it drops them.
	unsealed chan addressed
	recount  signal
	// A hint is a packet of kind refused or unknown. Strangers can cause hints,
	// and welcomes by replaying hellos, so both are rationed.
	hints, welcomes *rate.Limiter
	// largeRoom counts the bytes of maxServing, and smallRoom the requests of maxServingSmall.
	largeRoom, smallRoom *semaphore.Weighted

	mu       sync.Mutex
	identity Identity
	trusted  context.Context // ends with the secret
	distrust context.CancelFunc
	up       map[Path]bool // the paths that carry packets now
	pending  []*conn       // oldest first
	peers    map[connID]*peer
	serving  int // handlers that have not returned
	clock    clock
}

// addressed is a packet, and the path that it is to take.
type addressed struct {
	path   Path
	packet []byte
}

// NewServer returns a server that answers on each path that comes up.
func NewServer(config ServerConfig) *Server {
	s := &Server{
		config: config, identity: config.Identity, peers: map[connID]*peer{},
		up: map[Path]bool{}, unsealed: make(chan addressed, maxPeers), recount: newSignal(),
		hints: rate.NewLimiter(4, maxPeers/2), welcomes: rate.NewLimiter(8, maxPeers),
		largeRoom: semaphore.NewWeighted(maxServing), smallRoom: semaphore.NewWeighted(maxServingSmall),
	}
	s.life, s.stop = context.WithCancel(context.Background())
	s.trusted, s.distrust = context.WithCancel(context.Background())
	s.workers.Go(s.run)
	return s
}

// run sends unsealed packets and reports peers, so that Receive never waits for either.
func (s *Server) run() {
	reported := 0
	for {
		select {
		case <-s.life.Done():
			return
		case next := <-s.unsealed:
			s.mu.Lock()
			up, cost := s.up[next.path], s.costLocked(next.path)
			s.mu.Unlock()
			if up {
				s.Count(cost, len(next.packet))
				_ = next.path.Send(s.life, next.packet, false)
			}
		case <-s.recount:
			s.mu.Lock()
			count := s.presentLocked()
			s.mu.Unlock()
			if count != reported && s.config.OnPeers != nil {
				s.config.OnPeers(count)
			}
			reported = count
		}
	}
}

func (s *Server) sendUnsealed(path Path, packet []byte) {
	select {
	case s.unsealed <- addressed{path, packet}:
	default:
	}
}

func (s *Server) announce(path Path) { s.sendUnsealed(path, appendHeader(nil, kindAnnounce, connID{})) }

func (s *Server) hint(path Path, kind byte, id connID) {
	allowed := s.hints.Allow()
	if allowed {
		s.sendUnsealed(path, appendHeader(nil, kind, id))
	}
}

// presentLocked counts the peers that are probably still there.
func (s *Server) presentLocked() (count int) {
	for _, p := range s.peers {
		if !p.absent {
			count++
		}
	}
	return count
}

func (s *Server) costLocked(path Path) int { return path.Budget().Cost(s.presentLocked()) }

// Up implements [Endpoint]. A server takes packets from any number of paths, and answers each client on the path
// of its latest frame.
func (s *Server) Up(path Path) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.up[path] = true
	s.announce(path)
	for _, p := range s.peers {
		p.wake.raise()
	}
}

// Down implements [Endpoint].
func (s *Server) Down(path Path, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.up, path)
}

// Receive implements [Endpoint].
func (s *Server) Receive(path Path, packet []byte) {
	if len(packet) < packetHeader {
		return
	}
	kind, id := packet[1], connID(packet[2:])
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return
	}
	s.Count(s.costLocked(path), len(packet))
	p := s.peers[id]
	pending := slices.IndexFunc(s.pending, func(c *conn) bool { return c.keys.id == id })
	switch {
	case kind == kindHello && p == nil && pending < 0:
		s.helloLocked(path, packet)
	case kind != kindUp:
	case p != nil:
		f, latest := p.open(packet, time.Now())
		if f != nil {
			p.receiveLocked(path, f, latest)
		}
	case pending >= 0:
		f, latest := s.pending[pending].open(packet, time.Now())
		if f != nil {
			s.admitLocked(path, pending).receiveLocked(path, f, latest)
		}
	default:
		s.hint(path, kindUnknown, id)
	}
}

func (s *Server) helloLocked(path Path, packet []byte) {
	g, err := readHello(s.identity, packet, rand.Reader)
	if err != nil {
		s.hint(path, kindRefused, connID(packet[2:]))
		return
	}
	allowed := s.welcomes.Allow()
	if !allowed {
		return
	}
	// A hello can arrive just before its path is reported up, when its traits are not yet known.
	if s.up[path] && !path.Traits().Binary {
		g.terms.binary = false
	}
	welcome, k, err := g.welcome()
	if err != nil {
		return
	}
	if len(s.pending) == maxPending {
		s.pending = slices.Delete(s.pending, 0, 1)
	}
	s.pending = append(s.pending, newConn(k, g.terms))
	s.sendUnsealed(path, welcome)
}

// admitLocked makes a peer of a handshake that has been proved.
func (s *Server) admitLocked(path Path, pending int) *peer {
	c := s.pending[pending]
	s.pending = slices.Delete(s.pending, pending, pending+1)
	if old := s.peers[c.terms.replaces]; old != nil {
		old.dropLocked()
	}
	if len(s.peers) == maxPeers {
		s.quietestLocked().dropLocked()
	}
	p := &peer{
		conn: c, server: s, path: path, room: semaphore.NewWeighted(maxResults),
		wake: newSignal(), turn: newTurn(), standby: make(chan job), stopped: make(chan struct{}),
	}
	p.life, p.stop = context.WithCancel(s.life)
	s.peers[c.keys.id] = p
	s.workers.Go(func() { p.run(p.life) })
	s.recount.raise()
	return p
}

func (s *Server) quietestLocked() *peer {
	peers := slices.Collect(maps.Values(s.peers))
	return slices.MinFunc(peers, func(a, b *peer) int { return a.heard.Compare(b.heard) })
}
