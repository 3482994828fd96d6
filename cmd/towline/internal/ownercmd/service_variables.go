//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/lazy"
)

// daemonVariables are what the daemon reads from the owner's shell, which a service does not
// inherit. Letter case does not count, since programs differ on it.
var daemonVariables = []string{
	// Proxies and certificate authorities.
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO", "NPM_CONFIG_CAFILE", "PIP_CERT",
	// Registries.
	"NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST",
	"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB",
	// Toolchains.
	"GOROOT", "GOTOOLCHAIN", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN",
	"PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION",
	"PYENV_ROOT", "NVM_DIR", "FNM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "COREPACK_HOME", "PNPM_HOME",
	"UV_PYTHON_INSTALL_DIR", "CARGO_HOME", "GOPATH", "GOMODCACHE", "GRADLE_USER_HOME",
	// Docker, git and the locale.
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
	"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
	"LANG", "LC_ALL", "TZ",
}

// serviceVariables are the values that a service keeps from the shell that installed it.
// They may be secrets, so they go in a file of the state directory. Units are often kept
// with published dotfiles.
type serviceVariables map[string]string

var variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

// collectVariables takes daemonVariables and each bare --env NAME from an environment.
func collectVariables(environ, envOptions []string) (serviceVariables, error) {
	set := map[string]string{}
	kept := serviceVariables{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		set[name] = value
		if value != "" && slices.Contains(daemonVariables, strings.ToUpper(name)) {
			kept[name] = value
		}
	}
	for _, option := range envOptions {
		name, _, hasValue := strings.Cut(option, "=")
		if !variableName().MatchString(name) {
			return nil, fmt.Errorf("--env %q: write it as NAME or NAME=value, with letters, digits and _ in the name",
				name)
		}
		if hasValue {
			continue
		}
		value, isSet := set[name]
		if !isSet {
			return nil, fmt.Errorf("--env %s: that variable is not set; export it, and the service will keep its value",
				name)
		}
		kept[name] = value
	}
	for name, value := range kept {
		if !utf8.ValidString(value) {
			return nil, fmt.Errorf("systemd cannot pass on %s, since its value is not UTF-8; unset it", name)
		}
	}
	return kept, nil
}

func (v serviceVariables) names() []string { return slices.Sorted(maps.Keys(v)) }

// save writes them in the format of systemd's EnvironmentFile.
func (v serviceVariables) save(path string) error {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	var text strings.Builder
	for _, name := range v.names() {
		fmt.Fprintf(&text, "%s=\"%s\"\n", name, escape.Replace(v[name]))
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text.String()), 0o600)
}

// variablesPath returns where the service of a unit file keeps its variables.
func variablesPath(unitFile string) (string, error) {
	state, err := statefile.Dir()
	name := strings.TrimSuffix(filepath.Base(unitFile), ".service") + ".env"
	return filepath.Join(state, "services", name), err
}

func removeVariables(unitFile string) error {
	path, err := variablesPath(unitFile)
	if err != nil {
		return err
	}
	err = os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // an earlier version installed it
	}
	return err
}
