//go:build linux

package tools_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/protocol"
)

func TestMain(m *testing.M) {
	daemon.Init()
	os.Exit(m.Run())
}

// model calls tools, and checks what it is told.
type model struct {
	*localtest.Sandbox
	t   *testing.T
	set tools.Set
}

func newModel(t *testing.T, files localtest.Files, configure ...func(*daemon.Config)) *model {
	box := localtest.Start(t, files, configure...)
	return &model{box, t, tools.Set{Client: box.Client}}
}

func (m *model) call(name, input string) tools.Result {
	return m.set.Call(localtest.Patient(m.t), tools.Call{Name: name, Input: json.RawMessage(input)})
}

// sees requires a result to match pattern, and returns its last group.
func (m *model) sees(name, input, pattern string) string {
	m.t.Helper()
	result := m.call(name, input)
	found := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(result.Text)
	if found == nil || result.IsError != strings.Contains(pattern, "Error") {
		m.t.Fatalf("%s %s gave (error: %v):\n%.2000s\nwant %s", name, input, result.IsError, result.Text, pattern)
	}
	return found[len(found)-1]
}

func TestSchemasAreValid(t *testing.T) {
	for _, tool := range tools.List() {
		text, _ := json.Marshal(tool.Schema)
		var schema jsonschema.Schema
		if err := json.Unmarshal(text, &schema); err != nil {
			t.Fatalf("%s: %v", tool.Name, err)
		}
		if _, err := schema.Resolve(nil); err != nil {
			t.Errorf("%s: %v", tool.Name, err)
		}
		for name, property := range schema.Properties {
			if name == "" || property.Type == "" || property.Description == "" {
				t.Errorf("%s: the argument %q lacks a name, type or description", tool.Name, name)
			}
		}
	}
}

func TestBadInputSaysWhatToDoAndChangesNothing(t *testing.T) {
	m := newModel(t, localtest.Files{"a.txt": "x\nx\n", ".env": "KEY=1", "d/bin": "\x7fELF\x00\x01"})
	for _, c := range [][3]string{
		{"cat", `{}`, `no tool "cat".*read_file`},
		{"write_file", `{"path":"a.txt"}`, `"content" is missing`},
		{"write_file", `{"path":"a.txt","text":"y"}`, `no argument "text".*\{path: string, content: string, charset\?: string\}`},
		{"edit_file", `{"path":"a.txt","old":"x","new":null,"all":true}`, `"new" is missing`},
		{"read_file", `["a.txt"]`, `not a JSON object`},
		{"read_file", `{"path":"a.txt","limit":"many"}`, `"limit" must be of type integer`},
		{"read_file", `{"path":"a.txt","limit":-1}`, `must not be negative`},
		{"read_file", `{"path":"a.txt","offset":3}`, `past the 2 lines`},
		{"read_file", `{"path":".env"}`, `not_found.*glob`},
		{"read_file", `{"path":"d"}`, `list_dir`},
		{"read_file", `{"path":"d/bin"}`, `not text.*shell_exec`},
		{"write_file", `{"path":".env","content":""}`, `permission_denied.*ask the user`},
		{"edit_file", `{"path":"a.txt","old":"x","new":"y"}`, `ambiguous.*set all`},
		{"edit_file", `{"path":"a.txt","old":"z","new":"y"}`, `no_match.*from read_file`},
		{"edit_file", `{"path":"a.txt","old":"","new":"y"}`, `old is empty.*write_file`},
		{"edit_file", `{"path":"a.txt","old":"x","new":"x","all":true}`, `are the same`},
		{"write_file", "{\"path\":\"a.txt\",\"content\":\"\xe9\"}", `not a JSON object`},
		{"write_file", `{"path":"/tmp/x","content":""}`, `outside the workspace.*shell_exec\.$`},
		{"process_stop", `{"process":"1"}`, `process_list[^\n]*$`},
		{"grep", `{"pattern":"(?<=x)"}`, `bad_request`},
		{"shell_exec", `{"cmd":"sleep 600","timeout":0.05}`, `timeout.*process_start`},
	} {
		m.sees(c[0], c[1], "Error.*"+c[2])
	}
	if m.Host("a.txt") != "x\nx\n" {
		t.Errorf("a.txt became %q", m.Host("a.txt"))
	}
	m.sees("read_file", `{"path":"a.txt","offset":"2","limit":1.0}`, `^     2\tx$`)
	m.sees("read_files", `{"paths":"a.txt"}`, `2\tx$`)
	m.sees("read_files", `{"paths":"[\"a.txt\"]"}`, `2\tx$`)
	m.sees("grep", `{"pattern":"X","ignore_case":"True","limit":"","path":null,"glob":"*.md,*.txt"}`, `^a.txt:1:x\na.txt:2:x$`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	m := newModel(t, nil)
	for name, c := range map[string]struct{ saved, edited, note string }{
		"UTF-8":    {"é\nb\n", "é\nc\nd\n", "$"},
		"CRLF":     {"é\r\nb\r\n", "é\r\nc\r\nd\r\n", ".*has CRLF"},
		"CR":       {"é\rb\r", "é\rc\rd\r", ".*has CR line"},
		"mixed":    {"é\r\nb\ne\r\n", "é\r\nc\nd\ne\r\n", ".*has CRLF"},
		"BOM":      {"\ufeffé\nb", "\ufeffé\nc\nd", ".*with BOM"},
		"damaged":  {"é\nb\n\xff", "é\nc\nd\n\xff", ".*stray bytes"},
		"Latin-1":  {"\xe9\nb\n", "\xe9\nc\nd\n", ".*Latin-1"},
		"UTF-16LE": {"\xff\xfe\xe9\x00\n\x00b\x00", "\xff\xfe\xe9\x00\n\x00c\x00\n\x00d\x00", ".*UTF-16LE"},
		"no BOM":   {"\x00\xe9\x00\r\x00\n\x00b\x00\r\x00\n", "\x00\xe9\x00\r\x00\n\x00c\x00\r\x00\n\x00d\x00\r\x00\n", ".*UTF-16BE and CRLF"},
	} {
		m.Save(localtest.Files{"f": c.saved})
		m.sees("read_file", `{"path":"f"}`, `^     1\té\n     2\tb`+c.note)
		m.sees("grep", `{"pattern":"^(é|b)$"}`, `^f:1:é\nf:2:b$`)
		m.sees("edit_file", `{"path":"f","old":"é\nb","new":"é\nc\nd"}`, `Replaced 1 occurrence`)
		if got := m.Host("f"); got != c.edited {
			t.Errorf("%s: the edit left %q, want %q", name, got, c.edited)
		}
	}
}

func TestPagesCoverAFileWithinTheBudget(t *testing.T) {
	var content, seen strings.Builder
	for i := range 700 {
		fmt.Fprintf(&content, "línea %d\n", i)
	}
	m := newModel(t, localtest.Files{"f": content.String()})
	m.set.Budget = 2000
	for offset := "1"; offset != ""; {
		text := m.call("read_file", `{"path":"f","offset":`+offset+`}`).Text
		if len(text) > m.set.Budget {
			t.Fatalf("a page has %d bytes", len(text))
		}
		offset = ""
		for line := range strings.SplitSeq(text, "\n") {
			if _, rest, numbered := strings.Cut(line, "\t"); numbered {
				seen.WriteString(rest + "\n")
			} else {
				offset = regexp.MustCompile(`offset (\d+)`).FindStringSubmatch(line)[1]
			}
		}
	}
	if seen.String() != content.String() {
		t.Errorf("the pages hold %d of %d bytes", seen.Len(), content.Len())
	}
}

func TestLargeThingsAreCutWithANote(t *testing.T) {
	files := localtest.Files{"wide": strings.Repeat("é", 50_000) + "\nend\n", "huge": strings.Repeat("één regel\n", protocol.MaxContent/10), "small": "tiny\n"}
	files["minified"] = strings.Repeat("x", 5000) + "end" + strings.Repeat("x", 5000)
	for i := range 300 {
		files[fmt.Sprintf("many/a-rather-long-name-%d.txt", i)] = "needle\n"
	}
	m := newModel(t, files)
	m.set.Budget = 4000
	for _, c := range [][3]string{
		{"read_file", `{"path":"wide"}`, `more bytes on this line.*2\tend.*limit 1`},
		{"read_file", `{"path":"huge"}`, `only its start.*1\téén regel.*of at least`},
		{"read_files", `{"paths":["wide","small"]}`, `==> small <==\n     1\ttiny`},
		{"read_files", `{"paths":["huge","absent","small"]}`, `1\téén regel.*of at least.*does not exist.*1\ttiny$`},
		{"grep", `{"pattern":"end","path":"minified"}`, `xxendxx`},
		{"list_dir", `{"path":"many"}`, `Only the first \d+ of 300`},
		{"list_dir", `{"depth":9}`, `many/\nminified.*wide.*only for depth 1\.`},
		{"glob", `{"pattern":"**/*.txt"}`, `Only the first \d+ of 300`},
		{"grep", `{"pattern":"needle","path":"many"}`, `:1:needle.*of more than 200`},
		{"shell_exec", `{"cmd":"seq 99999; head -c 9999 /dev/zero >&2"}`, `^1\n2\n.*bytes cut.*\n99999\n\[stderr\]\n\\x00.*process_read.*exit code 0`},
	} {
		if text := m.sees(c[0], c[1], "^(?:.*)"+c[2]+".*"); len(text) > m.set.Budget || !utf8.ValidString(text) {
			t.Errorf("%s gave %d bytes, valid UTF-8: %v", c[0], len(text), utf8.ValidString(text))
		}
	}
	process := m.sees("shell_exec", `{"cmd":"seq 9999"}`, `process "(.*?)"`)
	cursor := m.sees("process_read", fmt.Sprintf(`{"process":%q}`, process), `^1\n2\n.*There is more.*cursor "(.*?)"`)
	m.sees("process_read", fmt.Sprintf(`{"process":%q,"cursor":%q}`, process, cursor), `\n500\n501\n`)
	m.sees("process_start", `{"cmd":"echo up; sleep 600"}`, `Still running`)
}

func TestReadingManyFilesFetchesOnlyTheirStarts(t *testing.T) {
	files := localtest.Files{"f": strings.Repeat("line\n", 20_000)}
	plain := localtest.StartPlain(t, files) // in which the starts overflow a broadcast
	client, err := agentlink.Connect(localtest.Patient(t), plain.Pairing, agentlink.WithWait())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, m := range []*model{newModel(t, files), {plain, t, tools.Set{Client: client}}} {
		m.sees("read_files", `{"paths":["f","f","f","f","f","absent"]}`, `^(?:==> f <==\n     1\tline.*?of at least 11200\.[^\n]*\n){5}==> absent <==\n.*does not exist`)
	}
}

func TestSearchesFitABroadcastWhateverTheBudget(t *testing.T) {
	plain := localtest.StartPlain(t, localtest.Files{"f": strings.Repeat(strings.Repeat("hit ", 200)+"\n", 1000)})
	client, err := agentlink.Connect(localtest.Patient(t), plain.Pairing, agentlink.WithWait())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	m := &model{plain, t, tools.Set{Client: client, Budget: 64_000, Conversation: "c"}}
	m.sees("grep", `{"pattern":"hit","limit":1000}`, `^f:1:hit .*Only the first`)
}

func TestGrepShowsAllThatFitsThoughContextsOverlap(t *testing.T) {
	m := newModel(t, localtest.Files{"f": strings.Repeat(strings.Repeat("hit ", 15)+"\n", 150)})
	m.sees("grep", `{"pattern":"hit","context":20}`, `\nf:150:[hit ]+$`)
}

func TestOutputIsPlainText(t *testing.T) {
	m := newModel(t, nil)
	input, _ := json.Marshal(map[string]string{"cmd": `printf '\033[1;31mred\033[0m\033]0;title\007\n10%%\r100%%\r\n\303\251\377\000z'; exit 3`})
	m.sees("shell_exec", string(input), `^red\n100%\né\\xff\\x00z\n\[exit code 3\]$`)
}

func TestGrepShowsEachLineOnce(t *testing.T) {
	m := newModel(t, localtest.Files{"f": "a\nx\nx\nb\nc\nd\nx\n", "g": "x\n"})
	m.sees("grep", `{"pattern":"x","context":1}`, "^f-1-a\nf:2:x\nf:3:x\nf-4-b\n--\nf-6-d\nf:7:x\n--\ng:1:x$")
}

func TestATreeShowsTheProject(t *testing.T) {
	m := newModel(t, localtest.Files{".git/HEAD": "", "src/a": "", "src/node_modules/x/y": ""})
	m.sees("list_dir", `{"depth":9}`, `^\.git/\nsrc/\nsrc/a \(0 bytes\)\nsrc/node_modules/$`)
	m.sees("list_dir", `{"path":"src/node_modules","depth":2}`, `x/y`)
}

func TestOnlyImagesThatAModelTakesComeAsImages(t *testing.T) {
	picture := func(height int) string {
		var out bytes.Buffer
		if err := png.Encode(&out, image.NewGray(image.Rect(0, 0, 2, height))); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	m := newModel(t, localtest.Files{"shot": picture(2), "page": picture(8001), "cut": picture(2)[:20], "notes": "GIF89a is a format"})
	if result := m.call("read_file", `{"path":"shot"}`); result.MediaType != "image/png" || string(result.Image) != picture(2) {
		t.Errorf("got %+v", result)
	}
	m.sees("read_file", `{"path":"page"}`, `2 by 8001 pixels, and is shown at 1 by 2000`)
	m.sees("read_file", `{"path":"cut"}`, `Error.*damaged`)
	m.sees("read_file", `{"path":"notes"}`, `1\tGIF89a`)
	m.sees("read_files", `{"paths":["shot"]}`, `is an image.*read_file`)
}

func TestResultsSayWhatBecameOfChanges(t *testing.T) {
	m := newModel(t, nil)
	commit := m.sees("write_file", `{"path":"a","content":"1\n"}`, `owner's folder as commit (\S+): a\]`)
	m.sees("changes_diff", fmt.Sprintf(`{"commit":%q}`, commit), `\n\+1`)
	m.sees("write_file", `{"path":".git/hooks/pre-commit","content":"true"}`, `Held.*towline apply.*\.git/hooks/pre-commit`)
	m.sees("changes_list", ``, `\.git/hooks/pre-commit \(held\).*`+commit)
	m.sees("changes_undo", fmt.Sprintf(`{"commit":%q}`, commit), `Undone`)
	if m.Host("a") != localtest.Absent {
		t.Error("the undo left the file")
	}

	m = newModel(t, nil, func(c *daemon.Config) { c.Commit = daemon.CommitReview })
	m.sees("shell_exec", `{"cmd":"touch b"}`, `not in the owner's folder until they approve: b`)
}

func TestARepeatedCallRunsOnceWithinItsConversation(t *testing.T) {
	m := newModel(t, nil)
	call := tools.Call{ID: "call_0" + strings.Repeat("+", protocol.MaxName), Name: "shell_exec", Input: json.RawMessage(`{"cmd":"printf x >> n"}`)}
	for _, c := range []struct{ conversation, want string }{{"one", "x"}, {"one", "x"}, {"two", "xx"}, {"", "xxx"}, {"", "xxxx"}} {
		m.set.Conversation = c.conversation
		if result := m.set.Call(t.Context(), call); result.IsError || m.Host("n") != c.want {
			t.Errorf("in conversation %q the file became %q, want %q: %s", c.conversation, m.Host("n"), c.want, result.Text)
		}
	}
}
