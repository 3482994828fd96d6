//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// onImage moves the machine to a folder on an image file, which script formats and
// mounts: $1 is the image and $2 the mount point.
func (m *machine) onImage(script string, programs ...string) {
	if os.Geteuid() != 0 {
		m.t.Skip("only root can mount an image")
	}
	testenv.Need(m.t, programs...)
	image, disk := m.folder+".img", m.folder+".disk"
	m.run("sh", "-ec", `truncate -s 32M "$1"; mkdir "$2"; `+script, "sh", image, disk)
	m.t.Cleanup(func() { must(m.t, m.command("umount", "--lazy", disk).Run()) })
	m.folder = filepath.Join(disk, "project")
	must(m.t, os.Mkdir(m.folder, 0o755))
}

func (m *machine) onNTFS() {
	m.onImage(`mkntfs -FQq "$1"; lowntfs-3g -o ignore_case "$1" "$2"`, "mkntfs", "lowntfs-3g")
}

func (m *machine) onExFAT() {
	m.onImage(`mkfs.exfat "$1"; mount -t exfat-fuse -o loop "$1" "$2"`, "mkfs.exfat", "mount.exfat-fuse")
}

func (m *machine) onHost(script, want string) {
	m.t.Helper()
	m.prints(want, "sh", "-ec", script)
}

func (m *machine) inSandbox(script, want string) {
	m.t.Helper()
	m.prints(want, m.towline, "exec", "--", "sh", "-ec", script)
}

// asOwner runs a command of the owner's, and takes the notice of it that the agent gets.
func (m *machine) asOwner(args ...string) {
	m.t.Helper()
	m.run(m.towline, args...)
	contains(m.t, m.run(m.towline, "exec", "--", "true"), "The owner ")
}

// prints checks a command's words, whatever space is between them.
func (m *machine) prints(want, name string, args ...string) {
	m.t.Helper()
	if got := strings.Join(strings.Fields(m.run(name, args...)), " "); got != want {
		m.t.Fatalf("%s\nprinted %q, want %q", args[len(args)-1], got, want)
	}
}

// TestFolderThatIgnoresCase uses two drivers. The one for exFAT gives each spelling
// its own inode number, and the one for NTFS lists every name in lower case.
func TestFolderThatIgnoresCase(t *testing.T) {
	for name, mount := range map[string]func(*machine){"exfat": (*machine).onExFAT, "ntfs": (*machine).onNTFS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, "git")
			m := newMachine(t)
			mount(m)
			m.env = append(m.env, "GIT_CONFIG_GLOBAL=/dev/null")
			m.onHost(`mkdir secrets src; echo CANARY | tee .env secrets/a a.key > clé; echo 1 > src/a; echo 2 > src/b; echo n > notes
				git init -q; git config user.name a; git config user.email a@example.com; git config maintenance.auto false
				git add -A; git commit -qm first`, "")
			m.up("--rule", "none:clé")
			// Both drivers keep a deleted file under another name until it is closed.
			closed := func() {
				testenv.Eventually(t, "the daemon closes displaced files", func() bool {
					m.inSandbox("true", "")
					out, err := m.cmd("find", "-name", ".ghost-*", "-o", "-name", ".fuse_hidden*").Output()
					return err == nil && len(out) == 0
				})
			}

			for _, path := range []string{".ENV", "Secrets/A", "ſecrets/a", "a.\u212aEY", "CLÉ", "CLE\u0301", ".env."} {
				m.inSandbox("test ! -e "+path+"; if (echo x > "+path+") 2>/dev/null; then echo written; fi", "")
				for _, result := range m.call(`{"type":"fs.read","path":"`+path+`"}`, `{"type":"fs.write","path":"`+path+`","content":"x"}`) {
					if result.OK {
						t.Errorf("%s can be read or written", path)
					}
				}
			}
			m.call(`{"type":"fs.write","path":".GIT/HOOKS/y","content":"y"}`)
			contains(t, m.run(m.towline, "exec", "--", "sh", "-c", `echo x > .GIT/hooks/x; echo '[core] fsmonitor = x' >> .Git/CONFIG`), "held")
			m.onHost(`test ! -e .git/hooks/x; test ! -e .git/hooks/y; ! grep fsmonitor .git/config`, "")
			m.asOwner("discard")

			// Every spelling is one file, whether or not it has been committed.
			m.inSandbox(`echo A >> src/a; echo B >> SRC/A; cat Src/a; echo 1 > New; echo 2 >> NEW; cat new; rm SRC/B; test ! -e src/b`, "1 A B 1 2")
			closed()
			m.onHost(`cat src/a; ls src`, "1 A B a")
			m.asOwner("undo")
			m.inSandbox(`cat SRC/A src/B; test ! -e NEW`, "1 2")
			m.onHost(`echo owner > src/a`, "")
			m.inSandbox(`cat SRC/A; git checkout -q src; cat SRC/A`, "owner 1")
			closed()

			contains(t, m.call(`{"type":"fs.rename","path":"notes","to":"NOTES"}`)[0].Notice, "keeps its spelling")
			m.inSandbox(`mv src tmp; mv tmp SRC; git mv notes Notes; git add -A; git commit -qm second; git status --short`, "")
			closed()
			m.onHost(`git status --short; git show --format= --name-status; cat notes src/a src/b`, "R100 notes Notes n 1 2")

			// Undo follows a file through commits that spell it differently.
			for _, script := range []string{"mv src tmp; mv notes other", "mv tmp Src; mv other NOTES; echo more >> notes"} {
				m.prints("", m.towline, "exec", "--task", "respell", "--", "sh", "-ec", script)
				closed()
			}
			m.asOwner("undo", "--task", "respell")
			closed()
			m.onHost(`cat notes src/a src/b .env; git status --short`, "n 1 2 CANARY")

			// A displaced file that stays open stops no commit.
			open, err := os.OpenFile(filepath.Join(m.folder, "log"), os.O_RDONLY|os.O_CREATE, 0o644)
			must(t, err)
			defer open.Close()
			m.inSandbox(`echo 3 > log`, "")
			m.inSandbox(`echo 4 >> log`, "")
			m.onHost(`cat log; git status --short .towline-commit`, "3 4")
			m.prints("No changes.", m.towline, "diff", "--conflicts")
		})
	}
}

func TestShortNameOfAHiddenFile(t *testing.T) {
	m := newMachine(t)
	m.onNTFS()
	m.onHost(`echo CANARY > .env; python3 -c 'import os; os.setxattr(".env", "system.ntfs_dos_name", b"ENV~1")'; cat ENV~1`, "CANARY")
	m.up()
	m.inSandbox(`test ! -e ENV~1; if (echo x > env~1) 2>/dev/null; then echo written; fi`, "")
	for _, result := range m.call(`{"type":"fs.read","path":"ENV~1"}`, `{"type":"fs.write","path":"ENV~1","content":"x"}`) {
		if result.OK {
			t.Errorf("the short name can be used: %+v", result)
		}
	}
}
