package gateway

import (
	"context"
	"io"
	"sync"

	"github.com/towline-dev/towline/protocol"
)

const (
	// DefaultMaxBuffered is the default of [Config.MaxBuffered].
	DefaultMaxBuffered = 512 << 20
	// MinBuffered is the least at which one user's share holds the largest message.
	MinBuffered = userShares * protocol.MaxMessage

	// userShares is how many users it takes to fill the buffers.
	userShares = 4
	// uncounted is what any request may hold, so that large messages never keep out
	// a command, a cancel or a release. The limit on requests in flight bounds it.
	uncounted = 64 << 10
)

// buffers bounds the bytes of the messages that are in memory at once. A message
// that does not fit is refused and not queued: in HTTP/2, a stream that waits
// unread would stall the others on its connection.
type buffers struct {
	limit int64

	mu     sync.Mutex
	total  int64
	byUser map[string]int64
}

// add changes what a user holds. Unless forced, it refuses to grow beyond a limit.
func (b *buffers) add(user string, change int64, forced bool) error {
	if change == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if change > 0 && !forced {
		if share := b.limit / userShares; b.byUser[user]+change > share {
			return protocol.Errorf(protocol.Busy,
				"the user's messages in flight would pass %d bytes, which is the most; nothing changed, so try again",
				share)
		}
		if b.total+change > b.limit {
			return protocol.Errorf(protocol.Busy,
				"the gateway has no room for another large message; nothing changed, so try again")
		}
	}
	b.total += change
	b.byUser[user] += change
	if b.byUser[user] == 0 {
		delete(b.byUser, user)
	}
	return nil
}

// account is one request's part of the buffers. Only its handler's goroutine uses it.
type account struct {
	buffers *buffers
	user    string
	held    int64
}

type accountKey struct{}

func withAccount(ctx context.Context, a *account) context.Context {
	return context.WithValue(ctx, accountKey{}, a)
}

func accountOf(ctx context.Context) *account { return ctx.Value(accountKey{}).(*account) }

// counted reports whether the request holds any of the buffers.
func (a *account) counted() bool { return a.held > uncounted }

// take counts size more bytes, if there is room for them.
func (a *account) take(size int) error { return a.resize(a.held+int64(size), false) }

// set counts exactly held bytes, whether or not there is room.
func (a *account) set(held int64) { _ = a.resize(held, true) }

func (a *account) resize(held int64, forced bool) error {
	change := max(held, uncounted) - max(a.held, uncounted)
	if err := a.buffers.add(a.user, change, forced); err != nil {
		return err
	}
	a.held = held
	return nil
}

// countedBody is a body whose reader keeps it in memory.
type countedBody struct {
	io.ReadCloser
	account *account
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if full := b.account.take(n); full != nil {
		return 0, full
	}
	return n, err
}
