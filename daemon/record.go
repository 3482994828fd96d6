//go:build linux

package daemon

type record struct{}

func (d *Daemon) openRecord() {}

func (d *Daemon) tellAgent(string, ...string) {}
