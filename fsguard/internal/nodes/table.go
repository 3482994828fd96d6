//go:build linux

package nodes

// pageSlots is small, so that scattered numbers waste little.
const pageSlots = 8

type page [pageSlots]*node

// table maps numbers to nodes. Node and inode numbers mostly come in runs, and neighbours share a page,
// so it takes well under half the room of a map. The zero value is empty.
type table struct {
	pages map[uint64]*page
	len   int
}

// get returns nil for a number that has no node.
func (t *table) get(number uint64) *node {
	p := t.pages[number/pageSlots]
	if p == nil {
		return nil
	}
	return p[number%pageSlots]
}

func (t *table) set(number uint64, n *node) {
	if t.pages == nil {
		t.pages = map[uint64]*page{}
	}
	p := t.pages[number/pageSlots]
	if p == nil {
		p = new(page)
		t.pages[number/pageSlots] = p
	}
	if p[number%pageSlots] == nil {
		t.len++
	}
	p[number%pageSlots] = n
}

func (t *table) delete(number uint64) {
	if t.get(number) == nil {
		return
	}
	p := t.pages[number/pageSlots]
	p[number%pageSlots] = nil
	t.len--
	if *p == (page{}) {
		delete(t.pages, number/pageSlots)
	}
}

// all yields each node. As with a map, one that is deleted meanwhile is left out.
func (t *table) all(yield func(*node) bool) {
	for _, p := range t.pages {
		for i := range p {
			if p[i] != nil && !yield(p[i]) {
				return
			}
		}
	}
}
