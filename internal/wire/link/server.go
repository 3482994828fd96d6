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

	"github.com/towline-dev/towline/internal/wire/realtime"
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
}

// Server answers calls. It is an [Endpoint], and safe for concurrent use.
type Server struct {
	Meter
	config  ServerConfig
	payload PayloadCap
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// notices holds unsealed packets on their way out. When full it drops them.
	notices chan []byte
	recount signal
	// Strangers can cause hints, and welcomes by replaying hellos, so both are rationed.
	hints, welcomes *rate.Limiter
	// largeRoom counts the bytes of maxServing, and smallRoom the requests of maxServingSmall.
	largeRoom, smallRoom *semaphore.Weighted

	mu       sync.Mutex
	identity Identity
	trusted  context.Context // ends with the secret
	distrust context.CancelFunc
	channel  Channel // nil while down
	binary   bool
	pending  []*conn // oldest first
	peers    map[connID]*peer
	serving  int // handlers that have not returned
	clock    clock
}

// NewServer returns a server that answers once its channel is up.
func NewServer(config ServerConfig) *Server {
	s := &Server{
		config: config, identity: config.Identity, peers: map[connID]*peer{},
		notices: make(chan []byte, maxPeers), recount: newSignal(),
		hints: rate.NewLimiter(4, maxPeers/2), welcomes: rate.NewLimiter(8, maxPeers),
		largeRoom: semaphore.NewWeighted(maxServing), smallRoom: semaphore.NewWeighted(maxServingSmall),
	}
	s.life, s.stop = context.WithCancel(context.Background())
	s.trusted, s.distrust = context.WithCancel(context.Background())
	s.workers.Go(s.run)
	return s
}

// run sends notices and reports peers, off the goroutine that reads the channel.
func (s *Server) run() {
	reported := 0
	for {
		select {
		case <-s.life.Done():
			return
		case packet := <-s.notices:
			s.mu.Lock()
			channel, cost := s.channel, s.costLocked()
			s.mu.Unlock()
			if channel != nil {
				s.Count(cost, len(packet))
				_ = sendPacket(s.life, channel, packet, false)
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

func (s *Server) notify(packet []byte) {
	select {
	case s.notices <- packet:
	default:
	}
}

func (s *Server) hint(kind byte, id connID) {
	if s.hints.Allow() {
		s.notify(appendHeader(nil, kind, id))
	}
}

// presentLocked counts the peers that are probably still on the channel.
func (s *Server) presentLocked() (count int) {
	for _, p := range s.peers {
		if !p.absent {
			count++
		}
	}
	return count
}

func (s *Server) costLocked() int { return 1 + max(s.presentLocked(), 1) }

// Up implements [Endpoint].
func (s *Server) Up(channel Channel, binary bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channel, s.binary = channel, binary
	s.notify(appendHeader(nil, kindAnnounce, connID{}))
	for _, p := range s.peers {
		p.wake.raise()
	}
}

// Down implements [Endpoint].
func (s *Server) Down(error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channel = nil
}

// Shrink implements [Endpoint].
func (s *Server) Shrink() { s.payload.Shrink() }

// Receive implements [Endpoint].
func (s *Server) Receive(message realtime.Message) {
	packet := readPacket(message)
	if packet == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return
	}
	s.Count(s.costLocked(), len(packet))
	id := connID(packet[2:])
	p := s.peers[id]
	pending := slices.IndexFunc(s.pending, func(c *conn) bool { return c.keys.id == id })
	switch kind := packet[1]; {
	case kind == kindHello && p == nil && pending < 0:
		s.helloLocked(packet)
	case kind != kindUp:
	case p != nil:
		if f, latest := p.open(packet, time.Now()); f != nil {
			p.receiveLocked(f, latest)
		}
	case pending >= 0:
		if f, latest := s.pending[pending].open(packet, time.Now()); f != nil {
			s.admitLocked(pending).receiveLocked(f, latest)
		}
	default:
		s.hint(kindUnknown, id)
	}
}

func (s *Server) helloLocked(packet []byte) {
	g, err := readHello(s.identity, packet, rand.Reader)
	if err != nil {
		s.hint(kindRefused, connID(packet[2:]))
		return
	}
	if !s.welcomes.Allow() {
		return
	}
	// A hello can arrive just before the join that carried it is reported.
	g.terms.binary = g.terms.binary && (s.binary || s.channel == nil)
	welcome, k, err := g.welcome()
	if err != nil {
		return
	}
	if len(s.pending) == maxPending {
		s.pending = slices.Delete(s.pending, 0, 1)
	}
	s.pending = append(s.pending, newConn(k, g.terms))
	s.notify(welcome)
}

// admitLocked makes a peer of a handshake that has been proved.
func (s *Server) admitLocked(pending int) *peer {
	c := s.pending[pending]
	s.pending = slices.Delete(s.pending, pending, pending+1)
	if old := s.peers[c.terms.replaces]; old != nil {
		old.dropLocked()
	}
	if len(s.peers) == maxPeers {
		slices.MinFunc(slices.Collect(maps.Values(s.peers)), func(a, b *peer) int { return a.heard.Compare(b.heard) }).dropLocked()
	}
	p := &peer{conn: c, server: s, room: semaphore.NewWeighted(maxResults), wake: newSignal(), turn: newTurn(), standby: make(chan job), stopped: make(chan struct{})}
	p.life, p.stop = context.WithCancel(s.life)
	s.peers[c.keys.id] = p
	s.workers.Go(func() { p.run(p.life) })
	s.recount.raise()
	return p
}
