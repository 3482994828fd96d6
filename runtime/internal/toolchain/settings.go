//go:build unix

package toolchain

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
)

// maxSettings bounds a file of settings. A longer one is left out.
const maxSettings = 256 << 10

var npmrc = inHome(".npmrc")

// settingsFiles are the tools' own. Git's are not among them, since the daemon asks git for those.
var settingsFiles = []struct {
	place  place
	format format
}{
	{npmrc, redactLines}, {inConfig("pnpm/rc"), redactLines}, {inConfig("pnpm/config.yaml"), redactYAML},
	{inHome(".yarnrc"), redactLines}, {inHome(".yarnrc.yml"), redactYAML}, {inHome(".bunfig.toml"), redactTOML},
	{inConfig("go/env"), redactLines},
	{place{"CARGO_HOME", ".cargo", "config.toml"}, redactTOML}, {place{"CARGO_HOME", ".cargo", "config"}, redactTOML},
	{inConfig("rustfmt/rustfmt.toml"), redactTOML}, {inHome(".rustfmt.toml"), redactTOML},
	{inConfig("pip/pip.conf"), redactLines}, {inHome(".pip/pip.conf"), redactLines},
	{inConfig("uv/uv.toml"), redactTOML}, {inConfig("uv/.python-version"), redactLines},
	{inConfig("pypoetry/config.toml"), redactTOML}, {inConfig("pdm/config.toml"), redactTOML},
	{inConfig("ruff/ruff.toml"), redactTOML}, {inHome(".condarc"), redactYAML},
	{inHome(".gemrc"), redactYAML},
	{place{"GRADLE_USER_HOME", ".gradle", "gradle.properties"}, redactGradle},
	{inHome(".asdfrc"), redactLines}, {inConfig("mise/config.toml"), redactTOML}, {inConfig("mise.toml"), redactTOML},
}

// versionFiles choose versions for every folder beneath them.
var versionFiles = []string{
	".tool-versions", ".python-version", ".node-version", ".nvmrc", ".ruby-version", ".java-version", ".go-version",
	"rust-toolchain", "rust-toolchain.toml", "mise.toml", ".mise.toml", ".cargo/config.toml",
}

func (s *survey) addSettings() {
	if s.ownersHome() == "" {
		return
	}
	for _, file := range settingsFiles {
		source, target := s.locate(file.place)
		s.copySettings(source, target, file.format)
	}
	dirs := []string{s.ownersHome()}
	for dir := filepath.Dir(s.folder); len(dir) > 1 && dir != s.home; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		for _, name := range versionFiles {
			path := filepath.Join(dir, name)
			s.copySettings(path, path, formatOf(name))
		}
	}
	// mise reads a project's file only if the owner has said that they trust it.
	trusted, target := s.locate(place{"XDG_STATE_HOME", ".local/state", "mise/trusted-configs"})
	s.showLayered(trusted, target)
	s.addPnpmStore()
}

// addPnpmStore names the store in pnpm's own files, which a project's setting overrides.
func (s *survey) addPnpmStore() {
	store := s.pnpmStore()
	if store == "" {
		return
	}
	if !s.inHome(store) && !s.visible(store) {
		s.result.Private = append(s.result.Private, store)
	}
	// pnpm reads the first before version 11, and then the second.
	for name, line := range map[string]string{"rc": "store-dir=%q\n", "config.yaml": "storeDir: %q\n"} {
		_, target := s.locate(inConfig("pnpm/" + name))
		text := s.result.Settings[target]
		if !strings.Contains(string(text), "storeDir:") {
			s.result.Settings[target] = fmt.Appendf(text, line, store)
		}
	}
}

// copySettings plans a copy of a file of settings, without its credentials.
func (s *survey) copySettings(source, target string, redact format) {
	text, found := s.readSettings(source)
	if !found || s.layout.Tenant || s.inFolder(target) {
		return
	}
	var redacted []byte
	if text != nil {
		redacted = redact(text, func(key, value string) (string, bool) { return s.keepSetting(source, key, value) })
	}
	askForMount := "if it holds no credential, ask them to --mount it."
	switch {
	case redacted == nil:
		s.withhold(source, "The file does not parse, is in UTF-16 or is over 256 KiB; "+askForMount)
	case s.inHome(target):
		if len(redacted) > 0 || len(text) == 0 {
			s.result.Settings[target] = redacted
		}
	case bytes.Equal(bytes.TrimSpace(redacted), bytes.TrimSpace(text)):
		s.show(source) // nothing can be copied outside the home, but it has nothing to hide
	case !s.visible(source):
		s.withhold(source, "The file lies outside their home, and has comments or settings to leave out; "+askForMount)
	}
}

// readSettings follows links, as into a repository of dotfiles, but none into the folder.
// The text is nil for a file that is there and cannot be used.
func (s *survey) readSettings(path string) (text []byte, found bool) {
	s.result.watched.add(path)
	source, err := s.allowed(path)
	if err != nil || isDir(source) {
		return nil, false
	}
	text = readSmall(source, maxSettings)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, true // in UTF-16, no credential would be recognised
	}
	return text, true
}

// setting returns a value of a file that has lines of key=value.
func (s *survey) setting(file place, key string) (found string) {
	source, _ := s.locate(file)
	text, _ := s.readSettings(source)
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		if strings.TrimSpace(name) == key {
			found = strings.Replace(s.owner.expandHome(strings.Trim(value, " \t\r\n\"")), "${HOME}", s.ownersHome(), 1)
		}
	}
	return found
}
