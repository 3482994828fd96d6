//go:build linux

package git

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The files of a [Mirror] that the sandbox must be pointed at. They name the others.
const (
	SystemFile = "system"
	GlobalFile = "global"
	// OverridesFile must outrank a repository's own settings.
	OverridesFile = "overrides"
	// AboveFile is an ignore file for the sandbox's root directory. Only a folder below
	// the top of a repository has one.
	AboveFile = "above"
)

// SandboxBasics is what git needs in any sandbox, where the folder's files may belong to another user.
const SandboxBasics = "[safe]\n\tdirectory = *\n"

// Mirrorer copies the owner's git settings for a sandbox, less credentials and missing programs.
// Conditional includes stay conditional, so git in the sandbox picks the right ones for each
// repository and branch, even one made later. It is not safe for concurrent use.
type Mirrorer struct {
	// Folder is the folder's absolute path, and Aliases are others by which the owner reaches it.
	Folder  string
	Aliases []string
	// Places are the folder's paths in the sandbox, and Dir is where that finds the mirror's files.
	Places []string
	Dir    string
	// Writable lists the host's directories, besides the folder, that the agent can write.
	Writable []string
	// HostNetwork says that the sandbox can reach the owner's proxy.
	HostNetwork bool
	// Missing holds those of [Mirror.Needs] that the sandbox is known to lack.
	Missing map[string]bool
	// Worktrees lists more of the folder's repositories, by relative path. Only those near its top are looked for.
	Worktrees []string

	keys keySet
}

// Mirror is the owner's settings at one moment. It does not change once made.
type Mirror struct {
	// Files holds what belongs in [Mirrorer.Dir], by relative path.
	Files map[string]File
	// Ignores is for [NewIgnore].
	Ignores []byte
	// Needs lists the programs and paths that the settings count on.
	Needs []string
	// Notices say how git in the sandbox differs from the owner's.
	Notices []Notice

	folder    string
	worktrees []string
	repos     []repository
	sources   map[string]fileVersion
}

// File is a file of a mirror, or a symbolic link.
type File struct {
	Content    []byte
	Executable bool
	Link       string
}

// fileVersion is zero for a file that is absent.
type fileVersion struct {
	inode        uint64
	size         int64
	mtime, ctime unix.Timespec
}

func versionOf(name string) fileVersion {
	var stat unix.Stat_t
	if unix.Stat(name, &stat) != nil {
		return fileVersion{}
	}
	return fileVersion{stat.Ino, stat.Size, stat.Mtim, stat.Ctim}
}

// Outdated reports whether a file that the mirror was made from has changed, come or gone.
func (m *Mirror) Outdated() bool {
	for name, version := range m.sources {
		if versionOf(name) != version {
			return true
		}
	}
	return false
}

// RepositoriesChanged reports whether the folder has gained or lost one. It costs more than Outdated.
func (m *Mirror) RepositoriesChanged() bool {
	h := openHost(m.folder)
	defer h.close()
	return !slices.Equal(m.repos, h.usableRepositories(m.worktrees))
}

// usableRepositories returns those in which the sandbox's git works. The folder's own may be a linked worktree.
func (h *host) usableRepositories(worktrees []string) []repository {
	repos, _ := h.findRepositories(func(string) bool { return false })
	if own, ok := h.openRepository(h.folder); ok && !slices.Contains(repos, own) {
		repos = append(repos, own)
	}
	for _, worktree := range worktrees {
		repo, ok := h.openRepository(path.Join(h.folder, worktree))
		_, inside := h.relative(repo.commonDir)
		if ok && inside && !slices.Contains(repos, repo) {
			repos = append(repos, repo)
		}
	}
	return repos
}

// mirroring is the making of one Mirror.
type mirroring struct {
	*Mirrorer
	*Mirror
	ctx      context.Context
	host     *host
	git      ownersGit
	writable []string
	// own is the repository that the folder is, or lies in, if any.
	own repository

	err      error
	includes int
	// copied counts the bytes of the files that settings name.
	copied int
	// excludes is the global ignore file that applies in own.
	excludes string
	// signs holds the signing settings that are on, and signingAliases the aliases that make commits.
	signs          map[string]bool
	signingAliases []string
}

// Mirror reads the settings. With an error it still returns a mirror, of what could be read.
func (r *Mirrorer) Mirror(ctx context.Context) (*Mirror, error) {
	h := openHost(r.Folder)
	defer h.close()
	m := &mirroring{Mirrorer: r, ctx: ctx, host: h, signs: map[string]bool{}}
	m.Mirror = &Mirror{Files: map[string]File{}, folder: h.folder, sources: map[string]fileVersion{}}
	m.writable = append([]string{h.folder}, r.Writable...)
	m.own, _ = h.enclosingRepository(h.folder)
	if m.own.worktree == h.folder {
		m.writable = append(m.writable, m.own.commonDir) // a linked worktree's lies outside the folder
	}
	m.git = findOwnersGit(m.writable)
	m.worktrees = slices.Clone(r.Worktrees)
	m.repos = h.usableRepositories(m.worktrees)

	system, global, environment := m.readOwners()
	overrides := slices.Concat(m.readRepositories(), environment, identityOverrides(), m.unsigned())
	m.Files[SystemFile] = File{Content: append(formatConfig(system), SandboxBasics...)}
	m.Files[GlobalFile] = File{Content: formatConfig(global)}
	m.Files[OverridesFile] = File{Content: formatConfig(overrides)}
	m.readIgnores()
	return m.Mirror, m.err
}

// watch comes before a file is read, so that no later change is missed.
func (m *mirroring) watch(name string) {
	if _, watched := m.sources[name]; !watched {
		m.sources[name] = versionOf(name)
	}
}

// readOwners returns the settings that apply in every repository, by scope.
func (m *mirroring) readOwners() (system, global, environment []setting) {
	globals := globalFiles()
	for _, name := range append(globals, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")) {
		m.watch(name)
	}
	files, err := m.git.list(m.ctx)
	m.err = err
	m.excludes = path.Join(configHome(), "git/ignore")
	for _, file := range files {
		from := origin{file: file.name, applies: true}
		if file.name != "" {
			m.watch(file.name)
			from.untrusted = reachesAny(file.name, m.writable)
		}
		settings := m.translate(file.settings, from)
		switch {
		case file.name == "":
			environment = append(environment, settings...)
		case slices.Contains(globals, path.Clean(file.name)):
			global = append(global, settings...)
		default:
			system = append(system, settings...)
		}
	}
	global = append(m.defaultFiles(slices.Concat(system, global)), global...)
	return append(identityDefaults(), system...), global, environment
}

// defaultFiles names the copies of the files that git reads when no setting names others.
func (m *mirroring) defaultFiles(settings []setting) (defaults []setting) {
	for _, pair := range [][2]string{{"excludesfile", "git/ignore"}, {"attributesfile", "git/attributes"}} {
		s := setting{section: "core", key: pair[0], value: path.Join(configHome(), pair[1])}
		m.watch(s.value)
		if lastValue(settings, s.name()) == "" && m.sources[s.value] != (fileVersion{}) {
			defaults = append(defaults, m.translate([]setting{s}, origin{})...)
		}
	}
	return defaults
}

// readRepositories returns what the repositories' own settings take from outside the folder.
func (m *mirroring) readRepositories() (overrides []setting) {
	globalSigns := m.signs
	signs := len(m.repos) == 0 && len(globalSigns) > 0
	for _, repo := range m.repos {
		m.signs = maps.Clone(globalSigns)
		var settings []setting
		for _, name := range []string{repo.commonDir + "/config", repo.gitDir + "/config.worktree"} {
			from := origin{file: name, untrusted: true, visible: true, applies: repo == m.own}
			settings = append(settings, m.translate(m.readConfig(name), from)...)
		}
		conditions := m.relocate(gitDirCondition{"gitdir", globEscaper.Replace(repo.gitDir)})
		overrides = append(overrides, m.includeIf(conditions, settings)...)
		signs = signs || len(m.signs) > 0
		m.checkAlternates(repo)
	}
	if signs {
		m.Notices = append(m.Notices, signingNotice(m.signingAliases))
	}
	return overrides
}

// unsigned turns signing off in the folder's repositories, where it would fail for want of the key.
func (m *mirroring) unsigned() []setting {
	var off []setting
	for _, name := range signingKeys {
		off = append(off, parseListed(name+"\nfalse"))
	}
	conditions := m.relocate(gitDirCondition{"gitdir", globEscaper.Replace(m.folder) + "/**"})
	if _, inside := m.host.relative(m.own.gitDir); !inside && m.own.gitDir != "" {
		conditions = append(conditions, "gitdir:"+globEscaper.Replace(m.own.gitDir))
	}
	return m.includeIf(conditions, off)
}

// checkAlternates looks for object stores outside the folder, as git clone --shared leaves. They are
// not shown unasked, since they hold another repository's whole history.
func (m *mirroring) checkAlternates(repo repository) {
	objects := repo.commonDir + "/objects"
	m.watch(objects + "/info/alternates")
	content, _ := readSmall(m.host, objects+"/info/alternates")
	for line := range strings.Lines(string(content)) {
		line = strings.TrimRight(line, "\r\n")
		store := absolute(objects, line)
		_, inside := m.host.relative(store)
		if line != "" && line[0] != '#' && !inside && m.lacks(store) {
			m.Notices = append(m.Notices, borrowedNotice("objects", store))
		}
	}
}

// lacks notes that the sandbox needs a program or path, and reports whether it is known to be missing.
func (m *mirroring) lacks(need string) bool {
	if !slices.Contains(m.Needs, need) && len(m.Needs) < maxNeeds {
		m.Needs = append(m.Needs, need)
	}
	return m.Missing[need]
}

const maxNeeds = 256

// identityDefaults makes an author that only the environment names serve as the committer too.
func identityDefaults() []setting {
	return fromEnvironment("EMAIL user.email", "GIT_AUTHOR_NAME user.name", "GIT_AUTHOR_EMAIL user.email")
}

func identityOverrides() []setting {
	return fromEnvironment("GIT_AUTHOR_NAME author.name", "GIT_AUTHOR_EMAIL author.email",
		"GIT_COMMITTER_NAME committer.name", "GIT_COMMITTER_EMAIL committer.email")
}

// fromEnvironment takes pairs of a variable and the setting that stands for it.
func fromEnvironment(pairs ...string) (settings []setting) {
	for _, pair := range pairs {
		variable, name, _ := strings.Cut(pair, " ")
		if value := os.Getenv(variable); value != "" {
			settings = append(settings, parseListed(name+"\n"+value))
		}
	}
	return settings
}
