package fleet

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/disk/statefile"
)

// stateVersion is in every file of the state. docs/gateway.md shows the layout.
const stateVersion = 1

// The directories of the state. A record is written last and deleted first, so
// whatever has none is left over from a crash.
const (
	sessionsDir  = "sessions"
	sandboxesDir = "sandboxes"
	codebasesDir = "codebases"
	spoolDir     = "spool"

	recordSuffix  = ".json"
	archiveSuffix = ".archive"
)

// Identity is what sessions and codebases have in common.
type Identity struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	User    string    `json:"user"`
	Name    string    `json:"name,omitzero"`
	Created time.Time `json:"created"`
	// Key stands for the caller and Idempotency-Key that made it, and Request for
	// what they asked.
	Key     string `json:"key,omitzero"`
	Request string `json:"request,omitzero"`
}

func (i *Identity) assign(prefix string) {
	i.Version, i.ID, i.Created = stateVersion, newName(prefix), time.Now().UTC()
}

func newName(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

func oldestFirst(a, b Identity) int { return a.Created.Compare(b.Created) }

// Record is what is stored of a session.
type Record struct {
	Identity
	hosted.Policy
	Codebase string `json:"codebase,omitzero"`
	// Managed means that an admin set its files or rules for another user.
	Managed bool `json:"managed,omitzero"`
	// A hosted session has a Sandbox, which names its directory, and an attached one a Pairing.
	Sandbox string `json:"sandbox,omitzero"`
	Pairing string `json:"pairing,omitzero"`
	Warm    bool   `json:"warm,omitzero"`

	State    State     `json:"state"`
	LastUsed time.Time `json:"last_used"`
}

// Kind is "hosted" or "attached".
func (r Record) Kind() string {
	if r.Pairing != "" {
		return "attached"
	}
	return "hosted"
}

// State says whether a session runs.
type State string

// The states.
const (
	Running State = "running"
	Idle    State = "idle"
	Paused  State = "paused"
)

func (f *Fleet) path(parts ...string) string {
	return filepath.Join(f.config.Dir, filepath.Join(parts...))
}

// Secret returns the signing secret that is kept with the state, making it the first time.
func (f *Fleet) Secret() ([]byte, error) {
	stored := struct {
		Version int    `json:"version"`
		Secret  string `json:"secret"`
	}{Version: stateVersion}
	path := f.path("secret.json")
	err := statefile.Load(path, stateVersion, &stored)
	if errors.Is(err, fs.ErrNotExist) {
		stored.Secret = rand.Text() + rand.Text()
		err = statefile.Save(path, stored)
	}
	if err == nil && stored.Secret == "" {
		err = fmt.Errorf("%s holds no secret; delete it to have one made", path)
	}
	return []byte(stored.Secret), err
}

// lockState takes the state directory for this process. Since load deletes what
// it does not know, the directory must be new, empty or a gateway's already.
func lockState(dir string) (*os.File, error) {
	const formatName, lockName = "gateway.json", "lock"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	format := struct {
		Version int `json:"version"`
	}{stateVersion}
	err := statefile.Load(filepath.Join(dir, formatName), stateVersion, &format)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{sessionsDir, sandboxesDir, codebasesDir, spoolDir} {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return nil, fmt.Errorf("%s holds %q but is no gateway's state; name another --state-dir", dir, name)
			}
		}
		err = statefile.Save(filepath.Join(dir, formatName), format)
	}
	if err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lockFile(lock); err != nil {
		lock.Close()
		return nil, fmt.Errorf("another gateway is using %s; stop it, or name another --state-dir (%w)", dir, err)
	}
	return lock, nil
}

// load reads the records, and then clears away what has none.
func (f *Fleet) load() error {
	names := map[string][]string{}
	for _, dir := range []string{sessionsDir, sandboxesDir, codebasesDir, spoolDir} {
		if err := os.MkdirAll(f.path(dir), 0o700); err != nil {
			return err
		}
		entries, err := os.ReadDir(f.path(dir))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			names[dir] = append(names[dir], entry.Name())
		}
	}
	inUse := map[string]bool{}
	for _, name := range names[sessionsDir] {
		if !strings.HasSuffix(name, recordSuffix) {
			continue
		}
		s := &session{ready: true}
		if err := statefile.Load(f.path(sessionsDir, name), stateVersion, &s.Record); err != nil {
			return err
		}
		if name != s.ID+recordSuffix || s.Pairing == "" && !strings.HasPrefix(filepath.Base(s.Sandbox), sandboxPrefix) {
			return fmt.Errorf("%s is damaged: it names no sandbox or pairing of its own", f.path(sessionsDir, name))
		}
		if s.State == Running {
			// It was in use until the gateway died, however long ago that was.
			s.State, s.LastUsed = Idle, time.Now().UTC()
		}
		f.sessions[s.ID], inUse[s.Sandbox] = s, true
	}
	for _, name := range names[codebasesDir] {
		if !strings.HasSuffix(name, recordSuffix) {
			continue
		}
		c := &codebase{ready: true}
		if err := statefile.Load(f.path(codebasesDir, name), stateVersion, &c.Codebase); err != nil {
			return err
		}
		f.codebases[c.ID], inUse[name], inUse[c.ID+archiveSuffix] = c, true, true
	}
	for _, dir := range []string{sandboxesDir, codebasesDir, spoolDir} {
		for _, name := range names[dir] {
			if !inUse[name] && f.config.Host != nil {
				f.report(f.config.Host.Remove(f.path(dir, name)), "clearing away what a crash left")
			}
		}
	}
	return nil
}
