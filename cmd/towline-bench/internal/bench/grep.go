//go:build linux

package bench

import (
	"errors"
	"fmt"

	"github.com/towline-dev/towline/protocol"
)

// grepPatterns have a long literal, a short and common one, one in either case, or none.
var grepPatterns = []string{
	"ErrUnexpectedEOF", `func \w+Deadline\(`, `\w+\(\)\s*\{`, `(?i)deadline exceeded`,
	`[A-Z]{3}[0-9]{4}`, `\d[a-z]{7}\s`,
}

// grep times fs.grep beside ripgrep.
func (b *bench) grep() error {
	t, err := b.goTree()
	if err != nil {
		return err
	}
	s, err := b.share(t.relay, t.dir)
	if err != nil {
		return err
	}
	for _, pattern := range grepPatterns {
		ripgrep := func() (string, error) {
			return b.shell(t.dir, `rg --no-config --hidden -g '!.git' -n -e "$1" . | wc -l; true`, pattern)
		}
		want, err := ripgrep()
		if err != nil {
			return err
		}
		if _, err := b.compare("fs.grep "+pattern, 1.1, 2, b.size(15, 1),
			contender{name: "Towline", client: s.Client, do: func(int) error {
				res, err := s.Do(b.ctx, &protocol.Request{Type: protocol.OpGrep, Pattern: pattern,
					Limit: protocol.MaxEntries})
				if err != nil {
					return err
				}
				return same(fmt.Sprintln(len(res.Matches)), want)
			}},
			contender{name: "ripgrep", do: func(int) error {
				got, err := ripgrep()
				return errors.Join(err, same(got, want))
			}}); err != nil {
			return err
		}
	}
	return nil
}
