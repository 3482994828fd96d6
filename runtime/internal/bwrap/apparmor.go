package bwrap

import (
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/towline-dev/towline/internal/lazy"
)

// fixAppArmor gives the commands that exempt a program from Ubuntu's restriction on user
// namespaces. The profile confines nothing, and bubblewrap inherits it. The commands
// work however they are indented, which a here-document would not.
func fixAppArmor(program string) string {
	name := profileName(program)
	profile := fmt.Sprintf("abi <abi/4.0>,\n  profile %s \"%s\" flags=(unconfined) {\n    userns,\n  }",
		name, literalPattern(program))
	return fmt.Sprintf(`AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu from 24.04
(kernel.apparmor_restrict_unprivileged_userns is 1). Give this program one, and start it again:

  echo %s | sudo tee /etc/apparmor.d/%s
  sudo apparmor_parser -r /etc/apparmor.d/%[2]s
`, shellescape.Quote(profile), name)
}

var notForNames = lazy.Regexp(`[^A-Za-z0-9/_-]`)

// profileName follows AppArmor's custom, as in usr.local.bin.towline, so that each
// binary has a profile of its own.
func profileName(program string) string {
	plain := notForNames().ReplaceAllString(strings.TrimPrefix(program, "/"), "_")
	return strings.ReplaceAll(plain, "/", ".")
}

// literalPattern returns the AppArmor pattern that matches one path and no other.
func literalPattern(path string) string {
	var pattern strings.Builder
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || strings.IndexByte(`*?[]{}^,"'\@#`, b) >= 0 {
			fmt.Fprintf(&pattern, `\x%02x`, b)
		} else {
			pattern.WriteByte(b)
		}
	}
	return pattern.String()
}
