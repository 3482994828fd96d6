//go:build linux

package runtime

import "context"

// prepareTools brings the sandbox's toolchains up to date for a script. It returns the script's
// variables, and a function that adds to its Exit what it lacked. The caller holds no lock.
func (s *Sandbox) prepareTools(
	_ context.Context, _ string, env map[string]string,
) (map[string]string, func(*Exit, *Output)) {
	return env, func(*Exit, *Output) {}
}
