//go:build linux

package owner

import (
	"errors"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/protocol"
)

// direct carries out req on a session that no daemon has open.
func direct(s session.Session, req Request) (Reply, error) {
	lock, err := s.Lock()
	if err != nil {
		return Reply{}, err
	}
	defer lock.Close()
	switch req.Verb {
	case Status, Pause, Resume, Decide:
		return Reply{}, ErrNotRunning
	case Revoke:
		return revoke(s)
	}
	policy, err := s.Policy()
	if err != nil {
		return Reply{}, err
	}
	config, err := s.Workspace(policy)
	if err != nil {
		return Reply{}, err
	}
	workspace, err := fsguard.Open(config)
	if err != nil {
		return Reply{}, err
	}
	reply, err := Run(workspace, req)
	if reply.Outcome.State != "" {
		err = errors.Join(err, record(s, "changes", req.Verb, Effects(reply.Outcome)))
	}
	return reply, errors.Join(err, workspace.Close())
}

func revoke(s session.Session) (Reply, error) {
	link, err := s.Link()
	if err != nil {
		return Reply{}, err
	}
	if link.Pairing == "" {
		return Reply{}, errors.New("this session has no pairing to revoke")
	}
	p, err := pairing.Parse(link.Pairing)
	if err == nil {
		p, err = s.Revoke(p)
	}
	if err != nil {
		return Reply{}, err
	}
	return Reply{Pairing: p.Encode()}, record(s, "revoked", "", protocol.Effects{})
}

// record adds to the audit log what a daemon's event would have.
func record(s session.Session, kind string, verb Verb, effects protocol.Effects) error {
	log := audit.New(s.Path(audit.Dir))
	return errors.Join(log.Write(struct {
		Kind string    `json:"event"`
		Time time.Time `json:"time"`
		Op   Verb      `json:"op,omitzero"`
		protocol.Effects
	}{kind, time.Now(), verb, effects}), log.Close())
}
