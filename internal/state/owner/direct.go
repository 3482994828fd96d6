//go:build linux

package owner

import (
	"errors"
	"io/fs"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/state/notices"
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
	case Status, Pause, Decide, Settings:
		return Reply{}, ErrNotRunning
	case Resume:
		return Reply{}, resume(s)
	case Revoke:
		return revoke(s)
	}
	workspace, err := openWorkspace(s)
	if err != nil {
		return Reply{}, err
	}
	reply, err := Run(workspace, req)
	if reply.Outcome.State != "" {
		err = errors.Join(err, record(s, "changes", req.Verb, Effects(reply.Outcome)))
		err = errors.Join(err, TellAgent(notices.Of(s), workspace, req.Verb, reply.Outcome))
	}
	return reply, errors.Join(err, workspace.Close())
}

func openWorkspace(s session.Session) (*fsguard.Workspace, error) {
	policy, err := s.Policy()
	if err != nil {
		return nil, err
	}
	config, err := s.Workspace(policy)
	if err != nil {
		return nil, err
	}
	return fsguard.Open(config)
}

// resume ends a pause that the last daemon left behind, or whose record is damaged.
func resume(s session.Session) error {
	paused, err := s.Paused()
	if err == nil && !paused {
		return ErrNotRunning
	}
	if err := s.SavePaused(false); err != nil {
		return err
	}
	return record(s, "resumed", "", protocol.Effects{})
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
	asideErr := setAsideLeftovers(s)
	recordErr := record(s, "revoked", "", protocol.Effects{})
	return Reply{Pairing: p.Encode()}, errors.Join(asideErr, recordErr)
}

// setAsideLeftovers keeps what the last daemon left uncommitted, as after a
// crash, from going with the next one's first commit.
func setAsideLeftovers(s session.Session) error {
	if _, err := s.Policy(); errors.Is(err, fs.ErrNotExist) {
		return nil // no daemon has ever started
	}
	workspace, err := openWorkspace(s)
	if err != nil {
		return err
	}
	defer workspace.Close()
	setAside := workspace.Halt(PairingEnded)
	outcome, err := setAside()
	if err != nil || outcome.State == "" {
		return err
	}
	return record(s, "changes", "background", Effects(outcome))
}

// record adds to the audit log what a daemon's event would have.
func record(s session.Session, kind string, verb Verb, effects protocol.Effects) error {
	log := audit.New(s.Path(audit.Dir))
	err := log.Write(struct {
		Kind string    `json:"event"`
		Time time.Time `json:"time"`
		Op   Verb      `json:"op,omitzero"`
		protocol.Effects
	}{kind, time.Now(), verb, effects})
	return errors.Join(err, log.Close())
}
