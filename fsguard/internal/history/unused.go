//go:build linux

package history

// Unused reports whether no session has ever committed to the folder.
func (s *Store) Unused() bool {
	unused := false
	err := s.locked(func() error {
		unused = s.head.Next == 1
		return nil
	})
	return unused && err == nil
}
