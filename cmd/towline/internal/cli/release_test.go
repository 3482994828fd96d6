//go:build linux

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/state/config"
)

// Scripts, units and config files that were written for a release must keep working.
func TestEveryReleasedOptionRemains(t *testing.T) {
	list, err := os.ReadFile("testdata/release-e870b1a.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		command, options, _ := strings.Cut(line, ":")
		cmd, _, err := rootCommand().Find(strings.Fields(command))
		if err != nil || cmd.CommandPath() != "towline "+command {
			t.Errorf("the command %s is gone", command)
			continue
		}
		for option := range strings.FieldsSeq(options) {
			name, short, _ := strings.Cut(strings.TrimPrefix(option, "--"), ",-")
			flag := cmd.Flags().Lookup(name)
			if flag == nil || short != "" && flag.Shorthand != short {
				t.Errorf("%s %s is gone", command, option)
				continue
			}
			checkVariable(t, cmd, name)
			if command == "up" && name != "config" {
				checkConfigKey(t, cmd, name)
				checkConfigKey(t, cmd, strings.ReplaceAll(name, "-", "_"))
			}
		}
	}
}

func checkVariable(t *testing.T, cmd *cobra.Command, option string) {
	t.Helper()
	variable := "TOWLINE_" + strings.ToUpper(strings.ReplaceAll(option, "-", "_"))
	read := false
	// Only the reading matters here, not what the user's own config file holds.
	_, _ = config.Apply(cmd.Flags(), func(name string) (string, bool) {
		read = read || name == variable
		return "", false
	})
	if !read {
		t.Errorf("%s no longer reads %s", cmd.CommandPath(), variable)
	}
}

func checkConfigKey(t *testing.T, cmd *cobra.Command, key string) {
	t.Helper()
	value := "'1'"
	switch flag := cmd.Flags().Lookup(strings.ReplaceAll(key, "_", "-")); {
	case flag.Value.Type() == "bool":
		value = "true"
	case key == "preset":
		value = "'develop'"
	case key == "rule":
		value = "['none:a']"
	}
	file := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(file, []byte(key+" = "+value), 0o600); err != nil {
		t.Fatal(err)
	}
	if settings, err := config.Load(file, cmd.Flags()); err != nil || len(settings) != 1 {
		t.Errorf("the config key %s is gone: %v", key, err)
	}
}
