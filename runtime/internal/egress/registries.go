package egress

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/runtime/internal/guard"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// askTimeout bounds the wait for the owner's package managers.
const askTimeout = time.Minute

// registries is what the owner's package managers reported.
type registries struct {
	hosts []target
	env   []string // the same settings for the sandbox, without credentials
	notes []string
	// files holds the settings that no variable can carry, by their paths in the sandbox.
	files map[string][]byte
	// cargoIndexes are the URLs of sparse indexes, each of which names a host for its crates.
	cargoIndexes []string
	// private maps the hosts that led to a private address, when they were first allowed, to that address.
	private map[target]target
	// withCredentials holds the hosts that have a note about theirs.
	withCredentials map[target]bool
}

// A manager is a package manager that can be asked for its registries.
type manager struct {
	name     string
	ask      func(*registries, context.Context, toolchain.Owner) error
	settings []string // its files
}

var managers = []manager{
	{"npm", (*registries).askNPM, []string{"$HOME/.npmrc"}},
	{"go", (*registries).askGo, []string{"$XDG_CONFIG_HOME/go/env"}},
	{"pip", (*registries).askPip, []string{"$XDG_CONFIG_HOME/pip/pip.conf", "$HOME/.pip/pip.conf"}},
	{"cargo", (*registries).askCargo, []string{"$CARGO_HOME/config", "$CARGO_HOME/config.toml"}},
	{"Maven", (*registries).askMaven, []string{"$HOME/.m2/settings.xml", "$HOME/.mavenrc"}},
}

func findRegistries(ctx context.Context, owner toolchain.Owner, g guard.Guard) (registries, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found := make([]registries, len(managers))
	var asking sync.WaitGroup
	for i, m := range managers {
		asking.Go(func() {
			err := m.checkSettings(owner)
			if err == nil {
				err = g.Run(func() error { return m.ask(&found[i], ctx, owner) })
			}
			if err != nil && !errors.Is(err, exec.ErrNotFound) {
				found[i] = registries{notes: []string{fmt.Sprintf("No registry of %s is allowed: %v.", m.name, err)}}
			}
		})
	}
	asking.Wait()
	all := registries{files: map[string][]byte{}}
	for _, one := range found {
		all.hosts = append(all.hosts, one.hosts...)
		all.env = append(all.env, one.env...)
		all.notes = append(all.notes, one.notes...)
		all.cargoIndexes = append(all.cargoIndexes, one.cargoIndexes...)
		maps.Copy(all.files, one.files)
	}
	if len(all.hosts) == 0 {
		const none = "no npm, go, pip, cargo or mvn on the PATH reports a registry; name the hosts with --allow-host."
		return all, errors.New(strings.Join(append([]string{none}, all.notes...), " "))
	}
	return all, nil
}

// checkSettings refuses a manager that the agent could configure, as it can when
// the shared folder is the owner's dotfiles.
func (m manager) checkSettings(owner toolchain.Owner) error {
	for _, setting := range m.settings {
		file := os.Expand(setting, func(name string) string { return settingsRoot(owner, name) })
		if _, err := owner.Resolve(file); errors.Is(err, toolchain.ErrInFolder) {
			return fmt.Errorf("%s cannot be trusted, since %w", file, err)
		}
	}
	return nil
}

// settingsRoot returns the directory that a variable names, or its default in the owner's home.
func settingsRoot(owner toolchain.Owner, variable string) string {
	defaults := map[string]string{"XDG_CONFIG_HOME": ".config", "CARGO_HOME": ".cargo"}
	return cmp.Or(owner.Getenv(variable), filepath.Join(owner.Getenv("HOME"), defaults[variable]))
}

// readOwnersText is readOwnersFile for settings, however an editor saved them.
func readOwnersText(owner toolchain.Owner, file string) string {
	text, _, _ := textfile.Decode(readOwnersFile(owner, file))
	return text
}

func webTarget(address *url.URL) (host target, ok bool) {
	port, web := map[string]uint16{"http": 80, "https": 443}[address.Scheme]
	host, err := parseTarget(address.Host, port)
	return host, web && err == nil
}

// output runs a program of the owner's. Its error leaves out what the program
// printed, which may quote a credential.
func output(ctx context.Context, owner toolchain.Owner, env []string, name string, args ...string) ([]byte, error) {
	cmd, err := owner.Command(ctx, name, args...)
	if err != nil {
		return nil, err
	}
	cmd.Env = append(cmd.Env, env...)
	cmd.WaitDelay = time.Second
	text, err := toolchain.Output(cmd)
	if err != nil {
		return nil, fmt.Errorf("asking %s failed (%w)", name, err)
	}
	return text, nil
}

// add allows the host of a registry's URL, and returns the URL without its
// credentials. It returns "" for one that is not on the web.
func (r *registries) add(address string) string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return ""
	}
	host, ok := webTarget(parsed)
	if !ok {
		return ""
	}
	hasCredentials := parsed.User != nil || parsed.RawQuery != ""
	if hasCredentials && !r.withCredentials[host] {
		if r.withCredentials == nil {
			r.withCredentials = map[target]bool{}
		}
		r.withCredentials[host] = true
		note := fmt.Sprintf("The registry at %s is allowed, but its credentials stay outside the sandbox.", host)
		r.notes = append(r.notes, note)
	}
	r.hosts = append(r.hosts, host)
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}).String()
}

func (r *registries) set(name, value string) {
	if value != "" {
		r.env = append(r.env, name+"="+value)
	}
}

var npmRegistryKey = lazy.Regexp(`^(@[\w.-]+:)?registry$`)

func (r *registries) askNPM(ctx context.Context, owner toolchain.Owner) error {
	text, err := output(ctx, owner, nil, "npm", "config", "list", "--json", "--no-update-notifier", "--logs-max=0")
	if err != nil {
		return err
	}
	var settings map[string]any
	if err := json.Unmarshal(text, &settings); err != nil {
		return errors.New("`npm config list --json` printed no JSON")
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if address, ok := settings[key].(string); ok && npmRegistryKey().MatchString(key) {
			r.set("npm_config_"+key, r.add(address))
		}
	}
	if len(r.hosts) == 0 {
		return errors.New("npm does not show a registry whose URL holds a password; name its host with --allow-host")
	}
	return nil
}

func (r *registries) askGo(ctx context.Context, owner toolchain.Owner) error {
	text, err := output(ctx, owner, []string{"GOTOOLCHAIN=local"}, "go", "env", "-json",
		"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB")
	if err != nil {
		return err
	}
	var settings map[string]string
	if err := json.Unmarshal(text, &settings); err != nil {
		return errors.New("`go env -json` printed no JSON")
	}
	// Each entry keeps its separator, which says when go tries the next.
	var proxies strings.Builder
	for _, entry := range regexp.MustCompile(`([^,|]+)([,|]?)`).FindAllStringSubmatch(settings["GOPROXY"], -1) {
		address := strings.TrimSpace(entry[1])
		if address != "direct" && address != "off" {
			address = r.add(withScheme(address))
		}
		if address != "" {
			proxies.WriteString(address + entry[2])
		}
	}
	r.set("GOPROXY", strings.TrimRight(proxies.String(), ",|"))
	// GOSUMDB is "off" or "name[+key] [url]". Go asks the database itself when the
	// module proxy does not mirror it.
	fields := strings.Fields(settings["GOSUMDB"])
	switch {
	case len(fields) > 1:
		r.set("GOSUMDB", strings.TrimSpace(fields[0]+" "+r.add(withScheme(fields[1]))))
	case len(fields) == 1:
		if name, _, _ := strings.Cut(fields[0], "+"); name != "off" {
			r.add(withScheme(name))
		}
		r.set("GOSUMDB", fields[0])
	}
	for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		r.set(name, settings[name])
	}
	return nil
}

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}

// pipScript prints the settings that `pip install` would use, defaults included,
// which no pip command does. It runs without site processing: a project installed
// with `pip install -e` is on Python's path, and could supply a sitecustomize.
const pipScript = `
import json, os, site, sys
venv = os.path.dirname(os.path.dirname(sys.executable))
if os.path.exists(os.path.join(venv, "pyvenv.cfg")):
    sys.prefix = venv
sys.path += site.getsitepackages([sys.prefix]) + [site.getusersitepackages()]
try:
    from pip._internal.commands import create_command
except ModuleNotFoundError:
    print("null")
    sys.exit()
options, _ = create_command("install").parse_args([])
print(json.dumps({"Index": options.index_url, "Extra": options.extra_index_urls, "Trusted": options.trusted_hosts}))
`

func (r *registries) askPip(ctx context.Context, owner toolchain.Owner) error {
	text, err := output(ctx, owner, nil, "python3", "-I", "-S", "-c", pipScript)
	if err != nil {
		return err
	}
	var settings *struct {
		Index          string
		Extra, Trusted []string
	}
	if err := json.Unmarshal(text, &settings); err != nil {
		return errors.New("pip's settings could not be read")
	}
	if settings == nil {
		return exec.ErrNotFound
	}
	r.set("PIP_INDEX_URL", r.add(settings.Index))
	for i, address := range settings.Extra {
		settings.Extra[i] = r.add(address)
	}
	r.set("PIP_EXTRA_INDEX_URL", strings.TrimSpace(strings.Join(settings.Extra, " ")))
	r.set("PIP_TRUSTED_HOST", strings.Join(settings.Trusted, " "))
	r.notes = append(r.notes, "A Python index may keep its files on another host. "+
		"That one needs --allow-host, and the first refusal names it.")
	return nil
}
