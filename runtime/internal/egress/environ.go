package egress

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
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
	return append(env, p.Settings().registries.env...)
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

// authorityVariable names a file with the proxy's authority alone.
const authorityVariable = "TOWLINE_CA_FILE"

// systemBundles are where distributions keep their certificate authorities.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

// Trust returns the files, by name, that hold the certificate authorities of the owner's settings, and the
// variables that name them in dirInside. If authority is not nil, programs come to trust that one as well.
func Trust(owner toolchain.Owner, authority []byte, dirInside string) (env []string, files map[string][]byte) {
	files = map[string][]byte{}
	add := func(variable string, bundle []byte) {
		name := fmt.Sprintf("%.8x.pem", sha256.Sum256(bundle))
		files[name] = bundle
		env = append(env, variable+"="+path.Join(dirInside, name))
	}
	var usual []byte
	if authority != nil {
		add(authorityVariable, authority)
		usual = usualCertificates(owner)
	}
	for _, setting := range bundleSettings {
		bundle := readCertificates(owner, setting.value(owner))
		switch {
		case bundle != nil:
			add(setting.variable, slices.Concat(bundle, authority))
		case authority == nil || setting.variable == "NPM_CONFIG_CAFILE": // without it, npm trusts what Node does
		case setting.variable == "NODE_EXTRA_CA_CERTS": // the only one that adds to a program's own authorities
			add(setting.variable, authority)
		default:
			add(setting.variable, slices.Concat(usual, authority))
		}
	}
	return env, files
}

// usualCertificates returns what a program trusts that has no setting of its own.
func usualCertificates(owner toolchain.Owner) []byte {
	bundle := readCertificates(owner, owner.Getenv("SSL_CERT_FILE"))
	for _, file := range systemBundles {
		if system := readCertificates(owner, file); system != nil && !bytes.Equal(system, bundle) {
			return append(bundle, system...)
		}
	}
	return bundle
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
