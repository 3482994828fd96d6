package agentlink

import (
	"strconv"
	"testing"
)

func TestCacheDropsTheLeastRecentWithinItsBound(t *testing.T) {
	const size = 10_000
	cache, client, other := contentCache{limit: 3*size + size/2}, new(Client), new(Client)
	for i := range 10 {
		cache.put(client, strconv.Itoa(i), "hash", make([]byte, size))
		cache.get(client, "0")
	}
	for path, want := range map[string]bool{"0": true, "1": false, "7": false, "8": true, "9": true} {
		if kept := cache.get(client, path) != nil; kept != want {
			t.Errorf("file %s kept: %v", path, kept)
		}
	}
	if cache.get(other, "9") != nil {
		t.Error("one client found another's file")
	}
}
