package egress

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	// cargoFile applies to every project, since cargo reads the settings of each parent directory.
	cargoFile = "/.cargo/config.toml"
	// defaultSource is cargo's name for the registry that it uses unless told otherwise.
	defaultSource = "crates-io"
	// firstSparseCargo is the first 1.x whose default index is served over plain HTTPS, not git.
	firstSparseCargo = 70
)

// cargoSettings are the parts of cargo's config.toml that name registries. Tokens are not among them.
type cargoSettings struct {
	Source     map[string]cargoSource   `toml:"source,omitempty"`
	Registries map[string]cargoRegistry `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
}

type cargoRegistry struct {
	Index string `toml:"index,omitempty"`
}

func (r *registries) askCargo(ctx context.Context, owner toolchain.Owner) error {
	if _, err := owner.LookPath("cargo"); err != nil {
		return err
	}
	owners, err := readCargoSettings(owner)
	if err != nil {
		return err
	}
	inside := cargoSettings{Source: map[string]cargoSource{}, Registries: map[string]cargoRegistry{}}
	for _, name := range slices.Sorted(maps.Keys(owners.Registries)) {
		if index := r.addCargoIndex(owners.Registries[name].Index); index != "" {
			inside.Registries[name] = cargoRegistry{index}
		}
	}
	// Only the sources that stand in for the default one are in use. One may itself be replaced.
	name := defaultSource
	for range len(owners.Source) {
		next := owners.Source[name].ReplaceWith
		if next == "" {
			break
		}
		name = next
	}
	if name == defaultSource {
		index, err := defaultCargoIndex(ctx, owner)
		if err != nil {
			r.notes = append(r.notes, fmt.Sprintf("The default registry of cargo is not allowed: %v.", err))
		}
		r.addCargoIndex(index)
	} else if index := r.addCargoIndex(owners.Source[name].Registry); index != "" {
		inside.Source[name] = cargoSource{Registry: index}
		inside.Source[defaultSource] = cargoSource{ReplaceWith: name}
	} else if inside.Registries[name].Index != "" {
		inside.Source[defaultSource] = cargoSource{ReplaceWith: name}
	} else {
		r.notes = append(r.notes, fmt.Sprintf("Your cargo takes crates from %q, which is not on the web.", name))
	}
	if len(inside.Source)+len(inside.Registries) == 0 {
		return nil
	}
	content, err := toml.Marshal(inside)
	r.files = map[string][]byte{cargoFile: content}
	return err
}

func readCargoSettings(owner toolchain.Owner) (cargoSettings, error) {
	settings := cargoSettings{Registries: map[string]cargoRegistry{}}
	home := settingsRoot(owner, "CARGO_HOME")
	// Where both exist, cargo reads the one with the older name.
	text := cmp.Or(readOwnersText(owner, home+"/config"), readOwnersText(owner, home+"/config.toml"))
	if err := toml.Unmarshal([]byte(text), &settings); err != nil {
		// The parser's error may quote a token.
		return settings, fmt.Errorf("its settings in %s are not valid TOML", home)
	}
	for _, entry := range owner.Environ {
		variable, index, _ := strings.Cut(entry, "=")
		name, prefixed := strings.CutPrefix(variable, "CARGO_REGISTRIES_")
		name, suffixed := strings.CutSuffix(name, "_INDEX")
		if prefixed && suffixed {
			settings.Registries[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = cargoRegistry{index}
		}
	}
	return settings, nil
}

// addCargoIndex is add for the URL of an index, which is in git unless marked as sparse.
func (r *registries) addCargoIndex(index string) string {
	address, sparse := strings.CutPrefix(index, "sparse+")
	address = r.add(address)
	if address == "" {
		return ""
	}
	if !sparse {
		r.notes = append(r.notes, fmt.Sprintf("The cargo index at %s is in git, and may keep its crates on another "+
			"host. That one needs --allow-host, and the first refusal names it.", r.hosts[len(r.hosts)-1]))
		return address
	}
	r.cargoIndexes = append(r.cargoIndexes, address)
	return "sparse+" + address
}

// defaultCargoIndex learns what no cargo command prints. It has cargo search through a proxy
// on loopback, which notes the host and lets nothing out.
func defaultCargoIndex(ctx context.Context, owner toolchain.Owner) (string, error) {
	env := []string{"RUSTUP_AUTO_INSTALL=0"}
	version, err := output(ctx, owner, env, "cargo", "--version")
	if err != nil {
		return "", err
	}
	var minor int
	if _, err := fmt.Sscanf(string(version), "cargo 1.%d", &minor); err == nil && minor < firstSparseCargo {
		return "", fmt.Errorf("before 1.%d it is on a host of git repositories; name that with --allow-host",
			firstSparseCargo)
	}
	home, err := os.MkdirTemp("", "towline-cargo-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(home)
	if _, err := owner.Resolve(home); err != nil {
		return "", fmt.Errorf("the temporary directory cannot be trusted, since %w", err)
	}
	// Other users can reach the proxy too, so it heeds only a client that has the password.
	password := rand.Text()
	asked := make(chan string, 1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	proxy := &http.Server{ReadHeaderTimeout: idleTimeout, ErrorLog: silent}
	proxy.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if _, given, _ := r.BasicAuth(); given == password {
			select {
			case asked <- r.Host:
			default:
			}
		}
		w.WriteHeader(http.StatusForbidden)
	})
	go func() { _ = proxy.Serve(listener) }() // it ends only with Close
	defer proxy.Close()
	env = append(env, "CARGO_HOME="+home, "CARGO_HTTP_PROXY=http://cargo:"+password+"@"+listener.Addr().String(),
		"NO_PROXY=", "no_proxy=", "CARGO_NET_RETRY=0", "CARGO_NET_OFFLINE=false",
		"CARGO_REGISTRIES_CRATES_IO_PROTOCOL=sparse")
	_, _ = output(ctx, owner, env, "cargo", "search", "--registry", defaultSource, "a") // it is meant to fail
	select {
	case host := <-asked:
		return "sparse+https://" + host + "/", nil
	default:
		return "", errors.New("cargo did not show it; name its hosts with --allow-host")
	}
}
