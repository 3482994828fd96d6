//go:build linux

package git

import (
	"cmp"
	"os"
	"path"
)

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
