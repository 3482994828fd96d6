//go:build linux

package review

import (
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/protocol"
)

// The reasons for which a path is noise.
const (
	generated = "generated"
	ignored   = "ignored"
	inGit     = "git"
)

// maxLoose is how many ignored files outside any ignored directory are listed. More are folded.
const maxLoose = 10

// Directories with these names are folded even where nothing ignores them, since only tools make them.
// Names such as dist and build are source in some projects, so those fold only where git ignores them.
var (
	installedDirs = []string{"node_modules", ".venv", "site-packages", "bower_components"}
	cacheDirs     = []string{
		"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".next", ".nuxt", ".svelte-kit",
		".turbo", ".parcel-cache", ".gradle",
	}
)

var generatedFile = lazy.Regexp(`^(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|` +
	`(yarn|bun|deno|Cargo|poetry|uv|pdm|Pipfile|Gemfile|composer|flake|mix|pubspec)\.lock|` +
	`.*\.min\.(js|css)|.*\.(js|css)\.map|.*\.tsbuildinfo)$`)

func isGeneratedFile(name string) bool { return generatedFile().MatchString(path.Base(name)) }

// Ignorer tells which paths git ignores. [fsguard.Ledger] is one.
type Ignorer interface {
	Ignored(paths []string) map[string]string
}

// place says why a path is noise, and which directory it folds into, if any.
type place struct{ dir, why string }

// findNoise returns the place of each path that is not source. A directory's path ends in a slash.
func findNoise(ledger Ignorer, names []string) map[string]place {
	noise := map[string]place{}
	var others []string
	for _, name := range names {
		if dir, inner, ok := inGitDir(strings.TrimSuffix(name, "/")); ok {
			if strings.HasSuffix(name, "/") || isGitsOwn(inner) {
				noise[name] = place{dir, inGit}
			}
		} else if dir := toolsDir(name); dir != "" {
			noise[name] = place{dir, generated}
			others = append(others, dir+"/") // it may lie in an ignored one
		} else {
			others = append(others, name)
		}
	}
	if ledger == nil {
		return noise
	}
	roots := ledger.Ignored(slices.Compact(others))
	var loose []string
	for _, name := range names {
		root := roots[name]
		if known := noise[name]; known.why == generated && roots[known.dir+"/"] != known.dir+"/" {
			root = roots[known.dir+"/"]
		} else if known.why != "" {
			continue
		}
		if dir, isDir := strings.CutSuffix(root, "/"); isDir {
			noise[name] = place{dir, ignored}
		} else if root != "" {
			noise[name] = place{"", ignored}
			loose = append(loose, name)
		}
	}
	if len(loose) > maxLoose {
		for _, name := range loose {
			noise[name] = place{".", ignored}
		}
	}
	return noise
}

// toolsDir returns the outermost directory of a path that only tools make, or "".
func toolsDir(name string) string {
	end := 0
	for part := range strings.SplitAfterSeq(name, "/") {
		end += len(part)
		dir, isDir := strings.CutSuffix(part, "/")
		if isDir && (slices.Contains(installedDirs, dir) || slices.Contains(cacheDirs, dir)) {
			return name[:end-1]
		}
	}
	return ""
}

// fewPatches is how many files of one fold a command may change before it counts as an installer or a build.
const fewPatches = 5

// handEdits returns the paths that someone meant to change, which are never folded. Applying changes
// forgets the requests that made them, so the log is asked too.
func handEdits(steps []fsguard.Step, requests []request) map[string]bool {
	changedBy := map[fsguard.Author][]string{}
	for _, step := range steps {
		for _, author := range step.By {
			if !step.IsDir {
				changedBy[author] = append(changedBy[author], step.Path)
			}
		}
	}
	byHand := map[string]bool{}
	for author, paths := range changedBy {
		markHandEdits(byHand, author.Summary, paths)
	}
	for _, r := range requests {
		markHandEdits(byHand, r.Op+" "+r.Subject, slices.Concat(r.Summary, r.Changed))
	}
	return byHand
}

// rewrites returns the ignored files that a command changed in passing, as a script does a local config:
// a few in one place, which the command did not make itself. An install or a build changes many.
func rewrites(files []File, noise map[string]place, requests []request) map[string]bool {
	existed := map[string]bool{}
	changedBy := map[fsguard.Author][]string{}
	for _, file := range files {
		if noise[file.Path].why != ignored || toolsDir(file.Path) != "" {
			continue
		}
		existed[file.Path] = file.OldMode != 0 && file.Mode != 0
		for _, step := range file.steps {
			for _, author := range step.By {
				changedBy[author] = append(changedBy[author], file.Path)
			}
		}
	}
	rewritten := map[string]bool{}
	judge := func(paths []string, isOld func(name string) bool) {
		byPlace := map[place][]string{}
		for _, name := range paths {
			if _, isIgnored := existed[name]; isIgnored {
				byPlace[noise[name]] = append(byPlace[noise[name]], name)
			}
		}
		for _, names := range byPlace {
			for _, name := range names {
				if len(names) <= fewPatches && isOld(name) && !isGeneratedFile(name) {
					rewritten[name] = true
				}
			}
		}
	}
	for _, paths := range changedBy {
		judge(paths, func(name string) bool { return existed[name] })
	}
	// A waiting file has only its task's last author, and applying forgets even that. So the log is asked too.
	// Where a list there was cut short, the request may have made any file of the places that it names.
	made, filled := map[string]bool{}, map[place]bool{}
	for _, r := range requests {
		cutShort := len(r.Changed) < r.ChangedCount
		if !cutShort {
			judge(r.Changed, func(name string) bool { return existed[name] || made[name] || filled[noise[name]] })
		}
		for _, name := range r.Changed {
			made[name] = true
			filled[noise[name]] = filled[noise[name]] || cutShort
		}
	}
	return rewritten
}

// markHandEdits judges the paths that one request changed, by its operation and subject. A path is meant if
// a file tool wrote it, if a command names it, or if it is one of a few changes to installed packages.
func markHandEdits(byHand map[string]bool, request string, paths []string) {
	op, subject, _ := strings.Cut(request, " ")
	named := map[string]bool{}
	partsWords := func(r rune) bool { return strings.ContainsRune(" \t\n'\"<>|;&()=,", r) }
	for word := range strings.FieldsFuncSeq(subject, partsWords) {
		named[strings.TrimPrefix(path.Clean(word), protocol.Workspace+"/")] = true
	}
	var patches []string
	for _, name := range paths {
		if op == protocol.OpWrite || op == protocol.OpEdit || isNamed(named, name, len(paths)) {
			byHand[name] = true
		}
		if isInstalled(name) {
			patches = append(patches, name)
		}
	}
	if len(patches) <= fewPatches {
		for _, name := range patches {
			byHand[name] = true
		}
	}
}

// isNamed reports whether a command's words include a path, or as after a cd, its end. A bare
// file name counts only among few changes: "index.js" is in every package that an install brings.
func isNamed(words map[string]bool, name string, changes int) bool {
	for rest, inDir := name, true; inDir; {
		if words[rest] && (strings.Contains(rest, "/") || rest == name || changes <= fewPatches) {
			return true
		}
		_, rest, inDir = strings.Cut(rest, "/")
	}
	return false
}

// isInstalled reports whether a path is a file of an installed package, and not a cache beside them.
func isInstalled(name string) bool {
	dir := toolsDir(name)
	if !slices.Contains(installedDirs, path.Base(dir)) {
		return false
	}
	inner := name[len(dir):]
	first, _, _ := strings.Cut(strings.TrimPrefix(inner, "/"), "/")
	isCache := strings.HasPrefix(first, ".") && first != ".pnpm" && first != ".bin"
	return !isCache && !strings.Contains(inner, "/__pycache__/")
}
