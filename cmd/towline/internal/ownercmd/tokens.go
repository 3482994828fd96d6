//go:build linux

package ownercmd

import (
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/lazy"
)

// maxSettingsRead bounds what is searched of one file.
const maxSettingsRead = 256 << 10

// projectSettings are files that tools need, so no preset hides them, and that may hold a token.
var projectSettings = []string{".npmrc", ".yarnrc", ".yarnrc.yml"}

// literalToken matches a credential that is written out. One taken from a variable starts with $.
var literalToken = lazy.Regexp(
	`(?i)(_auth|authToken|_password|npmAuthIdent)"?[ \t]*[=: ][ \t]*["']?[^\s"'$=:]|://[^/\s:]+:[^/\s$]+@`)

// readableTokens warns of credentials in the settings at the top of the folder.
func readableTokens(folder string) (warnings []string) {
	root, err := beneath.Open(folder)
	if err != nil {
		return nil // the daemon will say why
	}
	defer root.Close()
	for _, name := range projectSettings {
		file, err := root.OpenFile(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(file, maxSettingsRead))
		file.Close()
		if literalToken().Match(text) {
			warnings = append(warnings, fmt.Sprintf("%q holds a password or token that the agent can read "+
				"unless a rule hides it; move it to ~/%[1]s", name))
		}
	}
	return warnings
}
