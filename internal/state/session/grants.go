//go:build linux

package session

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/state/settings"
)

const grantsFile = "grants.json"

// Grant is access that the agent asked for: a host, a port of the owner's machine, or a path at a level.
type Grant struct {
	Host  string      `json:"host,omitzero"`
	Port  int         `json:"port,omitzero"`
	Path  string      `json:"path,omitzero"`
	Level rules.Level `json:"level,omitzero"`
}

// Setting returns the value of an option under which the owner sees a grant, and unsets it.
func (g Grant) Setting() settings.Entry {
	switch {
	case g.Host != "":
		return settings.Entry{Name: "allow-host", Value: g.Host}
	case g.Port != 0:
		return settings.Entry{Name: "host-port", Value: strconv.Itoa(g.Port)}
	}
	return settings.Entry{Name: "rule", Value: g.Level.String() + ":" + path.Join("/", g.Path)}
}

type grants struct {
	Version int     `json:"version"`
	Always  []Grant `json:"always,omitempty"`
}

// Grants returns what the owner has granted for as long as the pairing lasts.
func (s Session) Grants() ([]Grant, error) {
	var record grants
	err := statefile.Load(s.Path(grantsFile), layoutVersion, &record)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return record.Always, err
}

// SaveGrants replaces those grants.
func (s Session) SaveGrants(always []Grant) error {
	if len(always) > 0 {
		return save(s.Path(grantsFile), grants{layoutVersion, always})
	}
	err := os.Remove(s.Path(grantsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// ForgetAllowed drops all that the owner had allowed or granted always, for a pairing that has ended.
func (s Session) ForgetAllowed() error { return errors.Join(s.SaveAllowed(nil), s.SaveGrants(nil)) }
