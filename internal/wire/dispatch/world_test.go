package dispatch_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

// world is a relay and one session on it, on a simulated clock.
type world struct {
	*testing.T
	network *memnet.Network
	config  relay.Config
	relay   *faultyrelay.Relay
	pairing pairing.Pairing
	dir     string
	work    *work
}

func simulate(t *testing.T, config relay.Config, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, network: memnet.New(), config: config, dir: t.TempDir(), work: newWork()}
		w.startRelay()
		t.Cleanup(func() {
			w.relay.Close()
			time.Sleep(time.Hour) // for delayed deliveries, which the bubble waits for
		})
		w.config.Key = w.relay.Key()
		w.pairing = w.mint()
		test(w)
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) startRelay() {
	w.config.Listener = w.network.Listen()
	w.relay = must(faultyrelay.Start(w.config))
}

func (w *world) mint() pairing.Pairing { return must(pairing.Mint(w.relay.URL(), w.relay.Key(), "")) }

func (w *world) sockets() *realtime.Client {
	client := must(realtime.NewClient(realtime.Config{URL: w.pairing.URL, Key: w.relay.Key(), Dial: w.network.Dial}))
	w.Cleanup(client.Close)
	return client
}

type daemon struct {
	*dispatch.Dispatcher
	listener *dispatch.Listener
	sockets  *realtime.Client
}

func (w *world) startDaemon() *daemon {
	return w.startSession(w.pairing, w.dir, dispatch.Options{}, dispatch.ListenOptions{})
}

func (w *world) startSession(p pairing.Pairing, dir string, options dispatch.Options,
	listen dispatch.ListenOptions) *daemon {
	d := &daemon{Dispatcher: must(dispatch.Open(dir, w.work.handle, options)), sockets: w.sockets()}
	d.listener = must(d.Listen(d.sockets, p, listen))
	w.Cleanup(d.stop)
	if err := d.listener.Wait(w.Context()); err != nil {
		w.Logf("the daemon's first join: %v", err)
	}
	return d
}

func (d *daemon) stop() {
	d.Close()
	d.listener.Close()
}

func (w *world) dial() agentlink.Option { return agentlink.WithDialer(w.network.Dial) }

func (w *world) connect(options ...agentlink.Option) *agentlink.Client {
	w.Helper()
	client, err := agentlink.Connect(w.within(time.Hour), w.pairing.Encode(), append(options, w.dial())...)
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { client.Close() })
	return client
}

// within bounds a step in simulated time, so that a hang is a failure.
func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), d)
	w.Cleanup(cancel)
	return ctx
}

// run executes a command of the test handler, and checks its result.
func (w *world) run(client *agentlink.Client, cmd string, seconds float64) {
	w.Helper()
	result, err := client.Do(w.within(time.Hour), command(cmd, seconds))
	if err != nil || string(result.Stdout) != "ran "+cmd {
		w.Errorf("%s: got %+v, %v", cmd, result, err)
	}
}

func command(cmd string, seconds float64) *protocol.Request {
	return &protocol.Request{Type: protocol.OpExec, Cmd: cmd, Timeout: seconds}
}

// work is a handler that counts the commands it starts. A command takes as long
// as its timeout, and reads and uploads move ranges of one file.
type work struct {
	mu     sync.Mutex
	runs   map[string]int
	causes map[string]error
	file   []byte
}

func newWork() *work { return &work{runs: map[string]int{}, causes: map[string]error{}} }

func (k *work) handle(ctx context.Context, req *protocol.Request) *protocol.Result {
	switch req.Type {
	case protocol.OpRead, protocol.OpBatch:
		content := k.file[req.Offset:]
		if req.Length > 0 {
			content = content[:min(int(req.Length), len(content))]
		}
		return &protocol.Result{OK: true, Content: content, Size: new(int64(len(k.file)))}
	case protocol.OpUpload:
		copy(k.file[req.Offset:], req.Content)
	case protocol.OpStat:
		return protocol.Failure("", protocol.Errorf(protocol.NotFound, "no %s", req.Path))
	case protocol.OpExec:
		k.mu.Lock()
		k.runs[req.Cmd]++
		k.mu.Unlock()
		select {
		case <-time.After(time.Duration(req.Timeout * float64(time.Second))):
			output := append([]byte("ran "+req.Cmd), req.Stdin...)
			return &protocol.Result{OK: true, Stdout: output, ExitCode: new(0), Unknown: req.Unknown}
		case <-ctx.Done():
			k.mu.Lock()
			defer k.mu.Unlock()
			k.causes[req.Cmd] = context.Cause(ctx)
			return protocol.Failure("", context.Cause(ctx))
		}
	}
	return &protocol.Result{OK: true}
}

func (k *work) count(cmd string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.runs[cmd]
}

func (k *work) cause(cmd string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.causes[cmd]
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// inParallel calls do for each number below count, on as many goroutines as workers.
func inParallel(workers, count int, do func(i int)) {
	next := make(chan int)
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for i := range next {
				do(i)
			}
		})
	}
	for i := range count {
		next <- i
	}
	close(next)
	all.Wait()
}
