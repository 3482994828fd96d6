package store

// reservations indexes the ids of one kind, so that admitting another takes the
// same time however many there are.
type reservations struct {
	byID  map[string]Identity
	byKey map[string]Identity
	// byUser holds the ids of each user who has any.
	byUser map[string]map[string]bool
}

func newReservations() *reservations {
	return &reservations{
		byID:   map[string]Identity{},
		byKey:  map[string]Identity{},
		byUser: map[string]map[string]bool{},
	}
}

func (r *reservations) reserve(id Identity, limit int) (first string, err error) {
	earlier, repeated := r.byKey[id.Key]
	switch {
	case repeated && earlier.Request != id.Request:
		return "", ErrKeyReused
	case repeated:
		return earlier.ID, nil
	case len(r.byUser[id.User]) >= limit:
		return "", ErrLimit
	}
	r.add(id)
	return "", nil
}

func (r *reservations) add(id Identity) {
	r.byID[id.ID] = id
	if id.Key != "" {
		r.byKey[id.Key] = id
	}
	if r.byUser[id.User] == nil {
		r.byUser[id.User] = map[string]bool{}
	}
	r.byUser[id.User][id.ID] = true
}

func (r *reservations) remove(id string) {
	found, reserved := r.byID[id]
	if !reserved {
		return
	}
	delete(r.byID, id)
	delete(r.byKey, found.Key)
	delete(r.byUser[found.User], id)
	if len(r.byUser[found.User]) == 0 {
		delete(r.byUser, found.User)
	}
}
