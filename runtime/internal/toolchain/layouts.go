package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A kit is a kind of installation, recognised by the directory above its bin.
type kit struct {
	markers  []string // patterns that must all match
	parts    []string // patterns of what to show; "." is everything
	variable string   // tells the tool where it lives
}

// prefixParts leaves out a prefix's etc and its top level, where npm, pip and
// conda keep their settings.
var prefixParts = []string{"bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"}

// condaParts add the certificate authorities, the compilers' system roots, and the other environments.
var condaParts = append([]string{"ssl", "sbin", "condabin", "conda-meta", "envs", "*-conda-*", "compiler_compat"},
	prefixParts...)

// managerParts are a version manager's own programs.
var managerParts = []string{"bin", "shims", "lib", "libexec", "plugins"}

// notStores hold downloads or logs, though some of those look like installations.
var notStores = []string{
	"*cache*", "download*", "archive*", "registry", "repository", "store", "git", ".git", "pkg", "pkgs",
	"src", "source*", "tmp", "temp", "log*", "backup*",
}

// aliasNames are where a manager names versions.
var aliasNames = []string{"alias", "aliases", "global"}

// choiceNames are the files in which a manager keeps the choice of version.
var choiceNames = []string{
	"version", "*-version", "*-versions", "default", "current", "active", "config.toml", "settings.toml", "layout.v*",
}

var python = kit{markers: []string{"lib/py*3*/os.py"}, parts: prefixParts}

var kits = []kit{
	{markers: []string{"pkg/tool", "src/runtime"}, parts: []string{"."}}, // Go
	{markers: []string{"release", "lib/modules"}, parts: []string{"."}},  // a JDK
	manager("pyenv"), manager("rbenv"), manager("nodenv"),
	{markers: []string{"Cellar"}, parts: append([]string{"Cellar", "opt", "sbin"}, prefixParts...)}, // Homebrew
	{markers: []string{"bin/mvn", "boot"}, parts: []string{"bin", "boot", "lib", "conf/logging"}},
	{markers: []string{"bin/gradle", "lib"}, parts: []string{"bin", "lib"}},
	{markers: []string{"conda-meta"}, parts: condaParts},
	python,
	{markers: []string{"pyvenv.cfg"}, parts: prefixParts},
	{markers: []string{"lib/node_modules"}, parts: prefixParts},
	{markers: []string{"lib/rustlib"}, parts: prefixParts},
	{markers: []string{"lib/ruby"}, parts: prefixParts},
	{markers: []string{"autoload.php", "composer"}, parts: []string{"."}},
	{markers: []string{"specifications", "gems"}, parts: []string{"bin", "gems", "specifications", "extensions"}},
	{markers: []string{"dotnet", "host/fxr"}, parts: []string{
		"dotnet", "host", "sdk*", "shared", "packs", "templates",
	}},
	{markers: []string{"bin", "lib/*.so*"}, parts: prefixParts},
	{markers: []string{"bin", "lib/*.jar"}, parts: prefixParts},
	{markers: []string{"bin", "libexec"}, parts: prefixParts},
}

// manager describes pyenv and its relatives, whose shims choose among versions.
func manager(name string) kit {
	return kit{
		markers:  []string{"shims", "versions", "../*" + name},
		parts:    []string{"bin", "libexec", "shims", "versions", "version", "plugins", name + ".d"},
		variable: strings.ToUpper(name) + "_ROOT",
	}
}

func (k kit) matches(root string) bool {
	for _, marker := range k.markers {
		if name, ok := strings.CutPrefix(marker, "../"); ok {
			if !matchesAny(filepath.Base(root), name) {
				return false
			}
		} else if len(find(root, marker)) == 0 {
			return false
		}
	}
	return true
}

// binNames are the directories that hold programs and nothing else.
var binNames = []string{"bin", "sbin", "shims", ".bin", "condabin"}

// secretDirs, under the owner's home, show nothing whatever the PATH says.
var secretDirs = []string{".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", ".local/share/keyrings"}

// credentialNames are hidden where they turn up in a directory that is shown.
var credentialNames = []string{
	".npmrc", "npmrc", ".yarnrc*", "pip.conf", ".pypirc", ".condarc", "uv.toml", ".netrc",
	"credentials", "credentials.*", ".git-credentials", ".git", ".env", ".env.*",
	"settings.xml", "settings-security.xml", "gradle.properties", "auth.json", "auth.toml", "activate.d",
	"*.key", "id_rsa", "id_ecdsa", "id_ed25519",
}

func matchesAny(name string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if !strings.Contains(pattern, "*") {
			return pattern == name
		}
		matched, _ := filepath.Match(pattern, name)
		return matched
	})
}

// find lists the paths under root that match pattern. Unlike filepath.Glob, it
// takes root literally.
func find(root, pattern string) []string {
	first, rest, more := strings.Cut(pattern, "/")
	var paths []string
	if strings.Contains(first, "*") {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			if matchesAny(entry.Name(), first) {
				paths = append(paths, filepath.Join(root, entry.Name()))
			}
		}
	} else if _, err := os.Lstat(filepath.Join(root, first)); err == nil {
		paths = []string{filepath.Join(root, first)}
	}
	if !more {
		return paths
	}
	var deeper []string
	for _, path := range paths {
		deeper = append(deeper, find(path, rest)...)
	}
	return deeper
}
