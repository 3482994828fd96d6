package fleet

import (
	"crypto/sha256"
	"maps"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/protocol"
)

// projectMemory is how long an agentlink.Hub keeps a project after its last client.
const projectMemory = 2 * time.Minute

type projectHash [sha256.Size]byte

// recentProjects bounds the Realtime projects that one user brings into the hub. A
// project is a URL and a key, and the user chooses the key. The limit on sessions is
// not enough, since the hub remembers a project after its session is released.
type recentProjects struct {
	mu sync.Mutex
	// byUser holds when each project was last attached.
	byUser map[string]map[projectHash]time.Time
}

// admit counts the project of a pairing, unless the user already has limit others.
func (r *recentProjects) admit(user, text string, limit int, now time.Time) error {
	p, err := pairing.Parse(text)
	if err != nil {
		return protocol.Errorf(protocol.BadRequest, "%v", err)
	}
	project := projectHash(sha256.Sum256([]byte(p.URL + "\x00" + p.Key)))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byUser[user] == nil {
		r.byUser[user] = map[projectHash]time.Time{}
	}
	projects := r.byUser[user]
	if _, recent := projects[project]; !recent && len(projects) >= limit {
		return protocol.Errorf(protocol.Busy,
			"the user has attached %d Realtime projects within %v, which is the most; try again later",
			limit, projectMemory)
	}
	projects[project] = now
	return nil
}

// expire forgets the projects that were attached longer ago than the hub remembers.
func (r *recentProjects) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for user, projects := range r.byUser {
		maps.DeleteFunc(projects, func(_ projectHash, attached time.Time) bool {
			return now.Sub(attached) > projectMemory
		})
		if len(projects) == 0 {
			delete(r.byUser, user)
		}
	}
}
