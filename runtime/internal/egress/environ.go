package egress

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/internal/wire/tunnel"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// maxBundleSize is many times the size of a system's whole set of authorities.
const maxBundleSize = 16 << 20

// ownLoopback keeps servers that run in the sandbox reachable from it.
const ownLoopback = "localhost,127.0.0.1,::1,0.0.0.0"

// Env returns the variables that make programs use the proxy at address, a
// host:port inside the sandbox, and the owner's registries.
func (p *Proxy) Env(address string) []string {
	proxy := "http://" + address
	env := bothCases("HTTP_PROXY", proxy)
	env = append(env, bothCases("HTTPS_PROXY", proxy)...)
	env = append(env, bothCases("NO_PROXY", ownLoopback)...)
	// Node's own fetch ignores the variables unless told.
	env = append(env, "NODE_USE_ENV_PROXY=1")
	return append(env, p.registries.env...)
}

// DirectEnv returns the owner's proxy variables without their credentials, for a
// sandbox on the host's network.
func DirectEnv(owner toolchain.Owner) []string {
	settings := upstreamSettings(owner)
	var env []string
	for _, variable := range [][2]string{{"HTTP_PROXY", settings.HTTPProxy}, {"HTTPS_PROXY", settings.HTTPSProxy}} {
		if upstream, err := tunnel.ParseProxy(variable[1]); err == nil {
			env = append(env, bothCases(variable[0], upstream.Scheme+"://"+upstream.Host)...)
		}
	}
	if env != nil && settings.NoProxy != "" {
		env = append(env, bothCases("NO_PROXY", settings.NoProxy)...)
	}
	return env
}

func bothCases(name, value string) []string {
	return []string{name + "=" + value, strings.ToLower(name) + "=" + value}
}

// A bundleSetting names a file of certificate authorities: by a variable, or else
// by a key in a file of the owner's home, which the sandbox does not see.
type bundleSetting struct{ variable, file, key string }

var bundleSettings = []bundleSetting{
	{variable: "SSL_CERT_FILE"}, {variable: "CURL_CA_BUNDLE"}, {variable: "NODE_EXTRA_CA_CERTS"},
	{variable: "REQUESTS_CA_BUNDLE"}, {variable: "CARGO_HTTP_CAINFO"},
	{"GIT_SSL_CAINFO", ".gitconfig", "sslcainfo"},
	{"NPM_CONFIG_CAFILE", ".npmrc", "cafile"},
	{"PIP_CERT", ".config/pip/pip.conf", "cert"},
}

// value returns the path that the owner set, or "".
func (s bundleSetting) value(owner toolchain.Owner) string {
	found := cmp.Or(owner.Getenv(s.variable), owner.Getenv(strings.ToLower(s.variable)))
	if found != "" || s.file == "" {
		return found
	}
	home := owner.Getenv("HOME")
	for line := range strings.Lines(string(readOwnersFile(owner, filepath.Join(home, s.file)))) {
		key, value, _ := strings.Cut(line, "=")
		if strings.EqualFold(strings.TrimSpace(key), s.key) {
			found = strings.Trim(strings.TrimSpace(value), `"`)
		} else if strings.HasPrefix(line, `[http "`) {
			break // what follows may be trusted for one host only
		}
	}
	if rest, ok := strings.CutPrefix(found, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return found
}

// Trust copies the certificate authorities that the owner's settings name
// into hostDir, and returns the variables that name them in a sandbox that shows
// hostDir at dirInside.
func Trust(owner toolchain.Owner, hostDir, dirInside string) ([]string, error) {
	var env []string
	copies := map[string]string{} // the owner's path to the name of its copy
	for _, setting := range bundleSettings {
		variable, source := setting.variable, setting.value(owner)
		if _, done := copies[source]; !done {
			copies[source] = ""
			if bundle := readCertificates(owner, source); bundle != nil {
				copies[source] = strings.ToLower(variable) + ".pem"
				if err := saveBundle(filepath.Join(hostDir, copies[source]), bundle); err != nil {
					return nil, fmt.Errorf("copy the certificates of %s: %w", variable, err)
				}
			}
		}
		if name := copies[source]; name != "" {
			env = append(env, variable+"="+path.Join(dirInside, name))
		}
	}
	return env, nil
}

func saveBundle(file string, bundle []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, bundle, 0o644)
}

// readOwnersFile returns a file's text, or nil if it is unreadable or the agent
// could have written it.
func readOwnersFile(owner toolchain.Owner, file string) []byte {
	file, err := owner.Resolve(file)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxBundleSize {
		return nil
	}
	text, _ := os.ReadFile(file)
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}

// readCertificates returns a PEM file's certificates alone, since such a file may
// hold a private key too. It returns nil if there are none.
func readCertificates(owner toolchain.Owner, file string) []byte {
	var bundle []byte
	rest := readOwnersFile(owner, file)
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return bundle
		}
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
}

// ownerRoots returns the system's authorities together with the owner's.
func ownerRoots(owner toolchain.Owner) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, setting := range bundleSettings {
		roots.AppendCertsFromPEM(readCertificates(owner, setting.value(owner)))
	}
	return roots
}
