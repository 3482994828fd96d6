//go:build linux

package console

import "github.com/towline-dev/towline/daemon"

type (
	arguments = reviewArguments
	call      func(*daemon.Daemon, arguments) (any, error)
)

func init() {
	for name := range new(Console).reviewCalls() {
		addCall(name, func(d *daemon.Daemon, a arguments) (any, error) {
			return (&Console{folder: d.Status().Folder}).reviewCalls()[name](d, a)
		})
	}
}
