//go:build linux

// Package gitsettings keeps the sandbox's git settings like the owner's, and tells both sides where they
// differ. Package internal/disk/git decides what the settings are; this one puts them in place before each
// command, and reads them again only when a file that they came from has changed.
package gitsettings

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// sandboxDir is where the sandbox finds the settings, read-only.
const sandboxDir = "/etc/towline/git"

// Settings is safe for concurrent use.
type Settings struct {
	// dir is the host's side of sandboxDir, and home the sandbox's home directory.
	dir, home string
	hosted    bool
	warn      func(sentence string)

	// mu guards the rest. It is not held while a command runs.
	mu       sync.Mutex
	mirrorer git.Mirrorer
	mirror   *git.Mirror
	// told holds the sentences that the owner or the agent has had.
	told map[string]bool
}

// Open reads the owner's settings for the sandbox that config describes, and keeps its copies in dir.
// A hosted folder gets none. What goes wrong is a warning, since all but git works without them.
func Open(config runtime.Config, dir string, warn func(sentence string)) *Settings {
	s := &Settings{
		dir: dir, home: filepath.Join(config.StateDir, "home"), hosted: config.Hosted, warn: warn,
		mirror: &git.Mirror{}, told: map[string]bool{},
	}
	s.mirrorer = git.Mirrorer{
		Folder: config.Folder, Aliases: config.Aliases, Dir: sandboxDir,
		Places:   slices.Compact([]string{config.Folder, protocol.Workspace}),
		Writable: writableMounts(config.Mounts), HostNetwork: config.Network == runtime.NetworkHost,
		Missing: map[string]bool{},
	}
	if !s.hosted {
		s.reloadLocked()
	}
	return s
}

// writableMounts returns the sources of the --mount options that let the agent write.
func writableMounts(options []string) (dirs []string) {
	for _, option := range options {
		if !strings.HasSuffix(strings.ToLower(option), ":rw") {
			continue
		}
		source, _, _ := strings.Cut(option, ":")
		if rest, inHome := strings.CutPrefix(source, "~/"); inHome {
			source = filepath.Join(os.Getenv("HOME"), rest)
		}
		source, _ = filepath.Abs(source)
		if resolved, err := filepath.EvalSymlinks(source); err == nil {
			dirs = append(dirs, resolved)
		}
	}
	return dirs
}

// Furnish returns a sandbox's config with what its git needs. The config's own files and variables win.
func (s *Settings) Furnish(config runtime.Config) runtime.Config {
	files := map[string][]byte{"/etc/gitconfig": []byte(git.SandboxBasics)}
	dirs := map[string]string{}
	var env []string
	if !s.hosted {
		// The variable reaches a git that was built to look elsewhere, and the file one whose variables were cleared.
		files["/etc/gitconfig"] = []byte("[include]\n\tpath = " + sandboxDir + "/" + git.SystemFile + "\n")
		if config.Files["/etc/gitconfig"] == nil {
			env = append(env, "GIT_CONFIG_SYSTEM=/etc/gitconfig")
		}
		// This is how git passes on its -c options. It leaves GIT_CONFIG_COUNT free for commands.
		env = append(env, "GIT_CONFIG_PARAMETERS='include.path="+sandboxDir+"/"+git.OverridesFile+"'")
		dirs[sandboxDir] = s.dir
	}
	if _, below := s.latest().Files[git.AboveFile]; below {
		// ripgrep reads the ignore files of every directory above, but by default only where it finds .git.
		dirs["/.gitignore"] = filepath.Join(s.dir, git.AboveFile)
		files["/etc/towline/ripgreprc"] = []byte("--no-require-git\n")
		env = append(env, "RIPGREP_CONFIG_PATH=/etc/towline/ripgreprc")
	}
	maps.Copy(files, config.Files)
	maps.Copy(dirs, config.Dirs)
	config.Files, config.Dirs, config.Env = files, dirs, append(env, config.Env...)
	return config
}

// Ignores returns the ignore patterns that lie outside the folder, for [git.NewIgnore].
func (s *Settings) Ignores() []byte { return s.current(false).Ignores }

func (s *Settings) latest() *git.Mirror {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mirror
}

// current brings the settings up to date. Only with forGit does it look for new repositories.
func (s *Settings) current(forGit bool) *git.Mirror {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hosted && (s.mirror.Outdated() || forGit && s.mirror.RepositoriesChanged()) {
		s.reloadLocked()
	}
	return s.mirror
}

func (s *Settings) reloadLocked() {
	// It serves every request, so the end of one must not cut it short.
	mirror, err := s.mirrorer.Mirror(context.Background())
	if err != nil {
		s.warnOnceLocked("Git in the sandbox goes without some of your settings, which cannot be read: " +
			err.Error() + ".")
	}
	if err := s.install(mirror); err != nil {
		s.warnOnceLocked("Your git settings cannot be copied for the sandbox: " + err.Error() + ".")
	}
	s.mirror = mirror
	for _, notice := range mirror.Notices {
		if notice.Owner != "" {
			s.warnOnceLocked(notice.Owner)
		}
	}
}

func (s *Settings) warnOnceLocked(sentence string) {
	key := "owner: " + sentence
	if !s.told[key] {
		s.told[key] = true
		s.warn(sentence)
	}
}
