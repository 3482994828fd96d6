//go:build linux

package runtime

// Ports lists, in order, the TCP ports on which processes of the sandbox listen. [Sandbox.Dial] connects to one.
func (s *Sandbox) Ports() ([]int, error) {
	box := s.current.Load()
	if box.dead() {
		return nil, nil
	}
	return box.helper.Ports()
}
