package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

// apply runs a command line like that of up, and describes the outcome.
func apply(content string, env map[string]string, args ...string) string {
	flags := pflag.NewFlagSet("up", pflag.ContinueOnError)
	flags.String("config", "default.toml", "")
	flags.String("preset", "develop", "")
	flags.Var(Choice(new("auto"), "auto", "review"), "commit", "")
	flags.String("memory", "", "")
	flags.Float64("cpus", 0, "")
	flags.Int("pids", 0, "")
	flags.Bool("plain", false, "")
	flags.StringArray("rule", nil, "")
	flags.StringSlice("allow-host", []string{"default"}, "")
	if content != "" {
		args = append(args, "--config", "t.toml")
		if err := os.WriteFile("t.toml", []byte(content), 0o600); err != nil {
			return err.Error()
		}
	}
	if err := flags.Parse(args); err != nil {
		return err.Error()
	}
	settings, err := Apply(flags, func(name string) (string, bool) { return env[name], env[name] != "" })
	if err != nil {
		return err.Error()
	}
	rules, err := settings.Rules()
	if err != nil {
		return err.Error()
	}
	var parts []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "config" && flag.Name != "rule" {
			parts = append(parts, flag.Name+"="+flag.Value.String())
		}
	})
	for _, rule := range rules {
		parts = append(parts, fmt.Sprintf("%s@%s", rule, rule.Source))
	}
	return strings.Join(parts, " ")
}

func TestFixtureReadsTheSameHoweverItIsSaved(t *testing.T) {
	content, err := os.ReadFile("testdata/version1.toml")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	clean := string(content)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.ByteOrder) string {
		out, _ := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+crlf)))
		return string(out)
	}
	const want = "allow-host=[example.com,*.example.org] commit=review cpus=1.5 memory=2g pids=1024 plain=true preset=agent-safe " +
		"none:*.{crt,p8}@t.toml:12 read:/café@t.toml:13 write:/docs/**@t.toml:18"
	for name, content := range map[string]string{
		"clean": clean, "BOM and CRLF": "\ufeff" + crlf, "UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"Latin-1":     strings.ReplaceAll(clean, "é", "\xe9"),
		"letter case": strings.NewReplacer("none", "NONE", "write", "Write", "review", "Review", "allow_host", "Allow-Host").Replace(clean),
	} {
		if got := apply(content, nil); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestLayers(t *testing.T) {
	t.Chdir(t.TempDir())
	if got := apply("", nil); got != "" {
		t.Errorf("with nothing set: %s", got)
	}
	file := "pids = 1\ncpus = 1\nmemory = 512\nallow-host = 'file'\nrules = [{level = 'read', pattern = 'a'}]"
	env := map[string]string{
		"TOWLINE_CPUS": "2", "TOWLINE_PIDS": "2", "TOWLINE_PLAIN": "yes", "TOWLINE_MEMORY": "",
		"TOWLINE_ALLOW_HOST": "env1\nenv2", "TOWLINE_RULE": "none:*.{a,b}, view:c",
	}
	got := apply(file, env, "--pids", "3", "--allow-host", "flag", "--rule", "write:d")
	if want := "allow-host=[file,env1,env2,flag] cpus=2 memory=512 pids=3 plain=true " +
		"read:a@t.toml:5 none:*.{a,b}@TOWLINE_RULE view:c@TOWLINE_RULE write:d@--rule"; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	for _, c := range []struct{ name, value, want string }{
		{"TOWLINE_CONFIG", "t.toml", "allow-host=[file] cpus=1"},
		{"TOWLINE_CONFIG", "absent.toml", "cannot read the config file: open absent.toml"},
		{"TOWLINE_PIDS", "many", `TOWLINE_PIDS: pids takes a whole number, not "many"`},
		{"TOWLINE_RULE", "hide:a", `TOWLINE_RULE: "hide" is not a level`},
	} {
		if got := apply("", map[string]string{c.name: c.value}); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s=%s: %s", c.name, c.value, got)
		}
	}
}

func TestMistakesGiveLineAndFix(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		content string
		line    int
		fix     string
	}{
		{"\nprest = 'develop'", 2, `did you mean "preset"?`},
		{"allow_hosts = []", 1, `did you mean "allow-host"?`},
		{"zzz = 1", 1, "the settings are allow-host, commit"},
		{"config = 'other.toml'", 1, "no setting"},
		{"preset = 'devlop'", 1, `did you mean "develop"?`},
		{"commit = 'reveiw'", 1, `did you mean "review"?`},
		{"plain = 'yes'", 1, "true or false"},
		{"rule = [\"none:\xbb\xfa\xc3\xdc\"]", 1, "save the file as UTF-8"},
		{"rule = [\"none:\xc3\xdc/**\"]", 1, "save the file as UTF-8"},
		{"rule = [\"none:\x83e\x83X\x83g\"]", 1, "save the file as UTF-8"},
		{"[[rule]]\nlevel = \"none\"\npattern = \"\xbb\xfa\xc3\xdc\"", 3, "save the file as UTF-8"},
		{"plain = True", 1, "write true"},
		{"pids = 1.5", 1, "a whole number"},
		{"memory = true", 1, "text in quotes"},
		{"memory = ['1g']", 1, "remove the brackets"},
		{"\n\nmemory = 2g", 3, "text needs quotes"},
		{"memory = “2g”", 1, "straight quotes"},
		{"memory: 2g", 1, "key = value"},
		{"pids = 1\npids = 2", 2, "each key once"},
		{"pids = 1\nPIDS = 2", 2, "already set at t.toml:1"},
		{"rule = [\n'none:a',\n'raed:b',\n]", 3, `did you mean "read"?`},
		{"rule = [\n\"none:a\"\n\"read:b\"\n]", 3, "comma"},
		{"rule = [true]", 1, "text in quotes"},
		{"rule = [['none:a']]", 1, "remove the brackets"},
		{"[[rule]]\npattern = 'a'\nlevel = 'hidden'", 3, `did you mean "none"?`},
		{"[[rule]]\nlevel = 'none'\npattern = '[a'", 3, "never closed"},
		{"[[rule]]\nlevel = 'none'\npatern = 'a'", 3, `did you mean "pattern"?`},
		{"[[rule]]\nlevel = 'none'\n[[rule]]\nlevel = 'none'\npattern = 'a'", 1, "needs both"},
		{"[[rule]]\nlevel = 'none'\npattern = 'a'\nplain = true", 4, "move it above"},
		{"[rule]", 1, "two brackets"},
		{"\n[up]", 2, "no table"},
		{"version = 0", 1, "version = 1"},
	} {
		if got := apply(c.content, nil); !strings.HasPrefix(got, fmt.Sprintf("t.toml:%d: ", c.line)) || !strings.Contains(got, c.fix) {
			t.Errorf("%q gave %q; want line %d and %s", c.content, got, c.line, c.fix)
		}
	}
	for content, want := range map[string]string{
		"novel = 1\nversion = 2": "upgrade Towline", "\x00\x01\x02": "not a config file", strings.Repeat("#", maxFileSize+1): "at most 1024 KiB",
	} {
		if got := apply(content, nil); !strings.Contains(got, want) {
			t.Errorf("%.20q gave %q", content, got)
		}
	}
}
