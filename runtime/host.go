//go:build linux

package runtime

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	hostname = "towline"
	// npmPrefix, in the private home, stands in for the owner's, which is read-only.
	npmPrefix = "/.npm-global"
)

// The host's directories that bubblewrap shows, read-only.
var (
	essentialDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}
	systemDirs    = append([]string{"/opt", "/nix/store", "/sys/devices/system/cpu"}, essentialDirs...)
)

// etcPatterns are the parts of /etc that programs need. It is a list of what to
// show, since root owns the secrets there and needs no capability to read them.
var etcPatterns = []string{
	"alternatives", "ld.so.*", "ld-musl-*", "localtime", "timezone", "locale.alias", "os-release", "lsb-release",
	"debian_version", "nsswitch.conf", "protocols", "services", "mime.types", "magic", "shells",
	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
	"pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
	"bash.bashrc", "inputrc", "terminfo", "vim", "vimrc", "nanorc", "fonts", "groff", "manpath.config", "texmf",
	"python3*", "perl", "php", "java*", "maven/m2.conf", "maven/logging", "mono", "R", "ImageMagick-*", "chromium.d",
}

// etcNetworkPatterns are added on the host's network.
var etcNetworkPatterns = []string{"hosts", "resolv.conf", "host.conf", "gai.conf"}

// host is what a sandbox is given of the owner's machine, besides system directories.
type host struct {
	kind   Kind
	tools  *tools
	mounts []mount // all but the toolchains
	// globalBin has what `npm install --global` installs. It leads the PATH, so that a command runs
	// the version that it has installed and not the owner's.
	globalBin string
	// Variables, weakest first: the owner's, and those that the sandbox needs.
	user, chosen []string
}

// environment merges the host's variables with an image's, the network's and the owner's options.
func (h host) environment(shell string, image, network, options []string) environment {
	common := h.user
	if h.kind == Docker {
		// The image's programs come before the owner's toolchains.
		path := strings.Trim(lookup(image, "PATH")+":"+lookup(h.user, "PATH"), ":")
		common = merge(common, image, []string{"PATH=" + path})
	}
	own := []string{"SHELL=" + shell, "PATH=" + h.globalBin + ":" + lookup(common, "PATH")}
	common = merge(common, h.chosen, network, own)
	return environment{
		command:  merge(common, unattended, options),
		terminal: merge(common, []string{"TERM=xterm-256color"}, options),
	}
}

func surveyHost(c Config, dirs stateDirs) (h host, err error) {
	name := userName()
	h = host{kind: c.Kind, globalBin: c.plainHome() + npmPrefix + "/bin"}
	h.chosen = []string{
		"HOME=" + c.home(), "USER=" + name, "LOGNAME=" + name, "GIT_OPTIONAL_LOCKS=0",
		"NPM_CONFIG_PREFIX=" + c.plainHome() + npmPrefix,
	}
	h.mounts, err = c.parseMounts()
	if err != nil {
		return h, err
	}
	h.tools, err = newTools(c, dirs, h.mounts)
	if err != nil {
		return h, fmt.Errorf("look for toolchains: %w", err)
	}
	// pnpm installs no global program without a home, and this is the one that it would choose.
	defaults := []string{"PNPM_HOME=" + c.home() + "/.local/share/pnpm"}
	h.user = slices.Concat(locale(c.Kind), defaults, h.tools.plan.Load().Env)
	for target, source := range c.Dirs {
		h.mounts = append(h.mounts, mount{source: toolchain.RealPath(source), target: filepath.Clean(target)})
	}
	h.mounts = append(h.mounts, mount{source: dirs.access(), target: accessDir})

	files := identityFiles(c, name)
	maps.Copy(files, c.Files)
	for i, target := range slices.Sorted(maps.Keys(files)) {
		if !filepath.IsAbs(target) {
			return h, fmt.Errorf("the sandbox's file %q needs an absolute path", target)
		}
		source := fmt.Sprintf("%s/file%d", dirs.scratch, i)
		if err := os.WriteFile(source, files[target], 0o644); err != nil {
			return h, err
		}
		file := mount{source: source, target: filepath.Clean(target), fixed: true}
		h.mounts = append(h.mounts, c.inEveryHome(file)...)
	}
	return h, nil
}

func (c Config) parseMounts() (mounts []mount, err error) {
	owner := c.owner()
	for _, option := range c.Mounts {
		m, err := owner.ParseMount(option)
		if err != nil {
			return nil, err
		}
		home := toolchain.RealPath(owner.Getenv("HOME"))
		if m.Source == home || m.Writable && subpath.Within(home, m.Source) {
			return nil, fmt.Errorf("--mount %q: it would open the whole home directory; mount a narrower one", option)
		}
		mounts = append(mounts, c.inEveryHome(mount{source: m.Source, target: m.Target, writable: m.Writable})...)
	}
	return mounts, nil
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return cmp.Or(current.Username, "towline")
	}
	return "towline"
}

// locale returns the owner's language and time zone. An image has its own locales.
func locale(kind Kind) []string {
	env := []string{"LANG=C.UTF-8"}
	for _, name := range []string{"LANG", "LC_ALL", "TZ"} {
		if value := os.Getenv(name); value != "" && kind == Bwrap {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// identityFiles stand in for the host's lists of users and hosts.
func identityFiles(c Config, name string) map[string][]byte {
	files := map[string][]byte{}
	if c.Kind != Bwrap {
		return files
	}
	const nobody = 65534 // every other user of the host shows as this one
	files["/etc/passwd"] = fmt.Appendf(nil, "%s:x:%d:%d::%s:/bin/sh\nnobody:x:%d:%[5]d::/nonexistent:/bin/false\n",
		name, os.Geteuid(), os.Getegid(), c.home(), nobody)
	files["/etc/group"] = fmt.Appendf(nil, "%s:x:%d:\nnogroup:x:%d:\n", name, os.Getegid(), nobody)
	if c.Network != NetworkHost {
		files["/etc/hosts"] = []byte("127.0.0.1 localhost " + hostname + "\n::1 localhost\n")
	}
	return files
}

// systemMounts returns what bubblewrap shows of the system, and the paths within
// its part of /etc that are not for everyone to read.
func systemMounts(network Network) (mounts []mount, secrets []string) {
	for _, dir := range systemDirs {
		// The backend recreates a relative link.
		if link, err := os.Readlink(dir); err != nil || filepath.IsAbs(link) {
			if source, err := filepath.EvalSymlinks(dir); err == nil {
				mounts = append(mounts, mount{source: source, target: dir})
			}
		}
	}
	patterns := etcPatterns
	if network == NetworkHost {
		patterns = slices.Concat(patterns, etcNetworkPatterns)
	}
	for _, pattern := range patterns {
		targets, _ := filepath.Glob("/etc/" + pattern) // the patterns are well formed
		for _, target := range targets {
			source, err := filepath.EvalSymlinks(target)
			if err != nil {
				continue
			}
			if found := notPublic(source); !slices.Contains(found, source) {
				// Network settings are mounted and not copied, since a laptop's change as it moves.
				fixed := !slices.Contains(etcNetworkPatterns, pattern) && !isDir(source)
				mounts = append(mounts, mount{source: source, target: target, fixed: fixed})
				secrets = append(secrets, found...)
			}
		}
	}
	return mounts, secrets
}

// notPublic lists the files and directories under root that others may not read.
func notPublic(root string) (paths []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return nil // what this process cannot read, the sandbox cannot either
		}
		if info, err := entry.Info(); err == nil && info.Mode()&0o004 == 0 {
			paths = append(paths, path)
			if entry.IsDir() {
				return fs.SkipDir
			}
		}
		return nil
	})
	return paths
}
