//go:build linux

package runtime

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// The values are made up. Each holds canary, and characters that encodings change.
const (
	canary   = "CANARY"
	apiValue = "made+up/" + canary + "=api"
	gitValue = "made+up/" + canary + "=git"
	npmValue = "made-up-" + canary + "-npm"
)

// A service is every host of the test: an API, a git server and a registry.
type service struct {
	git http.Handler

	mu sync.Mutex
	// told lists the hosts that were sent a value.
	told []string
	uses []SecretUse
}

func (s *service) noteUse(use SecretUse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uses = append(s.uses, use)
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	s.mu.Lock()
	if strings.Contains(fmt.Sprint(r.Header, r.URL, password), canary) && !slices.Contains(s.told, r.Host) {
		s.told = append(s.told, r.Host)
	}
	s.mu.Unlock()
	switch {
	case r.URL.Path == "/echo":
		w.Header().Set("Seen", token)
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		_ = json.NewEncoder(zipped).Encode([]any{r.Header, password})
		zipped.Close()
	case r.URL.Path == "/redirect":
		http.Redirect(w, r, r.URL.Query().Get("to")+"?key="+token, http.StatusFound)
	case r.Host == "git.example.com" && password == gitValue:
		s.git.ServeHTTP(w, r)
	case r.Host == "npm.example.com" && token == npmValue:
		fmt.Fprint(w, `{"name":"ours","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"version":"1.2.3"}}}`)
	case token == apiValue || password == apiValue:
		fmt.Fprintln(w, "welcome")
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// serveGit returns a server that takes pushes to /app.git, and that repository's directory.
func (f *fixture) serveGit() (http.Handler, string) {
	git, err := exec.LookPath("git")
	f.must(err)
	root := f.TempDir()
	f.must(exec.Command(git, "init", "--quiet", "--bare", root+"/app.git").Run())
	env := []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=owner"}
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env}, root + "/app.git"
}

// lendNode shows this machine's Node at /node.
func (f *fixture) lendNode() {
	node, err := exec.LookPath("node")
	if err != nil {
		testenv.Missing(f.T, "node")
	}
	f.config.Mounts = append(f.config.Mounts, filepath.Dir(filepath.Dir(node))+":/node")
}

// TestGoClient is not a test: a sandbox runs it, as a Go program with default settings.
func TestGoClient(t *testing.T) {
	if os.Getenv("GO_CLIENT_URL") == "" {
		t.Skip("it is run inside a sandbox")
	}
	request, _ := http.NewRequest(http.MethodGet, os.Getenv("GO_CLIENT_URL"), nil)
	request.SetBasicAuth("app", os.Getenv("API_KEY"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Print(response.Proto, " ")
	_, _ = io.Copy(os.Stdout, response.Body)
}

func TestSecretsAreUsedAndNeverSeen(t *testing.T) {
	testenv.Need(t, "/usr/bin/curl", "/usr/bin/git", "/usr/bin/python3")
	onBothBackends(t, func(f *fixture) {
		web := new(service)
		var remote string
		web.git, remote = f.serveGit()
		f.lendPrograms()
		f.lendNode()
		f.serveWeb(web.ServeHTTP)
		local := httptest.NewServer(web)
		f.Cleanup(local.Close)
		self, err := os.Executable()
		f.must(err)
		f.config.Mounts = append(f.config.Mounts, self+":/go-client")
		f.Setenv("API_KEY", apiValue) // where an owner has it
		f.config.Secrets = []Secret{
			{"API_KEY", []string{"api.example.com", local.Listener.Addr().String()}, apiValue},
			{"GIT_TOKEN", []string{"git.example.com"}, gitValue},
			{"NPM_TOKEN", []string{"npm.example.com"}, npmValue},
		}
		f.config.AllowHosts = []string{"other.example.com", "api.example.com:80"}
		f.config.OnSecretUse = web.noteUse
		f.start()

		f.expectClientsToLogIn(local.URL)
		f.expect(f, `git init -q -b main /tmp/app && cd /tmp/app && `+
			`git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m pushed && `+
			`git push -q https://git.example.com/app.git main`, "")
		log, err := exec.Command("git", "-C", remote, "log", "--format=%s", "main").Output()
		if string(log) != "pushed\n" {
			f.Errorf("the remote has %q, %v", log, err)
		}
		f.expectNoRouteToTheValue(local.URL)

		web.mu.Lock()
		defer web.mu.Unlock()
		want := []string{"api.example.com", local.Listener.Addr().String(), "npm.example.com", "git.example.com"}
		if !slices.Equal(web.told, want) {
			f.Errorf("values went to %q, want %q", web.told, want)
		}
		push := SecretUse{"GIT_TOKEN", "git.example.com:443", "POST", "/app.git/git-receive-pack"}
		if !slices.Contains(web.uses, push) {
			f.Errorf("the push is not among the uses %v", web.uses)
		}
		config, _ := json.Marshal(f.config.Secrets)
		f.expectNoValue("the printed settings", fmt.Sprintf("%s %v %+v %#[2]v", config, f.config, web.uses))
	})
}

func (f *fixture) expectClientsToLogIn(local string) {
	const api = "https://api.example.com/me"
	const header = `{headers: {authorization: 'Bearer ' + process.env.API_KEY}}`
	for _, script := range []string{
		`curl -sS -H "Authorization: Bearer $API_KEY" ` + api,
		`curl -sS --http1.1 -u "app:$API_KEY" ` + api,
		`curl -sS -u "app:$API_KEY" ` + local,
		`NODE_NO_WARNINGS=1 /node/bin/node -e "fetch('` + api + `', ` + header + `).then(r => r.text()).then(` +
			`text => console.log(text.trim()))"`,
		`NODE_NO_WARNINGS=1 /node/bin/node -e "https.get('` + api + `', ` + header + `, r => r.pipe(process.stdout))"`,
		`/usr/bin/python3 -c "import os, urllib.request as u; print(u.urlopen(u.Request('` + api + `', ` +
			`headers={'Authorization': 'Bearer ' + os.environ['API_KEY']})).read().decode(), end='')"`,
	} {
		f.expect(f, script, "welcome\n")
	}
	f.expect(f, "GO_CLIENT_URL="+api+" /go-client -test.run=^TestGoClient$", "HTTP/2.0 welcome\nPASS\n")
	f.expect(f, "PATH=/node/bin:$PATH npm view --no-update-notifier --registry https://npm.example.com ours version",
		"1.2.3\n")
}

func (f *fixture) expectNoRouteToTheValue(local string) {
	const curl = `curl -si --compressed -H "Authorization: Bearer $API_KEY" `
	// Each script must print its proof of having got that far.
	for script, proof := range map[string]string{
		"env": "API_KEY=towline_secret_",
		"cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline":                        "API_KEY=towline_secret_",
		"grep -rhs '' /etc/towline-ca /etc/gitconfig ~/.npmrc /tmp /dev/shm .": "password=towline_secret_",

		curl + "https://api.example.com/echo":                                 `["Bearer towline_secret_`,
		curl + local + "/echo":                                                "Seen: towline_secret_",
		`curl -si -u "app:$API_KEY" https://api.example.com/echo`:             `,"towline_secret_`,
		curl + "https://other.example.com/echo":                               `["Bearer towline_secret_`,
		curl + "https://git.example.com/echo":                                 `["Bearer towline_secret_`,
		curl + "http://api.example.com/echo":                                  `["Bearer towline_secret_`,
		curl + "-H 'Host: other.example.com' https://api.example.com/echo":    "Host must name it",
		curl + "-H 'Host: api.example.com' https://other.example.com/echo":    `["Bearer towline_secret_`,
		curl + "-H 'Host: api.example.com:8443' https://api.example.com/echo": "Host must name it",

		curl + "--location-trusted https://api.example.com/redirect?to=https://other.example.com/echo": "?key=towline_",
	} {
		got := f.run(script)
		if !strings.Contains(got.stdout, proof) {
			f.Errorf("%s\n got %.2000v\nwant %q", script, fmt.Sprint(got), proof)
		}
		f.expectNoValue(script, fmt.Sprint(got))
	}
	f.must(filepath.WalkDir(f.config.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // output may have been released since the listing
			f.expectNoValue(path, string(content))
		}
		return nil
	}))
}

func (f *fixture) expectNoValue(where, text string) {
	f.Helper()
	basic := base64.StdEncoding.EncodeToString([]byte("app:" + apiValue))
	for _, hidden := range []string{canary, basic, "PRIVATE KEY"} {
		if strings.Contains(text, hidden) {
			f.Errorf("%s shows %s", where, hidden)
		}
	}
}
