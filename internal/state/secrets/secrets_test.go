package secrets

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/runtime"
)

func environment(name string) (string, bool) {
	return "from-environment", name == "KEY" || name == "EXPORTED"
}

func save(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), ".env")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileIsReadAsPeopleWriteIt(t *testing.T) {
	for content, want := range map[string]string{
		"":                                     "from-environment",
		"KEY=plain==":                          "plain==",
		"\ufeffKEY=marked\r\nOTHER=1\r\n":      "marked",
		"\xff\xfeK\x00E\x00Y\x00=\x00w\x00":    "w",
		"# it's a note\rexport KEY = spaced ":  "spaced",
		"KEY=a#b # one # two":                  "a#b",
		"KEY= # fill this in":                  "",
		`KEY="a # b" # it's quoted`:            "a # b",
		`KEY='pa$SWORD\n'`:                     `pa$SWORD\n`,
		`KEY="pa\$SWORD"`:                      "pa$SWORD",
		"KEY=pa$$word":                         "pa$$word",
		"BASE=one\nKEY=${BASE}-two":            "one-two",
		"KEY=old\nKEY=new":                     "new",
		"PEM=\"a\nKEY=inner\n\"\nKEY=outer":    "outer",
		"my-name=1\nOTHER=pa$SWORD\nKEY=after": "after",
	} {
		found, _, err := resolve([]string{"KEY@a.test"}, nil, save(t, content), environment)
		if err != nil || found[0].Value != want {
			t.Errorf("%q gave %d secrets and %v, want %q", content, len(found), err, want)
		}
	}
}

func TestAnErrorNamesTheCauseAndNoValue(t *testing.T) {
	for content, want := range map[string]string{
		"A=1\n\nKEY=\"CANARY\nB=2":            "line 3",
		"A=\"1\n2\"\nCANARY alone\nKEY=value": "line 3",
		"KEY=value\nCANARY":                   "line 2",
		"KEY=CANARY$WORD":                     "single quotes",
		"KEY=CANARY${LATER}\nLATER=1":         "single quotes",
		"KEY=$(cat CANARY)":                   "a command",
		"KEY=`CANARY`":                        "a command",
		"KEY=CANARY\x00\x00\x01":              "not text",
		strings.Repeat("A=CANARY\n", 1<<17):   "1 MiB",
	} {
		_, _, err := resolve([]string{"KEY@a.test"}, nil, save(t, content), environment)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%.40q gave %v, want %q", content, err, want)
		}
	}
	for _, option := range []string{"KEY", "KEY=CANARY@a.test", "sk-CANARY@a.test", "@a.test"} {
		if _, err := Parse(option); err == nil || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%q gave %v", option, err)
		}
	}
	if _, _, err := resolve([]string{"ABSENT@a.test"}, nil, "", environment); !errors.Is(err, ErrNoValue) {
		t.Errorf("a secret with no value gave %v", err)
	}
}

func TestOnlyWhatIsNamedComesOutOfTheFile(t *testing.T) {
	path := save(t, "KEY=secret\nMODE=test\nUNNAMED=CANARY")
	options := []string{"KEY@a.test, b.test:8443", "KEY@c.test"}
	found, env, err := resolve(options, []string{"MODE", "EXPORTED", "SET=1", "UNKNOWN"}, path, environment)
	const want = "[KEY@a.test,b.test:8443,c.test] [MODE=test EXPORTED=from-environment SET=1 UNKNOWN] <nil>"
	if got := fmt.Sprint(found, env, err); got != want {
		t.Errorf("got %s", got)
	}
}

func resolve(
	secrets, env []string, path string, lookup func(string) (string, bool),
) ([]runtime.Secret, []string, error) {
	file, err := Read(path)
	if err != nil {
		return nil, nil, err
	}
	return file.Resolve(secrets, env, lookup)
}
