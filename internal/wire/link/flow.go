package link

import "time"

// Tuning of flow control. The two ends need not agree on it.
const (
	// A small message goes ahead of large ones, and may overfill the window.
	smallMessage = 64 << 10

	minWindow   = 64 << 10
	firstWindow = 1 << 20
	maxWindow   = 6 << 20

	// maxUnacknowledged bounds the frames remembered. Later ones count as one with the last.
	maxUnacknowledged = 4096

	// queueDelay is how long our own frames may keep a small call waiting.
	queueDelay = 200 * time.Millisecond
)

// flow bounds the bytes that are on their way. Realtime queues without limit
// for a slow reader and then kills it, and a queue delays every call behind it.
// The window therefore shrinks when round trips grow longer than the shortest.
type flow struct {
	window   int
	frames   []sentFrame // not yet acknowledged, oldest first
	inFlight int
	// unasked counts the bytes in flight since the last frame that asked for an answer.
	unasked int

	roundTrip, shortest time.Duration
}

type sentFrame struct {
	nonce uint64
	size  int
	at    time.Time
}

// allowance returns how many bytes of small, or of large, messages the next frame may carry.
func (f *flow) allowance(small bool) int {
	switch {
	case small && f.inFlight < 2*f.window+firstWindow:
		return max(f.window, smallMessage)
	case f.inFlight < f.window:
		return f.window / 2
	}
	return 0
}

// sent reports whether the frame should ask for an answer, to keep the window open.
func (f *flow) sent(nonce uint64, size int, now time.Time) (ask bool) {
	sent := sentFrame{nonce, size, now}
	if last := len(f.frames) - 1; len(f.frames) == maxUnacknowledged {
		sent.size += f.frames[last].size
		f.frames = f.frames[:last]
	}
	f.frames = append(f.frames, sent)
	f.inFlight += size
	f.unasked += size
	if f.unasked < f.window/2 {
		return false
	}
	f.unasked = 0
	return true
}

// forgetRoundTrips is for a change of path, since the shortest on one would make every trip on another look queued.
func (f *flow) forgetRoundTrips() { f.roundTrip, f.shortest = 0, 0 }

// acknowledged releases the frames up to ack, which have arrived or are lost.
func (f *flow) acknowledged(ack uint64, held time.Duration, now time.Time) {
	count, size := 0, 0
	for count < len(f.frames) && f.frames[count].nonce <= ack {
		size += f.frames[count].size
		count++
	}
	if count == 0 {
		return
	}
	sample := max(now.Sub(f.frames[count-1].at)-held, time.Microsecond)
	f.frames = f.frames[:copy(f.frames, f.frames[count:])]
	f.inFlight -= size
	f.unasked = min(f.unasked, f.inFlight)
	if f.roundTrip == 0 {
		f.roundTrip, f.shortest = sample, sample
	}
	f.roundTrip += (sample - f.roundTrip) / 4
	f.shortest = min(f.shortest, sample)
	switch {
	case size < minWindow/4: // too little to tell anything of the path
	case sample > f.shortest+queueDelay:
		factor := min(max(float64(f.shortest+queueDelay)/float64(sample), 0.25), 0.75)
		// The window stays above the bytes for which no answer has been asked. Were it full of those, no
		// answer would come to open it.
		f.window = max(int(float64(f.window)*factor), minWindow, min(2*f.unasked, f.window))
	default:
		f.window = min(f.window+size/2, maxWindow)
	}
}
