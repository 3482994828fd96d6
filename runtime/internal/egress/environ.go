//go:build linux

package egress

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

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
		if upstream, err := parseUpstream(variable[1]); err == nil {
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

// bundleVariables each name a file of certificate authorities.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE", "npm_config_cafile",
	"REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
}

// Trust copies the certificate authorities that the owner's environment names
// into hostDir, and returns the variables that name them in a sandbox that shows
// hostDir at dirInside.
func Trust(owner toolchain.Owner, hostDir, dirInside string) ([]string, error) {
	var env []string
	copies := map[string]string{} // the owner's path to the name of its copy
	for _, variable := range bundleVariables {
		source := owner.Getenv(variable)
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

// readCertificates returns a PEM file's certificates alone, since such a file may
// hold a private key too. It returns nil for a file that is of no use.
func readCertificates(owner toolchain.Owner, file string) []byte {
	file, err := owner.Resolve(file)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxBundleSize {
		return nil
	}
	text, _ := os.ReadFile(file)
	var bundle []byte
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
	return bundle
}

// ownerRoots returns the system's authorities together with the owner's.
func ownerRoots(owner toolchain.Owner) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, variable := range bundleVariables {
		roots.AppendCertsFromPEM(readCertificates(owner, owner.Getenv(variable)))
	}
	return roots
}
