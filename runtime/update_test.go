//go:build linux

package runtime

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
)

// update applies the fixture's config, as change leaves it.
func (f *fixture) update(change func(*Config)) {
	f.Helper()
	change(&f.config)
	waiting, err := f.Update(f.ctx(), f.config)
	if err != nil || waiting != nil {
		f.Fatalf("the update gave %q, %v", waiting, err)
	}
}

// devServer fetches a URL, with its API_KEY, whenever it is asked on its port.
const devServer = `
import http.server, os, sys, urllib.request as u
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            answer = u.urlopen(u.Request(self.path[1:], headers={"Key": os.environ.get("API_KEY", "none")})).read()
        except OSError:
            answer = b"failed"
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer)
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("ready", flush=True)
server.serve_forever()
`

func (f *fixture) startDevServer(port int) (expectAnswer func(url, want string)) {
	f.write(f.backing+"/server.py", devServer)
	f.awaitOutput(f.spawn(ProcessConfig{Script: fmt.Sprint("exec python3 server.py ", port)}).Output(), "ready")
	return func(url, want string) {
		f.Helper()
		f.expect(f, fmt.Sprintf("curl -sS 127.0.0.1:%d/%s", port, url), want)
	}
}

// nameKey says which key a request has, without echoing it. At /hold it then keeps the response open.
func nameKey(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Key")
	known := map[string]string{"made-up-first": "first", "made-up-second": "second", "none": "no", "": "no"}
	name, found := known[key]
	if !found {
		name = "unknown"
	}
	fmt.Fprint(w, name+" key")
	if r.URL.Path == "/hold" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}

// hold starts a download that ends only when it is cut.
func (f *fixture) hold(url string) *Process {
	p := f.spawn(ProcessConfig{Script: `curl -sN -H "Key: $API_KEY" ` + url + "/hold; echo ' cut'"})
	f.awaitOutput(p.Output(), " key")
	return p
}

// startTrustingClient fetches a URL once there is a file "key", with only what [Sandbox.Proxy] gives now.
func (f *fixture) startTrustingClient(url string) *Process {
	address, authority, err := f.Proxy(f.ctx())
	if err != nil {
		f.Fatal(err)
	}
	f.write(f.backing+"/authority.pem", string(authority))
	const script = `until [ -s key ]; do sleep 0.02; done
		curl -sS --proxy %s --cacert authority.pem -H "Key: $(cat key)" %s 2>&1`
	return f.spawn(ProcessConfig{Script: fmt.Sprintf(script, address, url), TrustsProxy: true})
}

func TestRunningWorkLivesThroughChanges(t *testing.T) {
	onBothBackends(t, func(f *fixture) {
		const api = "https://api.example.com"
		f.serveWeb(nameKey)
		f.Setenv("SSL_CERT_FILE", os.Getenv("CURL_CA_BUNDLE"))
		f.config.RequestAccess = true
		f.start()
		shell := f.shell()
		early := f.startDevServer(8001)
		early("http://api.example.com", "failed")
		f.expectAdvice("curl -s "+api, "request_access")

		f.update(func(c *Config) { c.AllowHosts = []string{"api.example.com"} })
		early("http://api.example.com", "no key")
		middle := f.startDevServer(8002)
		tunnel := f.hold(api)
		trusting := f.startTrustingClient(api)

		f.update(func(c *Config) {
			c.Secrets = []Secret{{"API_KEY", []string{"api.example.com"}, "made-up-first"}}
			c.Env = []string{"MODE=it's\nnew"}
		})
		middle(api, "no key")
		f.write(f.backing+"/key", f.config.placeholder(f.config.Secrets[0]))
		f.awaitOutput(trusting.Output(), "first key")
		late := f.startDevServer(8003)
		late(api, "first key")
		f.expect(shell, `echo "$MODE"; curl -sS -H "Key: $API_KEY" `+api, "it's\nnew\nfirst key")
		stream := f.hold(api)

		f.update(func(c *Config) { c.Secrets = []Secret{{"API_KEY", []string{"api.example.com"}, "made-up-second"}} })
		late(api, "second key")
		f.expectRunning(tunnel, stream)

		f.update(func(c *Config) { c.Secrets, c.Env = nil, nil })
		f.awaitOutput(stream.Output(), "cut")
		late(api, "unknown key")
		f.expect(shell, `echo "${MODE-gone} ${API_KEY-gone}"`, "gone gone\n")
		f.expectRunning(tunnel)

		f.update(func(c *Config) { c.AllowHosts = nil })
		f.awaitOutput(tunnel.Output(), "cut")
		early("http://api.example.com", "failed")
		late(api, "failed")

		f.expectPortsToComeAndGo()
	})
}

func (f *fixture) expectRunning(processes ...*Process) {
	f.Helper()
	for i, p := range processes {
		if !p.Status().Running {
			f.Errorf("download %d was cut", i)
		}
	}
}

// expectPortsToComeAndGo needs a server on the sandbox's port 8001.
func (f *fixture) expectPortsToComeAndGo() {
	server := httptest.NewServer(http.HandlerFunc(nameKey))
	f.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	for want, change := range map[string]func(*Config){
		"has port 8001":   func(c *Config) { c.HostPorts = append(c.HostPorts, 8001) },
		"no scheme":       func(c *Config) { c.AllowHosts = []string{"https://a.test"} },
		"fewer than 8":    func(c *Config) { c.Secrets = []Secret{{"KEY", []string{"a.test"}, "short"}} },
		"would show the ": func(c *Config) { c.Secrets = []Secret{{"MODE", []string{"a.test"}, "made-up-first"}} },
		"--mount":         func(c *Config) { c.Mounts = []string{"/no/such/directory"} },
	} {
		bad := f.config
		bad.HostPorts, bad.Env = []int{port}, []string{"MODE=bad"}
		change(&bad)
		if _, err := f.Update(f.ctx(), bad); err == nil || !strings.Contains(err.Error(), want) {
			f.Errorf("got %v, want an error with %q", err, want)
		}
	}
	const couldNotConnect = "7\n"
	f.expect(f, "curl -s "+server.URL+"; echo $MODE$?", couldNotConnect)

	f.update(func(c *Config) { c.HostPorts = []int{port} })
	download := f.hold(server.URL)
	next := f.config
	next.HostPorts, next.Mounts = nil, []string{f.TempDir() + ":/data"}
	if waiting, err := f.Update(f.ctx(), next); err != nil || !slices.Equal(waiting, []string{"--mount"}) {
		f.Errorf("a new mount gave %q, %v", waiting, err)
	}
	f.awaitOutput(download.Output(), "cut")
	f.expect(f, "curl -s "+server.URL+"; echo $?", couldNotConnect)
}
