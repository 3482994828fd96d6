//go:build unix

package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

// toolVariables are the variables that change what a tool does. The rest of the owner's environment
// stays out, since a credential can have any name.
var toolVariables = []string{
	"CC", "CXX", "CPP", "AR", "LD", "FC", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "FFLAGS", "MAKEFLAGS",
	"CPATH", "*_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_*", "CMAKE_*", "SOURCE_DATE_EPOCH",
	"NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "NODE_NO_WARNINGS", "NPM_CONFIG_*", "PNPM_*", "YARN_*", "COREPACK_*",
	"PYTHON*", "PIP_*", "PIPX_*", "PIPENV_*", "UV_*", "POETRY_*", "PDM_*", "VIRTUAL_ENV", "CONDA_*",
	"GOFLAGS", "GOOS", "GOARCH", "GOAMD64", "GOARM*", "GOROOT", "GOPATH", "GOBIN", "GOCACHE", "GOMODCACHE", "GOPROXY",
	"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOINSECURE", "GOTOOLCHAIN", "GOEXPERIMENT", "GODEBUG", "GOWORK",
	"GO111MODULE", "CGO_*", "CARGO_*", "RUSTFLAGS", "RUSTDOCFLAGS", "RUSTC*", "RUST_BACKTRACE", "RUSTUP_*",
	"JAVA_HOME", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "CLASSPATH", "MAVEN_OPTS", "MAVEN_ARGS",
	"GRADLE_OPTS", "GRADLE_USER_HOME", "GEM_HOME", "GEM_PATH", "RUBYOPT", "RAILS_ENV", "MIX_ENV",
	"ASDF_*", "MISE_*", "NVM_DIR", "FNM_*", "VOLTA_*", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION",
	"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME",
}

// tenantVariables are the few that a hosted sandbox gets.
var tenantVariables = []string{
	"GOROOT", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "RUSTUP_TOOLCHAIN", "GOTOOLCHAIN", "*ENV_VERSION",
}

func isToolVariable(name string) bool { return matchesAny(strings.ToUpper(name), toolVariables...) }

var (
	// writtenDir matches the settings that name a directory which the tool writes.
	writtenDir = lazy.Regexp(`(?i)cache|store|target.?dir|^(XDG_.*|GOPATH|GOBIN|CARGO_HOME|GRADLE_USER_HOME)$`)
	// sandboxesOwn matches the settings that the sandbox makes for itself, or that name a process's own files.
	sandboxesOwn = lazy.Regexp(`(?i)tmp|^(npm_config_)?((global_|local_)?prefix|(user|global)config)$`)
	pathInValue  = lazy.Regexp(`(?:^|[\s="'])(/[^/\s"',][^\s"',]*)`)
	versionValue = lazy.Regexp(`^[\w.+-]{1,32}$`)
)

// addVariables passes on the tools' variables. Those of a tool that is not listed are known by
// their values: a directory of what is shown, or a version.
func (s *survey) addVariables() {
	for _, entry := range s.owner.Environ {
		name, _, _ := strings.Cut(entry, "=")
		value := s.owner.Getenv(name)
		wanted := isToolVariable(name) ||
			matchesAny(name, "*_HOME", "*_ROOT", "*_DIR", "*_PREFIX", "*_INSTALL") && s.holdsToolchain(value) ||
			matchesAny(name, "*_VERSION") && versionValue().MatchString(value) && s.namesToolchain(name)
		if s.layout.Tenant {
			wanted = matchesAny(name, tenantVariables...) && !s.inHome(value)
		}
		if !wanted || value == "" || strings.HasPrefix(name, "GIT_") || s.layout.Image && name == "LD_LIBRARY_PATH" {
			continue
		}
		if kept, ok := s.keepSetting(name, name, value); ok {
			s.env[name] = kept
		}
	}
}

// holdsToolchain reports whether something is shown in dir, or dir in something.
func (s *survey) holdsToolchain(dir string) bool {
	if !filepath.IsAbs(dir) || subpath.Within(s.home, dir) {
		return false
	}
	dir = filepath.Clean(dir)
	for target := range s.shown {
		if overlaps(target, dir) {
			return true
		}
	}
	return slices.ContainsFunc(s.path, func(entry string) bool {
		return filepath.Dir(entry) == dir && s.visible(entry)
	})
}

// namesToolchain reports whether a variable starts with the name of a directory on the PATH, as
// GOENV_VERSION does with ~/.goenv/shims.
func (s *survey) namesToolchain(variable string) bool {
	tool, _, _ := strings.Cut(strings.ToLower(variable), "_")
	return slices.ContainsFunc(s.path, func(entry string) bool {
		return strings.TrimPrefix(filepath.Base(filepath.Dir(entry)), ".") == tool
	})
}

// keepSetting decides about a setting from source. Besides credentials, it drops one that names a
// path which is not there inside, since the tool would then fail where its default works.
func (s *survey) keepSetting(source, key, owners string) (string, bool) {
	if sandboxesOwn().MatchString(key) || strings.Contains(owners, "--jobserver") {
		return "", false
	}
	value, ok := withoutSecrets(key, owners)
	if !ok && !secretName().MatchString(key) {
		s.withhold(source, "A value looks like a credential; if it is needed, ask them to pass it with --env.")
	} else if !ok || value != owners {
		s.withholdCredential(source)
	}
	if !ok {
		return "", false
	}
	if writtenDir().MatchString(key) && filepath.IsAbs(value) {
		return value, s.inHome(value) || s.inFolder(value)
	}
	if strings.HasSuffix(key, "PATH") {
		return value, true // a search passes over what is absent
	}
	paths := []string{value}
	if !filepath.IsAbs(value) {
		paths = nil
		for _, match := range pathInValue().FindAllStringSubmatch(value, -1) {
			paths = append(paths, match[1])
		}
	}
	i := slices.IndexFunc(paths, s.lacks)
	if i < 0 {
		return value, true
	}
	// What only looks like a path may be a credential.
	if _, err := os.Stat(paths[i]); err == nil {
		s.withhold(source, fmt.Sprintf("A value names %.200q, which is not here; ask them to --mount it.", paths[i]))
	}
	return "", false
}

// lacks reports whether a path of the owner's is of no use inside. A directory in the home is,
// since the tool can make it there.
func (s *survey) lacks(path string) bool {
	path = filepath.Clean(path)
	if s.layout.Image && s.inSystem(path) {
		return true
	}
	_, copied := s.result.Settings[path]
	if copied || s.visible(path) || s.inFolder(RealPath(path)) || s.holdsToolchain(path) {
		return false
	}
	info, err := os.Stat(path)
	return !s.inHome(path) || err == nil && !info.IsDir()
}
