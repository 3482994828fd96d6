//go:build linux

package mount

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// maxTransfer is the most that one request reads or writes. Its buffers have a page more, for headers.
	maxTransfer = 1 << 20
	bufferSize  = maxTransfer + 4096

	// spinTime is how long a worker looks for the next request before it sleeps.
	spinTime = 60 * time.Microsecond
	// maxRest bounds the waits that go without spinning after it has been in vain.
	maxRest = 64
	// patience is how long a request may wait behind slow ones before it gets a worker of its own.
	patience = time.Millisecond
)

// server carries requests from the device to go-fuse's decoder, and the answers back.
//
// A program that writes files sends each request a few microseconds after the last answer, and waking
// a thread for it takes longer than the work. go-fuse's own loop wakes another thread for each. Here one
// worker answers them all and stays awake in between, and others join only while it cannot keep up.
type server struct {
	device   int
	protocol *fuse.ProtocolServer
	// panicked hears of a panic outside the handlers, which go-fuse guards.
	panicked func(value any)

	// mu guards workers. Once that is zero again the mount is gone, and done is closed.
	mu      sync.Mutex
	workers int
	done    chan struct{}

	// waiting says that a worker is waiting for a request. Only one does, and only it uses the next two fields.
	waiting atomic.Bool
	// rest counts down the waits that are to go without spinning, from lastRest.
	rest, lastRest int

	// watchdog is set, and watching true, while a request could be waiting behind a slow one.
	watchdog *time.Timer
	watching atomic.Bool
}

// worker answers one request at a time.
type worker struct {
	*server
	// buffers holds a request and its answer. It lies outside the heap, so only the pages in use take memory.
	buffers []byte
	in, out [1][]byte
}

func (s *server) newWorker() (*worker, error) {
	buffers, err := unix.Mmap(-1, 0, 2*bufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return &worker{server: s, buffers: buffers}, err
}

// start answers the kernel's greeting, and then serves in the background until the mount is gone.
func (s *server) start() error {
	if err := unix.SetNonblock(s.device, true); err != nil {
		return err
	}
	first, err := s.newWorker()
	if err != nil {
		return err
	}
	greeting, err := first.receive()
	if err != nil {
		_ = unix.Munmap(first.buffers)
		return err
	}
	first.answer(greeting)
	s.workers, s.done = 1, make(chan struct{})
	s.watchdog = time.AfterFunc(time.Hour, s.checkQueue)
	go first.run()
	return nil
}

// addWorker starts another worker if a request is waiting, unless there are so many already, or the mount is gone.
func (s *server) addWorker(most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workers == 0 || s.workers >= most || !s.poll(0) {
		return
	}
	s.startWorkerLocked()
}

// relieve starts a worker in place of the caller, which is about to wait for another request.
func (s *server) relieve() {
	if s.waiting.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startWorkerLocked()
}

func (s *server) startWorkerLocked() {
	if w, err := s.newWorker(); err == nil { // if not, the watchdog tries again
		s.workers++
		go w.run()
	}
}

// run answers requests until the mount is gone, or there is none and another worker is waiting for the next.
func (w *worker) run() {
	defer w.retire()
	// Each worker that helps takes a core from the programs that it serves.
	helpful := runtime.GOMAXPROCS(0) / 2
	var lastThread uint32
	for {
		request, err := w.receive()
		if err != nil {
			return
		}
		w.watch()
		// Requests from one thread come one at a time, so only those of several can use another worker.
		thread := headerOf(request).Pid
		if thread != lastThread && thread != 0 && !w.waiting.Load() {
			w.addWorker(helpful)
		}
		lastThread = thread
		w.answer(request)
	}
}

func (w *worker) retire() {
	_ = unix.Munmap(w.buffers)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.workers--
	if w.workers == 0 {
		w.watchdog.Stop()
		close(w.done)
	}
}

// receive returns the next request. It gives EAGAIN if there is none and another worker is waiting already.
func (w *worker) receive() ([]byte, error) {
	request, err := w.read()
	if err != unix.EAGAIN || !w.waiting.CompareAndSwap(false, true) {
		return request, err
	}
	defer w.waiting.Store(false)
	request, err = w.spin()
	for err == unix.EAGAIN {
		w.poll(-1)
		request, err = w.read()
	}
	return request, err
}

// spin looks for a request without sleeping. Each time that this is in vain it is left out for longer,
// since it wastes a core while programs compute, and delays one that is waiting for the same core.
func (w *worker) spin() ([]byte, error) {
	if w.rest > 0 {
		w.rest--
		return nil, unix.EAGAIN
	}
	for began := time.Now(); time.Since(began) < spinTime; {
		if request, err := w.read(); err != unix.EAGAIN {
			w.lastRest /= 2
			return request, err
		}
	}
	w.rest, w.lastRest = w.lastRest, min(2*w.lastRest+1, maxRest)
	return nil, unix.EAGAIN
}

func (w *worker) read() ([]byte, error) {
	n, err := unix.Read(w.device, w.buffers[:bufferSize])
	if err == unix.EINTR || err == unix.ENOENT { // the latter is a request that was withdrawn
		err = unix.EAGAIN
	}
	if err == nil && n < int(unsafe.Sizeof(fuse.InHeader{})) {
		err = unix.EPROTO
	}
	return w.buffers[:max(n, 0)], err
}

func (w *worker) answer(request []byte) {
	defer func() {
		if value := recover(); value != nil {
			w.panicked(value)
			w.fail(request)
		}
	}()
	w.in[0], w.out[0] = request, w.buffers[bufferSize:]
	n, status := w.protocol.HandleRequest(w.in[:], w.out[:])
	if !status.Ok() {
		w.fail(request)
	} else if n > 0 { // some requests take no answer
		_, _ = unix.Write(w.device, w.out[0][:n]) // it fails if the caller, or the mount, is gone
	}
}

// fail answers a request for which go-fuse has made no answer. Without one, the caller could not
// even be killed, and the sandbox would never end.
func (w *worker) fail(request []byte) {
	answer := fuse.OutHeader{Status: -int32(fuse.EIO), Unique: headerOf(request).Unique}
	answer.Length = uint32(unsafe.Sizeof(answer))
	_, _ = unix.Write(w.device, unsafe.Slice((*byte)(unsafe.Pointer(&answer)), answer.Length))
}

func headerOf(request []byte) *fuse.InHeader { return (*fuse.InHeader)(unsafe.Pointer(&request[0])) }

// poll waits so many milliseconds for a request or the mount's end, or with -1, for ever.
func (s *server) poll(timeout int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.device), Events: unix.POLLIN}}, timeout)
	return n > 0
}

// watch sets the watchdog, since a handler may wait for a lock, for the disk, or for another request.
func (s *server) watch() {
	if !s.watching.Load() && s.watching.CompareAndSwap(false, true) {
		s.watchdog.Reset(patience)
	}
}

// checkQueue is the watchdog. It goes on for as long as every worker is in a handler.
func (s *server) checkQueue() {
	s.watching.Store(false) // before the look, so that a worker that stops waiting after it sets the watchdog
	select {
	case <-s.done:
	default:
		if !s.waiting.Load() {
			s.addWorker(math.MaxInt)
			s.watch()
		}
	}
}
