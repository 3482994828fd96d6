//go:build linux

package daemon_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/protocol"
)

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func names(entries []protocol.Entry) string {
	var all []string
	for _, entry := range entries {
		all = append(all, entry.Name+":"+entry.Access)
	}
	return strings.Join(all, " ")
}

func TestEveryOfferedOperationIsAnswered(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	hello := r.ok(`{"type":"hello"}`).Hello
	equal(t, "policy", hello.Runtime+" "+hello.Network+" "+hello.CommitMode, "bwrap none auto")
	for _, op := range hello.Operations {
		res := r.send(t.Context(), `{"type":"`+op+`","path":"f","to":"g","content":"","old":"a","new":"b","pattern":"a","cmd":"true",
			"target":"x","proc":"x","conn":"x","shell":"x","upload":"x","port":1,"rows":1,"cols":1,"requests":[]}`)
		if res.Error == protocol.Internal || res.Error == protocol.UnknownType {
			t.Errorf("%s: %s", op, res.Message)
		}
	}
}

func TestFileOperations(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"a.txt": "one\r\ntwo\r\n"})
	for _, path := range []string{"a.txt", "./x/../a.txt", "/workspace/a.txt", r.config.Folder + "/a.txt"} {
		res := r.ok(`{"type":"fs.read","path":"` + path + `"}`)
		equal(t, path, string(res.Content)+res.SHA256, "one\r\ntwo\r\n"+sum("one\r\ntwo\r\n"))
	}
	part := r.ok(`{"type":"fs.read","path":"a.txt","offset":5,"length":3}`)
	equal(t, "range", fmt.Sprint(string(part.Content), " ", *part.Size, part.SHA256), "two 10")
	equal(t, "past the end", string(r.ok(`{"type":"fs.read","path":"a.txt","offset":99}`).Content), "")
	cached := r.ok(`{"type":"fs.read","path":"a.txt","if_none_match":"` + sum("one\r\ntwo\r\n") + `"}`)
	equal(t, "unchanged", cached.Unchanged && cached.Content == nil, true)

	r.fails(protocol.Conflict, "changed", `{"type":"fs.edit","path":"a.txt","old":"one","new":"1","if_match":"`+sum("stale")+`"}`)
	r.fails(protocol.NoMatch, "one", `{"type":"fs.edit","path":"a.txt","old":"onee","new":"1"}`)
	r.fails(protocol.Ambiguous, "", `{"type":"fs.edit","path":"a.txt","old":"o","new":"0"}`)
	equal(t, "replaced", r.ok(`{"type":"fs.edit","path":"a.txt","old":"one\ntwo","new":"1\n2"}`).Replaced, 1)
	r.wantFile("a.txt", "1\r\n2\r\n")
	r.fails(protocol.Conflict, "changed", `{"type":"fs.read","path":"a.txt","if_version":"`+part.Version+`"}`)

	written := r.ok(`{"type":"fs.write","path":"d/e/run","content":"/wA=","encoding":"base64","mode":"755"}`)
	equal(t, "outcome", written.Changes, protocol.Committed)
	r.wantFile("d/e/run", "\xff\x00")
	equal(t, "mode", r.ok(`{"type":"fs.stat","path":"d/e/run"}`).Entry.Mode, 0o755)
	r.fails(protocol.Conflict, "", `{"type":"fs.write","path":"a.txt","content":"x","if_match":"`+sum("stale")+`"}`)
	r.ok(`{"type":"fs.write","path":"d.caf\u0000e9","content":"latin"}`)
	r.wantFile("d.caf\xe9", "latin")
	equal(t, "tree", names(r.ok(`{"type":"fs.list","path":"/workspace","depth":9}`).Entries),
		"a.txt:write d:write d/e:write d/e/run:write d.caf\xe9:write")
	cut := r.ok(`{"type":"fs.list","path":".","depth":9,"limit":4}`)
	equal(t, "cut tree", fmt.Sprint(len(cut.Entries), cut.Truncated), "4 true")

	r.ok(`{"type":"fs.rename","path":"d","to":"moved"}`)
	r.wantFile("moved/e/run", "\xff\x00")
	r.fails(protocol.NotEmpty, "moved", `{"type":"fs.remove","path":"moved"}`)
	r.ok(`{"type":"fs.remove","path":"moved","recursive":true,"task":"tidy"}`)
	r.wantFile("moved/e/run", absent)
	r.ok(`{"type":"fs.mkdir","path":"p/q"}`)
	equal(t, "diff", strings.Contains(r.ok(`{"type":"changes.diff","task":"tidy"}`).Diff, "moved/e/run"), true)
	r.ok(`{"type":"changes.undo","task":"tidy"}`)
	r.wantFile("moved/e/run", "\xff\x00")
	commits := r.ok(`{"type":"changes.list"}`).Commits
	equal(t, "undone", slices.ContainsFunc(commits, func(c protocol.Commit) bool { return c.Task == "tidy" && c.Undone }), true)
}

func TestGlobsMayBeWholePaths(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"a.go": "x", "src/b.go": "x"})
	for _, root := range []string{protocol.Workspace, r.config.Folder} {
		equal(t, "grep", len(r.ok(`{"type":"fs.grep","pattern":"x","glob":"`+root+`/src/*.go"}`).Matches), 1)
		equal(t, "files", fmt.Sprint(r.ok(`{"type":"fs.glob","pattern":"`+root+`/*.go"}`).Paths), "[a.go]")
		equal(t, "directories", fmt.Sprint(r.ok(`{"type":"fs.glob","pattern":"`+root+`/*/"}`).Paths), "[src]")
	}
}

func TestBadPathsChangeNothing(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"file": "x", "dir/f": "y"})
	outside := t.TempDir()
	if err := os.Symlink(outside, filepath.Join(r.config.Folder, "link")); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"../x", "/workspace/../x", "/workspacex/y", outside + "/x", "dir/../../x", "link/x", "~/x"} {
		for _, op := range []string{"fs.read", "fs.write", "fs.list", "fs.mkdir", "fs.remove", "fs.stat", "fs.grep"} {
			r.fails(protocol.PermissionDenied, "outside the workspace", `{"type":"`+op+`","path":"`+path+`","content":"x","pattern":"x"}`)
		}
		r.fails(protocol.PermissionDenied, "outside the workspace", `{"type":"fs.rename","path":"file","to":"`+path+`"}`)
	}
	r.fails(protocol.IsDirectory, "dir is a directory", `{"type":"fs.read","path":"dir"}`)
	r.fails(protocol.IsDirectory, "new/ is a directory", `{"type":"fs.write","path":"new/","content":""}`)
	r.fails(protocol.NotDirectory, "file/x", `{"type":"fs.write","path":"file/x","content":""}`)
	r.fails(protocol.NotDirectory, "file", `{"type":"fs.list","path":"file"}`)
	r.fails(protocol.BadRequest, "too long", `{"type":"fs.write","path":"`+strings.Repeat("n", 256)+`","content":""}`)
	r.fails(protocol.BadRequest, "", `{"type":"fs.grep","pattern":"("}`)
	equal(t, "removing the root", r.send(t.Context(), `{"type":"fs.remove","path":"/workspace","recursive":true}`).OK, false)

	left, _ := os.ReadDir(outside)
	equal(t, "files outside", len(left), 0)
	equal(t, "commits", len(r.ok(`{"type":"changes.list"}`).Commits), 0)
	r.wantFile("file", "x")
}

func TestRulesBindEveryOperationAlike(t *testing.T) {
	files := map[string]string{"docs/guide": "read me", "big.csv": "CANARY", "open": "fine"}
	for _, dir := range []string{"", "a/", "a/b/c/"} {
		files[dir+".env"], files[dir+"secrets/token"] = "CANARY", "CANARY"
	}
	r := start(t, daemon.Config{Rules: []rules.Rule{{Level: rules.Read, Pattern: "/docs"}, {Level: rules.View, Pattern: "/big.csv"}}}, files)
	for _, line := range []string{
		`{"type":"fs.list","path":".","depth":9}`, `{"type":"fs.glob","pattern":"**","ignored":true}`,
		`{"type":"fs.grep","pattern":"CANAR.","ignored":true}`, `{"type":"shell.exec","cmd":"grep -rs CANAR. .; find ."}`,
	} {
		text, _ := r.ok(line).MarshalJSON()
		for _, leak := range []string{"CANARY", ".env", "secrets"} {
			if strings.Contains(string(text), leak) {
				t.Errorf("%s revealed %s: %s", line, leak, text)
			}
		}
	}
	r.fails(protocol.NotFound, "a/.env does not exist", `{"type":"fs.read","path":"a/.env"}`)
	r.fails(protocol.NotFound, "a/.env.x does not exist", `{"type":"fs.read","path":"a/.env.x"}`)
	r.fails(protocol.PermissionDenied, "rules", `{"type":"fs.write","path":"a/.env","content":""}`)
	r.fails(protocol.PermissionDenied, "rules", `{"type":"fs.read","path":"big.csv"}`)
	r.fails(protocol.PermissionDenied, "rules", `{"type":"fs.edit","path":"big.csv","old":"C","new":""}`)
	r.fails(protocol.PermissionDenied, "rules", `{"type":"fs.write","path":"docs/guide","content":""}`)
	r.fails(protocol.PermissionDenied, "rules", `{"type":"fs.rename","path":"a","to":"z"}`)
	equal(t, "levels", names(r.ok(`{"type":"fs.list","path":"."}`).Entries), "a:write big.csv:view docs:read open:write")
	for name, content := range files {
		r.wantFile(name, content)
	}
}

func TestSettingsInTheFolderAreNeverWritable(t *testing.T) {
	r := start(t, daemon.Config{Preset: "full-access"}, map[string]string{"conf/real.toml": "preset = 'full-access'"})
	link := filepath.Join(r.config.Folder, "towline.toml")
	if err := os.Symlink("conf/real.toml", link); err != nil {
		t.Fatal(err)
	}
	r.config.SettingsFiles = []string{link}
	r.restart()
	r.fails(protocol.PermissionDenied, "", `{"type":"fs.write","path":"conf/real.toml","content":""}`)
	r.fails(protocol.PermissionDenied, "", `{"type":"fs.remove","path":"towline.toml"}`)
	r.fails(protocol.PermissionDenied, "", `{"type":"fs.rename","path":"conf","to":"old"}`)
	r.ok(`{"type":"fs.write","path":"conf/other","content":""}`)
}

// install is the request that makes the file f of the upload u, which should hold content.
func install(content string) string {
	return fmt.Sprintf(`{"type":"fs.write","path":"f","upload":"u","size":%d,"crc32":%d}`, len(content), crc32.ChecksumIEEE([]byte(content)))
}

func TestUploadAppearsWholeOrNotAtAll(t *testing.T) {
	r := start(t, daemon.Config{MaxDelta: 1 << 20}, map[string]string{"f": "old"})
	whole := install("abcdef")
	r.fails(protocol.BadRequest, "crc32", `{"type":"fs.write","path":"f","upload":"u","size":6}`)
	r.fails(protocol.BadRequest, "no upload", whole)
	r.ok(`{"type":"fs.upload","upload":"u","offset":3,"content":"def"}`)
	r.fails(protocol.Conflict, "nothing was written", whole)
	r.wantFile("f", "old")
	r.restart()
	r.ok(`{"type":"fs.upload","upload":"u","content":"abc"}`)
	r.ok(whole)
	r.wantFile("f", "abcdef")

	// Parts come in any order and again, and none reaches a file that was installed.
	for _, part := range []string{`"offset":3,"content":"def-"`, `"content":"abc"`, `"offset":1,"content":"X"`} {
		r.ok(`{"type":"fs.upload","upload":"u",` + part + `}`)
	}
	r.fails(protocol.Conflict, "nothing was written", whole)
	r.wantFile("f", "abcdef")
	r.ok(install("aXcdef"))
	r.wantFile("f", "aXcdef")
	r.fails(protocol.NoSpace, "limit", `{"type":"fs.upload","upload":"v","offset":2000000,"content":"x"}`)
}

func TestLargeReadsSayHowToGoOn(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"huge": strings.Repeat("x", protocol.MaxContent+1), "big": strings.Repeat("\xff", 12<<20)})
	res := r.fails(protocol.TooLarge, "offset and length", `{"type":"fs.read","path":"huge"}`)
	equal(t, "size", *res.Size, protocol.MaxContent+1)

	batch := r.ok(`{"type":"batch","requests":[{"type":"fs.read","path":"big"},{"type":"fs.read","path":"big"},{"type":"fs.write","path":"f","content":"x"}]}`)
	equal(t, "steps", fmt.Sprint(batch.Results[0].OK, " ", batch.Results[1].Error, " ", batch.Results[2].Changes), "true too_large committed")
}

func TestBatchRunsInOrder(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	steps := `"requests":[{"type":"fs.write","path":"f","content":"1"},{"type":"shell.exec","cmd":"cat f"},{"type":"fs.read","path":"no"},{"type":"fs.remove","path":"f"}]}`
	res := r.ok(`{"type":"batch","task":"t","stop_on_error":true,` + steps).Results
	equal(t, "stopped", fmt.Sprint(string(res[1].Stdout), " ", res[2].Error, " ", res[3].Error), "1 not_found canceled")
	r.wantFile("f", "1")
	equal(t, "task", r.ok(`{"type":"changes.list"}`).Commits[0].Task, "t")
	equal(t, "went on", r.ok(`{"type":"batch",` + steps).Results[3].OK, true)
	r.wantFile("f", absent)
}

func TestWatchReportsTheOwnersEditsUnderTheRules(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"src/a": "1"})
	cursor := r.ok(`{"type":"fs.watch"}`).Cursor
	r.save(".env", "hidden")
	r.save("src/a", "2")
	events := r.ok(`{"type":"fs.watch","wait":60,"cursor":"` + cursor + `"}`).Events
	if len(events) == 0 || slices.ContainsFunc(events, func(e protocol.Event) bool { return e.Path != "src/a" }) {
		t.Errorf("got %v", events)
	}
}

func TestEventsHoldNoContent(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	r.ok(`{"type":"fs.write","path":"f","content":"CANARY line"}`)
	r.ok(`{"type":"shell.exec","cmd":"cat f -","stdin":"CANARY","env":{"A":"CANARY"}}`)
	r.fails(protocol.NoMatch, "CANARY", `{"type":"fs.edit","path":"f","old":"CANARY lime","new":""}`)
	r.fails(protocol.UnknownType, "", `{"type":"nonsense"}`)
	results := r.seen(daemon.EventResult)
	equal(t, "results", len(results), 4)
	if text, _ := json.Marshal(append(results, r.seen(daemon.EventRequest)...)); strings.Contains(string(text), "CANARY") {
		t.Errorf("events hold content: %s", text)
	}
}

func TestReviewLastsUntilAnotherModeIsGiven(t *testing.T) {
	r := start(t, daemon.Config{Commit: daemon.CommitReview}, nil)
	r.ok(`{"type":"fs.write","path":"f","content":"unreviewed"}`)
	r.config.Commit = ""
	r.restart()
	r.ok(`{"type":"shell.exec","cmd":"true"}`)
	equal(t, "the mode", r.Status().CommitMode, "review")
	r.wantFile("f", absent)

	r.config.Commit = daemon.CommitAuto
	r.restart()
	r.ok(`{"type":"shell.exec","cmd":"true"}`)
	r.wantFile("f", "unreviewed")

	r.config.Commit = "manual"
	if _, err := daemon.Start(t.Context(), r.config); err == nil || !strings.Contains(err.Error(), "auto or review") {
		t.Errorf("an unknown mode gave %v", err)
	}
}
