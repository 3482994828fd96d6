//go:build linux

package git

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
)

// Owner is the part of the owner's global git settings that the sandbox gets.
// The rest, with its credential helpers and tokens, stays out.
type Owner struct {
	Name, Email string
	// Ignores is the content of the global ignore file.
	Ignores []byte
}

// LoadOwner reads the owner's global settings as they apply in a folder, given
// by its absolute path. What is missing or unreadable is left empty.
func LoadOwner(folder string) Owner {
	h := openHost(folder)
	defer h.close()
	global := loadGlobal(h, folder)
	ignores := cmp.Or(lastValue(global.settings, "core.excludesfile"), path.Join(configHome(), "git/ignore"))
	owner := Owner{
		Name:  cmp.Or(os.Getenv("GIT_AUTHOR_NAME"), lastValue(global.settings, "user.name")),
		Email: cmp.Or(os.Getenv("GIT_AUTHOR_EMAIL"), lastValue(global.settings, "user.email"), os.Getenv("EMAIL")),
	}
	// A file of the folder's is the rules' to give or withhold.
	ignores = absolute(folder, ignores)
	if _, inFolder := h.relative(realPath(ignores)); !inFolder {
		owner.Ignores, _ = readSmall(h, ignores)
	}
	return owner
}

// Config returns a global config file for the sandbox. ignoresPath is where
// the sandbox finds Ignores; if it is empty, git looks in ~/.config/git/ignore.
func (o Owner) Config(ignoresPath string) []byte {
	var out []byte
	// The folder's files may belong to another user than the sandbox's.
	for _, s := range [][3]string{
		{"user", "name", o.Name}, {"user", "email", o.Email},
		{"core", "excludesFile", ignoresPath}, {"safe", "directory", "*"},
	} {
		if s[2] != "" {
			out = fmt.Appendf(out, "[%s]\n\t%s = %s\n", s[0], s[1], quoteValue(s[2]))
		}
	}
	return out
}

// hostConfig is a series of config files on the host, with each include that may apply in the folder.
// It tells which of the folder's files to hold, and unlike a [Mirrorer] it starts no program.
type hostConfig struct {
	host     *host
	gitDir   string
	files    []string
	settings []setting
}

func configHome() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), absolute("/", "~/.config")) }

// globalFiles returns the places of the owner's global settings, weakest first.
func globalFiles() []string {
	if only, ok := os.LookupEnv("GIT_CONFIG_GLOBAL"); ok {
		return []string{absolute("/", only)}
	}
	return []string{path.Join(configHome(), "git/config"), absolute("/", "~/.gitconfig")}
}

func loadGlobal(h *host, folder string) *hostConfig {
	config := &hostConfig{host: h, gitDir: path.Join(folder, DirName)}
	if repo, ok := h.enclosingRepository(folder); ok {
		config.gitDir = repo.gitDir
	}
	for _, name := range globalFiles() {
		config.read(name)
	}
	return config
}

func (c *hostConfig) read(name string) {
	if len(c.files) == maxConfigs {
		return
	}
	c.files = append(c.files, name)
	content, _ := readSmall(c.host, name)
	settings, _ := parseConfig(content)
	for _, s := range settings {
		if !s.isInclude() {
			c.settings = append(c.settings, s)
		} else if s.value != "" && c.mayApply(s.subsection, path.Dir(name)) {
			c.read(absolute(path.Dir(name), s.value))
		}
	}
}

// mayApply judges an include's condition. The agent can change a branch or add a remote, so
// only one on the repository's place can rule it out.
func (c *hostConfig) mayApply(text, dir string) bool {
	condition, onPlace := parseGitDirCondition(text, dir)
	return !onPlace || condition.matches(c.gitDir)
}

// realPath says where the owner's tools would find a path, if it exists. It follows
// any link, so the result is only for comparing: [host] is the way to read.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return filepath.ToSlash(resolved)
	}
	return name
}
