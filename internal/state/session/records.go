//go:build linux

package session

import (
	"errors"
	"io/fs"
	"reflect"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

// policyVersion is that of a policy with Write, Secrets or GitDir, which a reader of version 1
// would drop in silence. Any other policy is still saved as version 1.
const policyVersion = 2

// Policy is what the owner allowed when the session last ran. The owner's
// commands work under it while no daemon runs.
type Policy struct {
	Version int `json:"version"`
	// Folder tells a person which folder the directory belongs to.
	Folder string       `json:"folder"`
	Preset string       `json:"preset"`
	Rules  []rules.Rule `json:"rules,omitempty"`
	// Write, unless it is empty, names the only paths that may change.
	Write []string `json:"write,omitempty"`
	// Settings are Towline's own settings inside the folder, which are never writable.
	Settings []string `json:"settings,omitempty"`
	// Secrets are files of secrets inside the folder, which are always hidden.
	Secrets []string `json:"secrets,omitempty"`
	Review  bool     `json:"review,omitzero"`
	// GitDir is the git directory outside the folder that is shared with it, if any.
	GitDir string `json:"git_dir,omitzero"`
}

// RuleSet returns the rules that the policy describes.
func (p Policy) RuleSet() (*rules.Set, error) {
	set, err := rules.New(p.Preset, p.Rules...)
	if err != nil {
		return nil, err
	}
	set = set.WritableOnly(p.Write...)
	for _, path := range p.Settings {
		set = set.ReadOnly(path, "because it configures Towline")
	}
	for _, path := range p.Secrets {
		set = set.Hiding(path, "because --secrets-file names it")
	}
	return set, nil
}

// Paths returns the part of the policy that decides the levels of paths.
func (p Policy) Paths() Policy {
	p.Review = false
	return p
}

// Policy returns the saved policy, or an error that is fs.ErrNotExist.
func (s Session) Policy() (Policy, error) {
	var p Policy
	err := statefile.Load(s.Path("policy.json"), policyVersion, &p)
	return p, err
}

// SavePolicy records p.
func (s Session) SavePolicy(p Policy) error {
	p.Version, p.Folder = layoutVersion, s.Folder
	if len(p.Write)+len(p.Secrets) > 0 || p.GitDir != "" {
		p.Version = policyVersion
	}
	return save(s.Path("policy.json"), p)
}

// Workspace returns the configuration of the session's workspace under p.
func (s Session) Workspace(p Policy) (fsguard.Config, error) {
	set, err := p.RuleSet()
	return fsguard.Config{
		Folder: s.Folder, StateDir: s.Path("workspace"), HistoryDir: s.HistoryDir(),
		Session: s.Name, Rules: set, Review: p.Review, GitDir: p.GitDir,
	}, err
}

// Link is how the session's agent reaches it.
type Link struct {
	Version int `json:"version"`
	// Pairing is the one last used, secret included.
	Pairing string `json:"pairing,omitzero"`
	// Given means that the agent's server minted the pairing.
	Given bool `json:"given,omitzero"`
	// RelayAddress and RelayKey let the embedded relay come back as it was.
	RelayAddress string `json:"relay_address,omitzero"`
	RelayKey     string `json:"relay_key,omitzero"`
}

// Link returns the saved link, which is zero if there is none.
func (s Session) Link() (Link, error) {
	var link Link
	err := statefile.Load(s.Path("link.json"), layoutVersion, &link)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return link, err
}

// SaveLink records link.
func (s Session) SaveLink(link Link) error {
	link.Version = layoutVersion
	return save(s.Path("link.json"), link)
}

// Revoke saves p with a new secret in place of the session's pairing, forgets
// what the owner had always allowed to the old one, and returns the new one.
func (s Session) Revoke(p pairing.Pairing) (pairing.Pairing, error) {
	if p.Plain {
		return p, errors.New("a plain session has no secret to replace; " +
			"stop the daemon, or take the agent off the private channel")
	}
	link, err := s.Link()
	if err != nil {
		return p, err
	}
	p.Secret = pairing.NewSecret()
	link.Pairing = p.Encode()
	return p, errors.Join(s.SaveLink(link), s.ForgetAllowed())
}

type allowed struct {
	Version int      `json:"version"`
	Keys    []string `json:"keys,omitempty"`
}

// Allowed returns the keys of the requests that the owner always allows.
func (s Session) Allowed() ([]string, error) {
	var record allowed
	err := statefile.Load(s.Path("allowed.json"), layoutVersion, &record)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return record.Keys, err
}

// SaveAllowed replaces those keys.
func (s Session) SaveAllowed(keys []string) error {
	return save(s.Path("allowed.json"), allowed{layoutVersion, keys})
}

// save skips an unchanged record, since its two syncs would slow every start.
func save[T any](path string, record T) error {
	var old T
	if statefile.Load(path, policyVersion, &old) == nil && reflect.DeepEqual(old, record) {
		return nil
	}
	return statefile.Save(path, record)
}
