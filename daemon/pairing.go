//go:build linux

package daemon

import "errors"

// Pairing returns the pairing that the daemon serves now, which after a revoke is the new one.
func (d *Daemon) Pairing() (string, error) {
	d.link.mu.Lock()
	defer d.link.mu.Unlock()
	if d.link.listener == nil || d.unpaired.Load() {
		return "", errors.New("this daemon serves no pairing")
	}
	return d.link.pairing.Encode(), nil
}
