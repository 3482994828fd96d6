package gatewaycmd

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/internal/state/config"
)

// Each line of the list is an option of release e870b1a, a variable that set it, and a value.
func TestReleasedOptionsAndVariablesRemain(t *testing.T) {
	list, err := os.ReadFile("testdata/released-options.txt")
	if err != nil {
		t.Fatal(err)
	}
	newFlags := func() *pflag.FlagSet {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		new(options).register(flags)
		return flags
	}
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		option, variable, value := fields[0], fields[1], fields[2]
		t.Run(variable, func(t *testing.T) {
			byOption, byVariable := newFlags(), newFlags()
			if err := byOption.Parse([]string{"--" + option + "=" + value}); err != nil {
				t.Fatal(err)
			}
			t.Setenv(variable, value)
			if _, err := config.Apply(byVariable, lookupEnv); err != nil {
				t.Fatal(err)
			}
			want := byOption.Lookup(option)
			if got := byVariable.Lookup(option).Value.String(); got != want.Value.String() || got == want.DefValue {
				t.Errorf("--%s is %q, want %q", option, got, want.Value)
			}
		})
	}
}
