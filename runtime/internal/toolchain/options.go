package toolchain

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

// maxVariable is the kernel's bound on one entry of an environment.
const maxVariable = 128<<10 - 1

// Mount shows the host's Source at Target inside the sandbox.
type Mount struct {
	Source, Target string
	Writable       bool
	// Layered has writes go to a directory of the sandbox's own, which is laid over Source.
	Layered bool
}

// ParseMount reads a --mount option, SOURCE[:TARGET][:ro|rw]. It refuses a source
// that would lead around the rules or to the pairing secret.
func (o Owner) ParseMount(option string) (Mount, error) {
	mount, err := o.parseMount(option)
	if err != nil {
		return Mount{}, fmt.Errorf("--mount %q: %w", option, err)
	}
	return mount, nil
}

func (o Owner) parseMount(option string) (Mount, error) {
	var mount Mount
	parts := strings.Split(option, ":")
	if mode := strings.ToLower(parts[len(parts)-1]); len(parts) > 1 && (mode == "ro" || mode == "rw") {
		mount.Writable = mode == "rw"
		parts = parts[:len(parts)-1]
	}
	if len(parts) > 2 || parts[0] == "" {
		return mount, errors.New("write it as SOURCE[:TARGET][:ro|rw], such as ~/data:/data")
	}
	source, err := filepath.Abs(o.expandHome(parts[0]))
	if err != nil {
		return mount, err
	}
	mount.Target = source
	if len(parts) == 2 {
		mount.Target = filepath.Clean(o.expandHome(parts[1]))
	}
	mount.Source, err = o.Resolve(source)
	if err != nil {
		return mount, err
	}
	if subpath.Within(RealPath(o.Folder), mount.Source) {
		return mount, errors.New("it holds the shared folder, and would show it without its rules; " +
			"mount a narrower directory")
	}
	for _, private := range o.Private {
		if overlaps(mount.Source, RealPath(private)) {
			return mount, fmt.Errorf("it would reveal Towline's own files in %s; mount a narrower directory", private)
		}
	}
	if !filepath.IsAbs(mount.Target) {
		return mount, fmt.Errorf("%q is neither an absolute path nor ro or rw", parts[1])
	}
	for _, taken := range []string{"/workspace", "/proc", "/dev", o.Folder} {
		if overlaps(mount.Target, taken) {
			return mount, fmt.Errorf("the sandbox needs %s for itself; name another target, as in SOURCE:/data", taken)
		}
	}
	return mount, nil
}

func overlaps(a, b string) bool { return subpath.Within(a, b) || subpath.Within(b, a) }

// expandHome does what a shell would have done, for options from a config file.
func (o Owner) expandHome(path string) string {
	if home := o.Getenv("HOME"); home != "" && subpath.Within(path, "~") {
		return home + path[1:]
	}
	return path
}

var variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ParseEnv reads an --env option and returns NAME=value. A bare NAME takes the
// owner's value. Errors never repeat a value, which may be a secret.
func (o Owner) ParseEnv(option string) (string, error) {
	name, value, given := strings.Cut(option, "=")
	if !variableName().MatchString(name) {
		return "", fmt.Errorf("--env %q: write it as NAME or NAME=value, with letters, digits and _ in the name", name)
	}
	if !given {
		value, given = o.lookupEnv(name)
		if !given {
			return "", fmt.Errorf("--env %s: that variable is not set; export it, or write %s=value", name, name)
		}
	}
	entry := name + "=" + value
	if len(entry) > maxVariable || strings.ContainsRune(value, 0) {
		return "", fmt.Errorf("--env %s: a value must be under 128 KiB and hold no NUL byte", name)
	}
	return entry, nil
}
