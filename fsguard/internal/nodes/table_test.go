//go:build linux

package nodes

import (
	"math/rand/v2"
	"testing"
)

func TestATableActsAsAMap(t *testing.T) {
	var table table
	model, random := map[uint64]*node{}, rand.New(rand.NewPCG(1, 2))
	number := func() uint64 { return random.Uint64N(3*pageSlots) | random.Uint64N(2)*inventedInode }
	for range 2000 {
		if id := number(); random.IntN(2) == 0 {
			model[id] = &node{id: id}
			table.set(id, model[id])
		} else {
			delete(model, id)
			table.delete(id)
		}
		if id := number(); table.get(id) != model[id] || table.len != len(model) {
			t.Fatalf("%d has %v among %d, want %v among %d", id, table.get(id), table.len, model[id], len(model))
		}
	}
	for n := range table.all {
		delete(model, n.id)
		table.delete(n.id)
	}
	if len(model)+len(table.pages) > 0 {
		t.Errorf("deleting all missed %d nodes and left %d pages", len(model), len(table.pages))
	}
}
