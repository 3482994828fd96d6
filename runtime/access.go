//go:build linux

package runtime

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/egress"
)

// accessDir is where the sandbox finds certificate authorities, and the logins of git and npm.
const accessDir = "/etc/towline-ca"

// access is what commands are given by the settings that may change while a sandbox runs.
type access struct {
	// proxied means that commands are told of the proxy.
	proxied bool
	// trusting means that they trust its authority. That lasts from the first secret on, so that a secret
	// can come and go under a running process.
	trusting bool
	// chosen are variables that the sandbox needs. options are the owner's, and the placeholders.
	chosen, options []string
}

// grant writes the files of accessDir, and returns the variables. settings is nil on the host's network.
func (s *Sandbox) grant(c Config, settings *egress.Settings, wasTrusting bool) (*access, error) {
	options, err := c.variables()
	if err != nil {
		return nil, err
	}
	a := &access{proxied: c.usesProxy(), trusting: wasTrusting || len(c.Secrets) > 0, options: options}
	var authority []byte
	if a.trusting {
		authority = s.network.egress.Authority()
	}
	files := map[string][]byte{}
	if c.Network == NetworkHost || a.proxied || a.trusting {
		a.chosen, files = egress.Trust(c.owner(), authority, accessDir)
	}
	if c.Network == NetworkHost {
		a.chosen = append(a.chosen, egress.DirectEnv(c.owner())...)
	}
	if a.trusting {
		files["gitconfig"], files["npmrc"] = settings.Logins()
		a.chosen = append(a.chosen, "NPM_CONFIG_GLOBALCONFIG="+accessDir+"/npmrc",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=include.path", "GIT_CONFIG_VALUE_0="+accessDir+"/gitconfig")
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := replaceFile(filepath.Join(s.dirs.access(), name), files[name]); err != nil {
			return nil, fmt.Errorf("write the sandbox's %s: %w", name, err)
		}
	}
	return a, nil
}

// replaceFile never shows a running command half a file. It does not sync, since each start writes the file anew.
func replaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// variables returns the entries of Env, and a placeholder for each secret.
func (c Config) variables() (entries []string, err error) {
	owner := c.owner()
	for _, option := range c.Env {
		entry, err := owner.ParseEnv(option)
		if err != nil {
			return nil, err
		}
		if err := c.checkNotSecret(entry); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	for i, secret := range c.Secrets {
		if !shellName().MatchString(secret.Name) {
			return nil, fmt.Errorf("secret number %d needs a name of letters, digits and _", i+1)
		}
		if slices.ContainsFunc(c.Secrets[:i], func(other Secret) bool { return other.Name == secret.Name }) {
			return nil, fmt.Errorf("--secret %s is given twice; list its hosts in one, with commas", secret.Name)
		}
		entries = append(entries, secret.Name+"="+c.placeholder(secret))
	}
	return entries, nil
}

func (c Config) checkNotSecret(entry string) error {
	name, value, _ := strings.Cut(entry, "=")
	for _, secret := range c.Secrets {
		hidden := strings.TrimSpace(secret.Value)
		if name == secret.Name || len(hidden) >= egress.MinSecretLength && strings.Contains(value, hidden) {
			return fmt.Errorf("--env %s would show the value that --secret %s hides; drop one of them",
				name, secret.Name)
		}
	}
	return nil
}

// placeholder owes nothing to the value. It is the same in every run of a session, so a command may store it.
func (c Config) placeholder(secret Secret) string {
	sum := sha256.Sum256([]byte(c.StateDir + "\x00" + secret.Name))
	return fmt.Sprintf("towline_secret_%x", sum[:12])
}

// environment returns what commands get in box, by the present settings.
func (s *Sandbox) environment(box *instance) environment {
	a := s.access.Load()
	chosen := a.chosen
	if a.proxied {
		chosen = slices.Concat(chosen, s.network.egress.Env(box.proxyAddress))
	}
	return s.host.environment(box.shell, box.imageEnv, chosen, a.options)
}

// predatesSecrets reports whether a connection is from a process that does not trust the proxy's authority.
func (s *Sandbox) predatesSecrets(clientPort, proxyPort int) bool {
	box := s.current.Load()
	last := box.lastUntrusting.Load()
	if last == 0 {
		return false
	}
	tag, err := box.helper.TagOfConnection(clientPort, proxyPort)
	_, trusting := box.trusting.Load(tag)
	return err == nil && !trusting && uint64(tag) >= last // tags count down
}
