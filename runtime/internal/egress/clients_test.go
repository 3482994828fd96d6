//go:build linux

package egress

import (
	"archive/zip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// startHTTPS returns a server's address, and a file with its certificate and key.
func startHTTPS(t *testing.T, handler http.Handler) (address, bundle string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test"}, IsCA: true, BasicConstraintsValid: true,
		DNSNames:  []string{"proxy.test", "example.test", "npm.test", "go.test", "pip.test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	bundle = filepath.Join(t.TempDir(), "bundle.pem")
	writeFile(t, bundle, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	return server.Listener.Addr().String(), bundle
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o755))
}

func writeZip(t *testing.T, path string, files map[string]string) {
	t.Helper()
	var content strings.Builder
	archive := zip.NewWriter(&content)
	for name, text := range files {
		file, err := archive.Create(name)
		check(t, err)
		fmt.Fprint(file, text)
	}
	check(t, archive.Close())
	writeFile(t, path, content.String())
}

// emptyHome returns a home in which go leaves no process behind. Its telemetry would write there during the removal.
func emptyHome(t *testing.T) string {
	home := t.TempDir()
	writeFile(t, home+"/.config/go/telemetry/mode", "off")
	return home
}

// run runs a script in a home of its own, with nothing but env and the PATH.
func run(t *testing.T, dir string, env []string, script string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append([]string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}, env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// newSite lays out a git repository and a registry for each package manager.
func newSite(t *testing.T) http.Handler {
	site := t.TempDir()
	writeFile(t, site+"/package/package.json", `{"name":"pad","version":"1.0.0","description":"fetched"}`)
	writeFile(t, site+"/npm/pad", `{"name":"pad","dist-tags":{"latest":"1.0.0"},
		"versions":{"1.0.0":{"name":"pad","version":"1.0.0","dist":{"tarball":"https://npm.test/pad.tgz"}}}}`)
	writeFile(t, site+"/go/example.test/m/@v/v1.0.0.info", `{"Version":"v1.0.0"}`)
	writeFile(t, site+"/go/example.test/m/@v/v1.0.0.mod", "module example.test/m\n")
	writeZip(t, site+"/go/example.test/m/@v/v1.0.0.zip",
		map[string]string{"example.test/m@v1.0.0/m.go": "package fetched\n"})
	writeFile(t, site+"/simple/pad/index.html", `<!DOCTYPE html><a href="/pad-1.0-py3-none-any.whl">pad</a>`)
	writeZip(t, site+"/pad-1.0-py3-none-any.whl", map[string]string{
		"pad.py": "# fetched\n", "pad-1.0.dist-info/RECORD": "",
		"pad-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: pad\nVersion: 1.0\n",
		"pad-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
	})
	if output, err := run(t, site, nil, `tar czf pad.tgz package; cd package; git init -q; git add .
		git -c user.name=test -c user.email=test@example.test commit -qm first; git update-server-info`); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return http.FileServer(http.Dir(site))
}

func TestRealClientsNeedNoHelp(t *testing.T) {
	testenv.Need(t, "git", "curl", "npm", "go", "python3")
	home, folder, site := emptyHome(t), t.TempDir(), newSite(t)
	secure, bundle := startHTTPS(t, site)
	writeFile(t, home+"/.npmrc", "registry=https://npm.test/npm/\n@team:registry=http://team.test:8080/\n"+
		"//npm.test/npm/:_authToken=CANARY\ncafile="+bundle+"\n")
	writeFile(t, home+"/.gitconfig", "[http]\r\n\tsslCAInfo = \""+bundle+"\"\r\n")
	writeFile(t, home+"/.config/go/env",
		"GOPROXY=https://owner:CANARY@go.test/go|file:///srv/modules,direct\nGOSUMDB=sums.test+key\n"+
			"GONOSUMDB=example.test\n")
	writeFile(t, home+"/.config/pip/pip.conf",
		"[install]\nindex-url = https://owner:CANARY@pip.test/simple\ncert = "+bundle+"\n")
	// What an agent could plant, in a folder that is the daemon's directory and on its PATH.
	for _, name := range []string{"npm", "go", "python3", "node"} {
		writeFile(t, folder+"/"+name, "#!/bin/sh\ntouch "+folder+"/ran")
	}
	writeFile(t, folder+"/package.json", "{}")
	writeFile(t, folder+"/.npmrc", "registry=https://planted.test/\n")
	writeFile(t, folder+"/sitecustomize.py", fmt.Sprintf("open(%q, 'w')", folder+"/ran"))
	userSite, err := run(t, home, nil, "python3 -m site --user-site")
	check(t, err)
	writeFile(t, strings.TrimSpace(userSite)+"/editable.pth", "import sys; sys.path.insert(0, '"+folder+"')\n")
	t.Chdir(folder)

	owner := toolchain.Owner{Folder: folder,
		Environ: []string{"HOME=" + home, "PATH=.:" + folder + ":" + os.Getenv("PATH")}}
	for _, variable := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE"} {
		owner.Environ = append(owner.Environ, variable+"="+bundle)
	}
	network := exampleNetwork(map[string]string{public + ":443": secure, public + ":80": startHTTP(t, site.ServeHTTP)})
	for _, name := range []string{"npm.test", "go.test", "pip.test"} {
		network.names[name] = []string{public}
	}
	p := newProxy(t, Config{Allow: []string{"example.test"}, Registries: true, Owner: owner}, network)
	if _, err := os.Stat(folder + "/ran"); err == nil {
		t.Error("a program from the folder ran")
	}
	// The machine's own pip.conf may add indexes after these.
	want := []string{"example.test", "team.test:8080", "npm.test:443", "go.test:443", "sums.test:443", "pip.test:443"}
	if got := p.Allowed(); len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
		t.Fatalf("allowed %v, want %v; notes: %v", got, want, p.Notes())
	}
	certificates := t.TempDir()
	env, files := Trust(owner, nil, certificates)
	for name, content := range files {
		check(t, os.WriteFile(certificates+"/"+name, content, 0o644))
	}
	env = append(env, p.Env(serve(t, p))...)
	if seen, _ := run(t, certificates, env, "env; cat *"); strings.Contains(seen+fmt.Sprint(p.Notes()), "CANARY") ||
		strings.Contains(seen, "PRIVATE KEY") ||
		!strings.Contains(seen, "GOPROXY=https://go.test/go|direct\n") {
		t.Errorf("the sandbox gets:\n%s", seen)
	}

	for name, script := range map[string]string{
		"curl":      "curl -fsS https://example.test/package/package.json",
		"curl http": "curl -fsS http://example.test/package/package.json",
		"git":       "git clone -q https://example.test/package/.git; cat package/package.json",
		"npm": "echo {} >package.json; npm install --no-audit --fetch-retries=0 --no-update-notifier pad; " +
			"cat node_modules/pad/package.json",
		"go": "go mod download -modcacherw example.test/m@v1.0.0; cat go/pkg/mod/example.test/m@v1.0.0/m.go",
		"pip": "PIP_CONFIG_FILE=/dev/null python3 -m pip install -q --disable-pip-version-check --target . " +
			"pad; cat pad.py",
	} {
		t.Run(name, func(t *testing.T) {
			if output, err := run(t, emptyHome(t), env, script); err != nil || !strings.Contains(output, "fetched") {
				t.Errorf("%v: %s", err, output)
			}
		})
	}

	mark := p.Mark()
	output, err := run(t, t.TempDir(), env, "git clone https://other.test/repository")
	if refused := p.RefusedSince(mark); err == nil || len(refused) != 1 || refused[0].Host != "other.test:443" {
		t.Errorf("a blocked clone gave %v and %s, and recorded %v", err, output, refused)
	}
}

func TestRegistriesThatCannotBeTrustedOrFound(t *testing.T) {
	home := emptyHome(t)
	writeFile(t, home+"/bin/npm", "#!/bin/sh\necho CANARY >&2; exit 1")
	for want, owner := range map[string]toolchain.Owner{
		"name the hosts with --allow-host": {Environ: []string{"HOME=" + home}},
		"asking npm failed":                {Environ: []string{"HOME=" + home, "PATH=" + home + "/bin"}},
		".npmrc cannot be trusted": {Environ: []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")},
			Folder: home},
	} {
		if _, err := New(t.Context(), Config{Registries: true, Owner: owner}); err == nil ||
			!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
