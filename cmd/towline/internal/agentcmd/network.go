package agentcmd

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// networkOptions are the options of `up` for the network, which --local passes on as they were given.
var networkOptions = []string{"net", "allow-host", "allow-registries", "host-port"}

func addNetworkFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("net", "", "with --local, the sandbox's `network`: none or host")
	flags.StringArray("allow-host", nil, "with --local, let commands reach this `host` (repeats)")
	flags.Bool("allow-registries", false, "with --local, let commands reach your package registries")
	flags.StringArray("host-port", nil, "with --local, let commands reach this `port` of your machine (repeats)")
}

// givenValues returns each value that the command was given for an option.
func givenValues(cmd *cobra.Command, name string) []string {
	if !cmd.Flags().Changed(name) {
		return nil
	}
	value := cmd.Flags().Lookup(name).Value
	if list, repeats := value.(pflag.SliceValue); repeats {
		return list.GetSlice()
	}
	return []string{value.String()}
}
