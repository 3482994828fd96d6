//go:build linux

package gateway

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

func TestCodebaseServesSandboxesWithDifferentRules(t *testing.T) {
	w := start(t)
	alice, admin := w.as("alice", auth.User), w.as("root", auth.Admin)
	upload := gzipped(tarOf(t, entry{tar.TypeDir, "./", ""}, entry{tar.TypeReg, "./src/main", "code\n"}, entry{tar.TypeReg, "./notes", "private\n"},
		entry{tar.TypeSymlink, "./link", "src/main"}, entry{tar.TypeLink, "./twin", "./src/main"}))
	keyed := alice.with("Idempotency-Key", "upload")
	added := keyed.ok("POST codebases?name=project", upload)
	added.want(t, "name", "project", "files", "4")
	codebase := added.text("id")
	keyed.ok("POST codebases?name=project", upload).want(t, "id", codebase)

	open := alice.acquire(object{"codebase_id": codebase})
	alice.run(open, "cat notes link twin; find . -perm /6000; echo changed > src/main").want(t, "stdout", "private\ncode\ncode\n", "exit_code", "0")
	strict := admin.acquire(object{"user_id": "alice", "codebase": codebase, "preset": "read-only", "rules": []string{"none:/notes"}})
	alice.ok("DELETE codebases/"+codebase, nil)
	alice.run(strict, "cat notes src/main; touch new").want(t, "stdout", "code\n", "exit_code", "1")
	alice.refused("GET sessions/"+strict+"/export", nil, 403, denied)
	admin.ok("GET sessions/"+strict+"/export", nil)

	alice.refused("POST sessions", object{"codebase_id": codebase}, 404, absent)
	for _, bad := range []object{{"preset": "lax"}, {"rules": []string{"hide:x"}}, {"rule": "none:x"}, {"memory": "1T"}, {"network": "host"}} {
		alice.refused("POST sessions", bad, 400, "bad_request")
	}
	alice.ok("POST codebases", upload)
	alice.ok("POST codebases", upload)
	alice.refused("POST codebases", upload, 429, "busy")
}

func TestExportAndImport(t *testing.T) {
	alice, bob := start(t).as("alice", auth.User), start(t).as("bob", auth.User)
	id := alice.acquire(object{"rules": []string{"none:/private"}})
	alice.run(id, `mkdir -p .git/hooks empty; echo hook > .git/hooks/pre-commit; echo tool > tool; chmod 750 tool; touch -d @1000000000 tool
		ln -s /workspace/tool link; echo odd > $'\377'; echo home > ~/file; mkfifo ~/pipe`).want(t, "held", "[.git/hooks/pre-commit]")
	alice.ok("POST sessions/"+id+"/call", object{"type": "proc.start", "cmd": "exec 3> log; echo open >&3; touch started; while :; do sleep 0.01; done"})
	testenv.Eventually(t, "the process to write", func() bool { return alice.send(file("GET", id, "started"), nil).status == 200 })

	running := alice.ok("GET sessions/"+id+"/export", nil).body
	alice.run(id, "echo still").want(t, "stdout", "still\n")
	alice.ok("POST sessions/"+id+"/pause", nil)
	for _, archive := range [][]byte{running, alice.ok("GET sessions/"+id+"/export", nil).body} {
		imported := bob.ok("POST sessions/import", archive)
		imported.want(t, "user_id", "bob", "rules", "[none:/private]", "state", "running")
		bob.run(imported.text("id"), `cat .git/hooks/pre-commit link $'\377' log ~/file; stat -c '%a %Y' tool; ls -d empty; touch private`).
			want(t, "stdout", "hook\ntool\nodd\nopen\nhome\n750 1000000000\nempty\n", "exit_code", "1")
	}

	version1, err := os.ReadFile("testdata/session-v1.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	bob.run(bob.ok("POST sessions/import", version1).text("id"), "cat notes.txt ~/.profile; rm notes.txt").want(t, "stdout", "kept\nprofile\n", "exit_code", "1")
}

func TestHostileArchives(t *testing.T) {
	const diskSize = 2 << 20
	w := start(t, func(c *Config) { c.Fleet.Host, _ = hosted.New(hosted.Config{Disk: diskSize}) })
	alice, outside := w.as("alice", auth.User), t.TempDir()
	victim := filepath.Join(outside, "victim")
	if err := os.WriteFile(victim, []byte("untouched"), 0o600); err != nil {
		t.Fatal(err)
	}
	climb := strings.Repeat("../", 30) + victim
	var implied []entry
	for i := range diskSize / 4096 / 200 * 2 {
		implied = append(implied, entry{tar.TypeReg, fmt.Sprint(i, strings.Repeat("/d", 200)), ""})
	}
	whole := gzipped(tarOf(t, entry{tar.TypeReg, "file", strings.Repeat("content", 1000)}))
	for name, archive := range map[string][]byte{
		"parent":               tarOf(t, entry{tar.TypeReg, climb, "x"}),
		"inner parent":         tarOf(t, entry{tar.TypeReg, "a/" + climb, "x"}),
		"absolute":             tarOf(t, entry{tar.TypeReg, victim, "x"}),
		"beneath a link":       tarOf(t, entry{tar.TypeSymlink, "l", outside}, entry{tar.TypeReg, "l/new", "x"}),
		"directory in a link":  tarOf(t, entry{tar.TypeSymlink, "l", outside}, entry{tar.TypeDir, "l/new", ""}),
		"onto a link":          tarOf(t, entry{tar.TypeSymlink, "l", victim}, entry{tar.TypeReg, "l", "x"}),
		"hard link out":        tarOf(t, entry{tar.TypeLink, "h", climb}),
		"hard link via a link": tarOf(t, entry{tar.TypeSymlink, "l", outside}, entry{tar.TypeLink, "h", "l/victim"}),
		"root as a link":       tarOf(t, entry{tar.TypeSymlink, ".", outside}, entry{tar.TypeReg, "new", "x"}),
		"device":               tarOf(t, entry{tar.TypeChar, "null", ""}),
		"pipe":                 tarOf(t, entry{tar.TypeFifo, "pipe", ""}),
		"deep":                 tarOf(t, entry{tar.TypeReg, strings.Repeat("d/", 300) + "f", ""}),
		"long name":            tarOf(t, entry{tar.TypeReg, strings.Repeat("n", 300), ""}),
		"cut":                  whole[:len(whole)-4],
		"zip":                  []byte("PK\x03\x04 and so on"),
		"text":                 []byte("no archive"),
		"bomb of content":      gzipped(tarOf(t, entry{tar.TypeReg, "zeros", strings.Repeat("\x00", diskSize+1)})),
		"bomb of padding":      gzipped(make([]byte, diskSize+1)),
		"bomb of directories":  tarOf(t, implied...),
	} {
		t.Log(name)
		status, code := 400, "bad_request"
		routes := []string{"POST codebases", "POST sessions/import"}
		if strings.HasPrefix(name, "bomb") {
			status, code, routes = 413, "too_large", routes[:1]
		}
		for _, route := range routes {
			if message := alice.refused(route, archive, status, code).text("message"); strings.Contains(message, "towline-session.json") {
				t.Errorf("%s was unpacked: %s", name, message)
			}
		}
	}

	manifest := func(text string) entry { return entry{tar.TypeReg, "towline-session.json", text} }
	plain, workspace := manifest(`{"version":1}`), entry{tar.TypeDir, "workspace", ""}
	for _, entries := range [][]entry{
		{workspace},
		{plain},
		{plain, {tar.TypeSymlink, "workspace", outside}},
		{plain, workspace, {tar.TypeSymlink, "home", outside}},
		{{tar.TypeSymlink, "towline-session.json", victim}, workspace},
		{manifest(`{"version":2}`), workspace},
		{manifest(`{"version":1,"preset":"lax"}`), workspace},
	} {
		alice.refused("POST sessions/import", tarOf(t, entries...), 400, "bad_request")
	}
	testenv.Eventually(t, "the refused to leave nothing", func() bool {
		left, _ := filepath.Glob(w.dir + "/*/*")
		return len(left) == 0
	})

	// What an archive claims for itself is ignored, and its links lead nowhere outside.
	imported := alice.ok("POST sessions/import", tarOf(t, manifest(`{"version":1,"user":"bob","sandbox":"../..","pairing":"x"}`),
		entry{tar.TypeSymlink, "workspace/link", victim}, entry{tar.TypeSymlink, "home/link", outside}))
	imported.want(t, "user_id", "alice", "kind", "hosted")
	id := imported.text("id")
	alice.refused(file("GET", id, "link"), nil, 403, denied)
	alice.run(id, "cat link ~/link/victim").want(t, "stdout", "")
	again := alice.ok("POST sessions/import", alice.ok("GET sessions/"+id+"/export", nil).body).text("id")
	alice.run(again, "grep -r untouched . ~; readlink link").want(t, "stdout", victim+"\n")
	alice.ok("DELETE sessions/"+id, nil)

	names, _ := os.ReadDir(outside)
	if content, _ := os.ReadFile(victim); string(content) != "untouched" || len(names) != 1 {
		t.Errorf("outside are %v, and the victim holds %q", names, content)
	}
}
