package tools

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/agentlink"
)

const (
	// mostLate bounds the late calls of a client. The oldest that has ended makes room.
	mostLate = 64
	// resultLife is how long the result of a late call is kept.
	resultLife = 24 * time.Hour
)

// caller tells apart the models that share a client.
type caller struct {
	client             *agentlink.Client
	conversation, task string
}

func (s Set) caller() caller { return caller{s.Client, s.Conversation, s.Task} }

// lateCalls belongs to the process, since a [Set] is a value that may be made anew for each call.
var lateCalls = lateTable{byClient: map[*agentlink.Client][]*lateCall{}, unheard: map[*lateCall]bool{}}

type lateTable struct {
	mu       sync.Mutex
	byClient map[*agentlink.Client][]*lateCall
	// unheard has the calls whose end the model does not know of.
	unheard map[*lateCall]bool
}

// add reports whether there was room.
func (t *lateTable) add(late *lateCall) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	client := late.caller.client
	if calls := t.byClient[client]; len(calls) >= mostLate {
		oldest := slices.IndexFunc(calls, (*lateCall).ended)
		if oldest < 0 {
			return false
		}
		t.removeLocked(client, calls[oldest].name)
	}
	t.byClient[client] = append(t.byClient[client], late)
	t.unheard[late] = true
	// The timer holds only the name, so a result that has made room for another is freed.
	name, done := late.name, late.done
	go func() {
		<-done
		time.AfterFunc(resultLife, func() { t.remove(client, name) })
	}()
	return true
}

func (t *lateTable) remove(client *agentlink.Client, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(client, name)
}

func (t *lateTable) removeLocked(client *agentlink.Client, name string) {
	calls := t.byClient[client]
	i := slices.IndexFunc(calls, func(c *lateCall) bool { return c.name == name })
	if i < 0 {
		return
	}
	delete(t.unheard, calls[i])
	t.byClient[client] = slices.Delete(calls, i, i+1)
	if len(calls) == 1 {
		delete(t.byClient, client)
	}
}

func (t *lateTable) list(client *agentlink.Client) []*lateCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.byClient[client])
}

func (t *lateTable) find(client *agentlink.Client, name string) (*lateCall, error) {
	for _, late := range t.list(client) {
		if late.name == name {
			return late, nil
		}
	}
	return nil, fmt.Errorf("there is no process %.64q: its result is no longer kept, or the server of these tools "+
		"was restarted. changes_list shows whether its changes were saved", name)
}

func (t *lateTable) markHeard(late *lateCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.unheard, late)
}

// reminders returns a line for each of the caller's calls that has ended unseen, once.
func (t *lateTable) reminders(to caller) (lines string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, late := range t.byClient[to.client] {
		if t.unheard[late] && late.caller == to && late.ended() {
			delete(t.unheard, late)
			lines += fmt.Sprintf("\n[An earlier call has ended; process_read with process %q gives its result.]", late.name)
		}
	}
	return lines
}
