//go:build linux

package fsguard_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestAPanicStopsOneWorkspaceAndNothingElse(t *testing.T) {
	request := func(script string) func(*bench, func()) {
		return func(b *bench, arm func()) {
			b.shellIn(b.mountPoint, "stat boom")
			arm()
			if b.shell(b.mountPoint, script).Run() == nil {
				b.t.Fatal("the request succeeded")
			}
		}
	}
	for name, provoke := range map[string]func(b *bench, arm func()){
		"lookup": request("stat d/boom"),
		"read":   request("cat boom"),
		"create": request("echo > new-boom"),
		"write":  request("echo >> boom"),
		"rename": request("mv d e"),
		"the mount's watcher": func(b *bench, arm func()) {
			b.shellIn(b.mountPoint, "stat boom")
			arm()
			b.save("boom", "saved")
		},
		"the feed's watcher": func(b *bench, arm func()) {
			ended, cancel := context.WithCancel(context.Background())
			cancel()
			must(b.Watch(ended, "d", "", 0))
			arm()
			b.save("d/boom", "saved")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"boom": "1", "d/boom": "2", "cached": "3"}, review)
			var armed atomic.Bool
			fsguard.PlantPanic(b.Workspace, armed.Load)
			b.run("cat cached; echo -n pending > earlier")
			provoke(b, func() { armed.Store(true) })

			b.awaitWarning("a planted fault (export_fault_test.go:")
			fails(t, errOf(b.Stat("cached")), unix.EIO)
			fails(t, errOf(b.Write(noLabel, "later", strings.NewReader("x"), fsguard.WriteOptions{})), unix.EIO)
			testenv.Eventually(t, "the kernel's cache is no longer read", func() bool {
				return b.shell(b.mountPoint, "cat cached").Run() != nil
			})

			b.restart() // which would hang if a lock were still held
			b.expect("cat earlier", "pending")
		})
	}
}
