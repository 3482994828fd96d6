//go:build linux

package runtime

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// onBothBackends runs a case with a name server and a proxy that lead nowhere, so that nothing leaves the test.
func onBothBackends(t *testing.T, run func(*fixture)) {
	resolver := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("the test has no name server")
	}}
	t.Cleanup(func() { net.DefaultResolver = resolver })
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToLower(name), "")
	}
	t.Run("bwrap", func(t *testing.T) { run(newFixture(t, Config{Kind: Bwrap})) })
	t.Run("docker", func(t *testing.T) { run(newDockerFixture(t)) })
}

// lendPrograms shows this machine's programs in a container, whose image has few.
func (f *fixture) lendPrograms() {
	if f.config.Kind == Docker {
		settings, _ := filepath.Glob("/etc/java*")
		f.config.Mounts = append(settings, "/usr", "/etc/alternatives", "/etc/maven/m2.conf", "/etc/maven/logging")
	}
}

// serveWeb puts site behind the owner's own proxy, as every host. Like most, the proxy
// tunnels only to port 443. The certificate is for example.com and the names beneath it.
func (f *fixture) serveWeb(site http.HandlerFunc) {
	secure := httptest.NewTLSServer(site)
	f.Cleanup(secure.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			site(w, r)
			return
		}
		outside, err := net.Dial("tcp", secure.Listener.Addr().String())
		if err != nil {
			return
		}
		defer outside.Close()
		if r.URL.Port() != "443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		inside, _, _ := http.NewResponseController(w).Hijack()
		defer inside.Close()
		fmt.Fprint(inside, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(outside, inside)
			outside.Close()
		}()
		_, _ = io.Copy(inside, outside)
	}))
	f.Cleanup(proxy.Close)
	bundle := filepath.Join(f.TempDir(), "ca.pem")
	f.write(bundle, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	f.Setenv("HTTP_PROXY", proxy.URL)
	f.Setenv("HTTPS_PROXY", proxy.URL)
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "CARGO_HTTP_CAINFO"} {
		f.Setenv(name, bundle)
	}
}

// expectAdvice runs a script, whose result should have one refusal with advice in it, or none for "".
func (f *fixture) expectAdvice(script, advice string) {
	f.Helper()
	got := f.run(script)
	// This machine's own settings may draw such notices.
	got.Refusals = slices.DeleteFunc(got.Refusals, func(text string) bool { return strings.Contains(text, "goes without") })
	if advice == "" && (len(got.Refusals) > 0 || got.Code != 0) ||
		advice != "" && (len(got.Refusals) != 1 || !strings.Contains(got.Refusals[0], advice)) {
		f.Errorf("%s\n got %+v\nwant %q", script, got, advice)
	}
}

// idlePort returns a port of the host on which nothing listens. It stays bound, so that no server is given it.
func (f *fixture) idlePort() int {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	f.must(err)
	f.Cleanup(func() { unix.Close(socket) })
	f.must(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(socket)
	f.must(err)
	return bound.(*unix.SockaddrInet4).Port
}

func TestAFailedConnectionSaysWhatToAskFor(t *testing.T) {
	onBothBackends(t, func(f *fixture) {
		idle := f.idlePort()
		f.config.HostPorts = []int{idle}
		f.start()
		if notes := f.Notes(); notes != nil {
			f.Errorf("it notes %q", notes)
		}
		port := f.hostServer()
		const connect = `python3 -c "import socket; socket.create_connection(('%s', %d))" 2>&1 | tail -1`
		f.expectAdvice("curl -s https://packages.test/", "--allow-host packages.test, or for --allow-registries")
		f.expectAdvice(fmt.Sprintf(connect, "db.test", 5432), "--allow-host db.test")
		f.expectAdvice(fmt.Sprint("curl -s localhost:", port), fmt.Sprint("--host-port ", port))
		f.expectAdvice(fmt.Sprintf(connect, "127.0.0.1", port), "--host-port")
		f.expectAdvice(fmt.Sprint("curl -s 127.0.0.1:", idle), "start that service")
		f.expectAdvice("curl -s 192.0.2.1", "no route") // the sandbox has only loopback, so nothing is sent
		f.expectAdvice("echo Connection refused; echo EAI_AGAIN >&2", "")
		f.expectAdvice(`curl -s localhost:8123; python3 -m http.server -b 127.0.0.1 8123 & `+
			`until curl -s localhost:8123; do sleep 0.1; done`, "")

		refused := f.network.follow()
		p := f.spawn(ProcessConfig{Script: "curl -s api.test; echo tried; sleep 900"})
		f.awaitOutput(p.Output(), "tried")
		if first, second := refused(), refused(); len(first) != 1 || !strings.Contains(first[0], "api.test") ||
			second != nil {
			f.Errorf("a background process was told %q, and then %q", first, second)
		}
	})
}

func TestAFailedConnectionAsUser(t *testing.T) {
	user := testenv.NewUser(t)
	user.Docker(t)
	user.Rerun(t, "^TestAFailedConnectionSaysWhatToAskFor$")
}

func TestProgramsThatIgnoreTheProxyReachAllowedHosts(t *testing.T) {
	testenv.Need(t, "/usr/bin/java", "/usr/bin/curl")
	node, err := exec.LookPath("node")
	if err != nil {
		testenv.Missing(t, "node")
	}
	onBothBackends(t, func(f *fixture) {
		f.lendPrograms()
		f.serveWeb(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Host+r.URL.Path) })
		f.config.Mounts = append(f.config.Mounts, filepath.Dir(filepath.Dir(node))+":/node")
		f.config.AllowHosts = []string{"*.example.com", "repo.test:8081"}
		var asked atomic.Value
		f.config.AskHost = func(_ context.Context, host string) error {
			asked.Store(host)
			if host != "granted.test:80" {
				return errors.New("not today")
			}
			return nil
		}
		f.start()
		f.write(f.backing+"/Get.java", `class Get { public static void main(String[] urls) throws Exception {
			for (String url : urls) java.net.URI.create(url).toURL().openStream().transferTo(System.out); } }`)
		f.expect(f, "/usr/bin/java Get.java http://a.example.com/x http://repo.test:8081/y",
			"a.example.com/x\nrepo.test:8081/y\n")
		f.expect(f, `NODE_NO_WARNINGS=1 /node/bin/node -e `+
			`"fetch('https://b.example.com/z').then(r => r.text()).then(console.log)"`, "b.example.com/z\n\n")

		const curl = "curl -sf --noproxy '*' "
		f.expect(f, curl+"-H 'Host: other.test' a.example.com", "a.example.com/\n")
		f.expect(f, curl+"granted.test", "granted.test/\n")
		f.expectAdvice(curl+"https://denied.test", "--allow-host denied.test:443")
		if asked.Load() != "denied.test:443" {
			f.Errorf("the owner was last asked about %v", asked.Load())
		}
		f.expectAdvice(curl+"repo.test", "--allow-host repo.test:80")
		f.expectAdvice(curl+"a.example.com:9000", "--allow-host a.example.com:9000")

		f.expect(f, curl+"repo.test:8081", "repo.test:8081/\n")
		testenv.Eventually(f, "a server can have the port that a lookup took", func() bool {
			return f.run(`/usr/bin/python3 -c "import socket; socket.create_server(('0.0.0.0', 8081))"`).Code == 0
		})
		const elsewhere = curl + `$(/usr/bin/python3 -c "import socket; print(socket.gethostbyname('repo.test'))")`
		f.expectAdvice(elsewhere+":9000", "--allow-host repo.test:9000")
		testenv.Eventually(f, "an address serves another process", func() bool { return f.run(elsewhere+":8081").Code == 0 })
	})
}

// crate returns the archive of an empty library.
func crate(name string) []byte {
	var content bytes.Buffer
	zipped := gzip.NewWriter(&content)
	archive := tar.NewWriter(zipped)
	for path, text := range map[string]string{
		"Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = \"1.0.0\"\n", name), "src/lib.rs": "",
	} {
		_ = archive.WriteHeader(&tar.Header{Name: name + "-1.0.0/" + path, Mode: 0o644, Size: int64(len(text))})
		fmt.Fprint(archive, text)
	}
	archive.Close()
	zipped.Close()
	return content.Bytes()
}

// rustToolchain returns the directory of a cargo that reads sparse indexes.
func rustToolchain(t *testing.T) string {
	root, _ := exec.Command("rustc", "--print", "sysroot").Output()
	// scripts/install-twin-tools provides the second where the first is too old.
	for _, dir := range []string{strings.TrimSpace(string(root)), "/opt/towline-twin/rust"} {
		version, _ := exec.Command(dir+"/bin/cargo", "--version").Output()
		var minor int
		if _, err := fmt.Sscanf(string(version), "cargo 1.%d", &minor); err == nil && minor >= 70 {
			return dir
		}
	}
	testenv.Missing(t, "cargo 1.70 or later")
	return ""
}

func TestCargoAndMavenUseTheOwnersMirrors(t *testing.T) {
	testenv.Need(t, "/usr/bin/mvn")
	rust, pad := rustToolchain(t), crate("padded")
	const pom = "<project><modelVersion>4.0.0</modelVersion>%s</project>"
	const base = "<groupId>g</groupId><artifactId>base</artifactId><version>1</version>"
	site := map[string]string{
		"index.example.com/config.json": `{"dl":"https://files.example.com"}`,
		"index.example.com/pa/dd/padded": fmt.Sprintf(
			`{"name":"padded","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`, sha256.Sum256(pad)),
		"files.example.com/padded/1.0.0/download": string(pad),
		"maven.test:8081/all/g/base/1/base-1.pom": fmt.Sprintf(pom, base+"<packaging>pom</packaging>"),
	}
	onBothBackends(t, func(f *fixture) {
		f.lendPrograms()
		f.serveWeb(func(w http.ResponseWriter, r *http.Request) {
			content, found := site[r.Host+r.URL.Path]
			if !found {
				w.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprint(w, content)
		})
		home := f.TempDir()
		f.Setenv("HOME", home)
		f.Setenv("CARGO_HOME", "")
		f.Setenv("PATH", rust+"/bin:"+os.Getenv("PATH"))
		f.write(home+"/.cargo/config.toml", `source.crates-io.replace-with = "ours"
			source.ours.registry = "sparse+https://index.example.com/"
			registry.token = "CANARY"`)
		f.write(home+"/.m2/settings.xml", `<settings><servers><server><id>ours</id><password>CANARY</password></server>
			</servers><mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>http://maven.test:8081/all</url></mirror>
			</mirrors></settings>`)
		f.write(f.backing+"/Cargo.toml", "[package]\nname='a'\nversion='0.1.0'\nedition='2021'\n"+
			"[lib]\npath='a.rs'\n[dependencies]\npadded='1'\n")
		f.write(f.backing+"/pom.xml", fmt.Sprintf(pom, "<parent>"+base+"</parent><artifactId>a</artifactId>"))
		f.config.Mounts = append(f.config.Mounts, rust+":/rust")
		f.config.AllowRegistries = true
		f.start()
		f.expect(f, "PATH=/rust/bin:$PATH; cargo fetch -q && ls ~/.cargo/registry/cache/*", "padded-1.0.0.crate\n")
		f.expect(f, "/usr/bin/mvn -B -q validate >log 2>&1; grep ERROR log; "+
			"cd ~/.m2; ls repository/g/base/1/*.pom", "repository/g/base/1/base-1.pom\n")
		f.expect(f, "(env; cat /.cargo/config.toml ~/.m2/settings.xml) | grep -c CANARY || true", "0\n")
	})
}
