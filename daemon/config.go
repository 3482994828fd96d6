//go:build linux

package daemon

// Config returns the configuration in force. The caller must not change its lists.
func (d *Daemon) Config() Config { return d.config }
