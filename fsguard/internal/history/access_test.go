//go:build linux

package history

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestFilesKeepTheirGroupAttributesAndACL(t *testing.T) {
	testenv.Need(t, "setfacl", "setfattr")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "giving a file to any group needs root")
	}
	for _, layout := range []string{"together", "plain rename"} {
		w := newWorld(t, layout)
		w.owner(`echo 1 >f; chown 7:33 f; setfacl -m u:12:rw f; setfattr -n user.tag -v red f; cp -a f gone
			mkdir team; chgrp 34 team; chmod 2775 team; setfacl -d -m g:35:r team`)
		const look = "stat -c '%a %u %g' f gone; getfacl -cnE f gone; getfattr -d f gone"
		before := w.owner(look)
		w.put("", "gone", "a", 1)
		w.commit(w.agent("rm gone"))
		base, _ := File{w.folder, "f"}.identify()
		w.commit(Plan{Changes: []Change{{Path: "f", Base: base, Mode: base.Mode, Content: []byte("agent")}}})
		w.undo(Selection{Commit: "2"})
		w.owner("chmod 664 gone")
		equal(t, w.owner(look), before)

		w.put("", "team/sub/new", "a", 1)
		equal(t, w.owner("stat -c '%a %g' team/sub team/sub/new; getfacl -cnE team/sub/new | grep 35"),
			"2755 34\n644 34\ngroup:35:r--")
	}
}

func TestAChmodLeavesAnotherNameOfTheFileAlone(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("echo 1 >a; echo 2 >c; ln a elsewhere; ln c too")
	w.commit(renameAndAlter(w))
	equal(t, w.owner("stat -c %a b c elsewhere too | xargs"), "755 755 644 644")
}

func TestCopiesAreReflinks(t *testing.T) {
	for _, filesystem := range []string{"btrfs", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			testenv.Need(t, "mkfs."+filesystem)
			scratch := t.TempDir()
			mounted := shell(t, scratch, fmt.Sprintf(
				"mkdir disk; truncate -s 300M image; mkfs.%s -q image >/dev/null 2>&1; mount -o loop image disk 2>&1 || true",
				filesystem))
			if mounted != "" {
				testenv.Missing(t, "mounting %s on a loop device: %s", filesystem, mounted)
			}
			disk := scratch + "/disk"
			t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
			w := openWorld(t, tempDir(t, disk), tempDir(t, disk), "")
			before := w.owner("head -c 16M /dev/urandom >big; cksum big")
			w.put("", "big", "a", 1)
			usedKiB := func() int {
				used, err := strconv.Atoi(w.owner("sync -f .; df --output=used . | tail -1"))
				check(t, err)
				return used
			}
			start := usedKiB()
			w.undo(Selection{})
			equal(t, w.owner("cksum big; stat -c %h big"), before+"\n1")
			if grown := usedKiB() - start; grown > 2<<10 {
				t.Fatalf("restoring 16 MiB took %d KiB of disk", grown)
			}
		})
	}
}
