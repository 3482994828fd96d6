//go:build linux

package daemon

import (
	"crypto/x509"

	"github.com/towline-dev/towline/internal/wire/direct"
)

// DirectMode says which offers of a direct path the daemon takes up. An agent's server
// that is dialled learns this machine's address.
type DirectMode string

// The modes of the direct path.
const (
	DirectAuto DirectMode = "auto" // only wss, to a public address
	DirectOff  DirectMode = "off"
	DirectAny  DirectMode = "any" // also ws, and local or private addresses
)

func (d *Daemon) newDirectDialer(roots *x509.CertPool) *direct.Dialer {
	return &direct.Dialer{
		Mode:     func() direct.Mode { return direct.Mode(d.current().Direct) },
		RootCAs:  roots,
		OnChange: d.directChanged,
	}
}

func (d *Daemon) directChanged(change direct.Change) {
	defer d.contain()
	event := Event{Kind: EventDirectEnded, Subject: change.URL}
	if change.InUse {
		event.Kind = EventDirect
	} else if change.Err != nil {
		event.Kind = EventDirectFailed
		event.Message = change.Err.Error()
	}
	d.emit(event)
}

// resetDirect closes the direct paths, so that each is judged again by the mode in force.
func (l *linkSlot) resetDirect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listener != nil {
		l.listener.ResetDirect()
	}
}
