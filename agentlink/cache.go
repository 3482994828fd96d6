package agentlink

import (
	"bytes"
	"container/list"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"weak"

	"github.com/towline-dev/towline/protocol"
)

const (
	cacheSize     = 32 << 20
	largestCached = 2 << 20
	entryOverhead = 256 // counted for each entry, so that empty files are bounded too
)

// contents serves every client in the process, so that its bound holds for a
// server with a thousand sessions. No client sees another's entries.
var contents = contentCache{limit: cacheSize}

// contentCache keeps the most recently used files. An entry is only a guess:
// it is returned after the daemon has confirmed its hash.
type contentCache struct {
	limit int

	mu      sync.Mutex
	size    int
	entries map[cacheKey]*list.Element
	recent  list.List // of *cacheEntry, the latest first
}

type cacheKey struct {
	client weak.Pointer[Client]
	path   string
}

// A cacheEntry never changes, so it outlives its eviction safely.
type cacheEntry struct {
	key     cacheKey
	sha256  string
	content []byte
}

func (e *cacheEntry) cost() int { return len(e.content) + len(e.key.path) + entryOverhead }

func (cc *contentCache) get(c *Client, path string) *cacheEntry {
	key := cacheKey{weak.Make(c), path}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	element := cc.entries[key]
	if element == nil {
		return nil
	}
	cc.recent.MoveToFront(element)
	return element.Value.(*cacheEntry)
}

func (cc *contentCache) put(c *Client, path, sha256 string, content []byte) {
	if sha256 == "" || len(content) > largestCached {
		return
	}
	entry := &cacheEntry{cacheKey{weak.Make(c), path}, sha256, bytes.Clone(content)}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	if cc.entries == nil {
		cc.entries = make(map[cacheKey]*list.Element)
	}
	if old := cc.entries[entry.key]; old != nil {
		cc.removeLocked(old)
	}
	cc.entries[entry.key] = cc.recent.PushFront(entry)
	cc.size += entry.cost()
	for cc.size > cc.limit {
		cc.removeLocked(cc.recent.Back())
	}
}

func (cc *contentCache) removeLocked(element *list.Element) {
	entry := cc.recent.Remove(element).(*cacheEntry)
	delete(cc.entries, entry.key)
	cc.size -= entry.cost()
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// wholeRead is one read of a whole file, by itself or in a batch.
type wholeRead struct {
	client *Client
	path   string
	limit  int64 // of a file that is fetched in ranges
	known  *cacheEntry
}

func (c *Client) newRead(path string, limit int64) wholeRead {
	return wholeRead{c, path, limit, contents.get(c, path)}
}

func (r wholeRead) do(ctx context.Context) ([]byte, error) {
	res, err := r.client.Do(ctx, r.request())
	if res == nil {
		return nil, err
	}
	return r.finish(ctx, res)
}

func (r wholeRead) request() *protocol.Request {
	req := &protocol.Request{Type: protocol.OpRead, Path: r.path}
	if r.known != nil {
		req.IfNoneMatch = r.known.sha256
	}
	return req
}

// finish turns the daemon's answer into content, fetching it in ranges if it
// did not fit in one message.
func (r wholeRead) finish(ctx context.Context, res *protocol.Result) ([]byte, error) {
	switch {
	case res.Error == protocol.TooLarge && (res.Size == nil || *res.Size <= r.limit):
		return r.inRanges(ctx)
	case !res.OK:
		return nil, res.Err()
	case res.Unchanged && r.known != nil:
		return bytes.Clone(r.known.content), nil
	}
	contents.put(r.client, r.path, res.SHA256, res.Content)
	return res.Content, nil
}

func (r wholeRead) inRanges(ctx context.Context) ([]byte, error) {
	file, err := r.client.Open(ctx, r.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if file.Size() > r.limit {
		return nil, protocol.Errorf(protocol.TooLarge, "%s has %d bytes and the limit is %d; read it in ranges", r.path,
			file.Size(), r.limit)
	}
	var content bytes.Buffer
	// The size is the peer's word, so only a bounded part is reserved ahead.
	content.Grow(int(min(file.Size(), 4*protocol.MaxContent)))
	if _, err := file.WriteTo(&content); err != nil {
		return nil, err
	}
	if content.Len() <= largestCached {
		contents.put(r.client, r.path, hashOf(content.Bytes()), content.Bytes())
	}
	return content.Bytes(), nil
}
