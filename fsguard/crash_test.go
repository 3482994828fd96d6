//go:build linux

package fsguard_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/internal/nodes"
)

const victimVariable = "FSGUARD_TEST_VICTIM"

// victimScripts holds what a victim can do, by the name that it is run under.
var victimScripts = map[string]func(*fsguard.Workspace, func(step string)) error{
	"commit": commitAndUndo, "overlap": overlapAndStop,
}

// The victim works on its first thread, which is the one that is traced.
func init() { runtime.LockOSThread() }

var (
	beforeCommand = files{"log": "one\n", "gone": "x", "d/f": "f"}
	afterCommand  = files{"log": "one\ntwo\n", "new": "new", "e/f": "f"}
)

// commitAndUndo makes the requests that a command would, commits them and undoes
// that. It reports each step that it has finished, and stops at an error.
func commitAndUndo(w *fsguard.Workspace, report func(step string)) error {
	m := must(fsguard.Attach(w))
	defer m.Detach()
	command := w.Begin(noLabel)
	err := m.Write(must(m.Lookup(nodes.RootID, "log")).ID, []byte("two\n"), 4, false)
	var made nodes.Attr
	for _, step := range []func() error{
		func() (err error) {
			report("appended")
			made, err = m.Make(nodes.RootID, "new", unix.S_IFREG|0o644, "")
			return err
		},
		func() error { return m.Write(made.ID, []byte("new"), 0, false) },
		func() error { return m.Rename(nodes.RootID, "d", nodes.RootID, "e", 0) },
		func() error { return m.Remove(nodes.RootID, "gone", false) },
		func() error { report("ran"); return errOf(command.Commit()) },
		func() error { report("committed"); return errOf(w.Owner().Undo(fsguard.Selection{})) },
	} {
		if err != nil {
			return err
		}
		err = step()
	}
	if err == nil {
		report("undone")
	}
	return err
}

func victim(root string) {
	w := must(fsguard.Open(benchAt(nil, root).config))
	if err := victimScripts[os.Args[0]](w, func(step string) { fmt.Println(step) }); err != nil {
		panic(err)
	}
	syscall.Exit(0)
}

// mutations are the system calls that change what a kill leaves behind. A file
// that is opened into being is always written, linked or removed afterwards.
var mutations = []uint64{
	unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_COPY_FILE_RANGE, unix.SYS_FTRUNCATE, unix.SYS_RENAMEAT2, unix.SYS_RENAMEAT,
	unix.SYS_LINKAT, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_SYMLINKAT, unix.SYS_FCHMODAT, unix.SYS_UTIMENSAT,
}

// killAt runs the victim, and kills it as it starts its nth mutation. It returns
// the steps that the victim reported.
func killAt(t *testing.T, root, script string, n int) string {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out := must(os.Create(root + "/steps"))
	defer out.Close()
	pid, err := syscall.ForkExec("/proc/self/exe", list(script), &syscall.ProcAttr{
		Env:   append(os.Environ(), victimVariable+"="+root, namespaceVariable+"=1"),
		Files: []uintptr{0, out.Fd(), 2},
		Sys:   &syscall.SysProcAttr{Ptrace: true},
	})
	check(t, err)
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(pid, &status, 0, nil); err == unix.EINTR {
			continue
		}
		if !status.Stopped() {
			equal(t, "the victim failed", status.ExitStatus() > 0, false)
			return string(must(os.ReadFile(out.Name())))
		}
		signal := 0
		switch status.StopSignal() {
		case unix.SIGTRAP:
			check(t, unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL))
		case unix.SIGTRAP | 0x80:
			var info struct {
				op     uint8
				_      [23]byte
				number uint64
			}
			_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(pid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
			if info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && slices.Contains(mutations, info.number) {
				if n--; n == 0 {
					check(t, unix.Kill(pid, unix.SIGKILL))
				}
			}
		default:
			signal = int(status.StopSignal())
		}
		_ = unix.PtraceSyscall(pid, signal) // it may be dead by now
	}
}

// checkRecovery checks a workspace that was opened after commitAndUndo was stopped.
func checkRecovery(b *bench, steps string) {
	t, folder := b.t, regularFiles(b.t, os.DirFS(b.folder))
	commits := len(must(b.Owner().Commits(0)))
	equal(t, fmt.Sprintf("the folder after %q and %d commits", steps, commits), folder, []files{beforeCommand, afterCommand, beforeCommand}[commits])
	if commits < strings.Count(steps, "committed")+strings.Count(steps, "undone") {
		t.Fatalf("after %q there are %d commits", steps, commits)
	}
	if commits > 0 {
		b.hasChanges()
		b.shows(folder)
		return
	}
	b.applyAll()
	if strings.Contains(steps, "ran") {
		b.holds(afterCommand)
	} else if strings.Contains(steps, "appended") {
		equal(t, "the write that was answered", b.owner("cat log"), afterCommand["log"])
	}
}

func TestKilledAtEachStep(t *testing.T) {
	for name, options := range map[string][]option{"one filesystem": {onTmpfs(".", "64m")}, "two": {onTmpfs("disk", "64m"), onTmpfs("state", "64m")}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seen := map[string]bool{}
			for n := 1; !seen["appended\nran\ncommitted\nundone\n"]; n++ {
				ran := false
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					b := newBench(t, beforeCommand, options...)
					b.close()
					steps := killAt(t, b.root, "commit", n)
					seen[steps], ran = true, true
					b.open()
					if _, lines := b.changes(); slices.ContainsFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "set_aside") }) {
						t.Fatalf("a command that was cut short left %q", lines)
					}
					checkRecovery(b, steps)
				})
				if !ran || t.Failed() {
					return
				}
			}
			equal(t, "stages at which it was killed", len(seen), 5)
		})
	}
}

func TestDiskFullAtEachStep(t *testing.T) {
	for name, full := range map[string]string{"one filesystem": ".", "the state's": "state", "the folder's": "disk"} {
		t.Run(name, func(t *testing.T) {
			needNamespace(t)
			seen := map[string]bool{}
			for pages := 0; !seen["undone"]; pages++ {
				ran := false
				t.Run(fmt.Sprint(pages), func(t *testing.T) {
					b := newBench(t, beforeCommand, onTmpfs(full, "4m"))
					filler := b.root + "/" + full + "/filler"
					fails(t, os.WriteFile(filler, make([]byte, 5<<20), 0o600), unix.ENOSPC)
					check(t, os.Truncate(filler, must(os.Stat(filler)).Size()-int64(pages*os.Getpagesize())))
					steps := list("")
					if err := commitAndUndo(b.Workspace, func(step string) { steps = append(steps, step) }); err != nil {
						fails(t, err, unix.ENOSPC)
					}
					seen[steps[len(steps)-1]], ran = true, true
					b.close()
					if w, err := fsguard.Open(b.config); err == nil {
						check(t, w.Close())
					} else {
						fails(t, err, unix.ENOSPC)
					}
					check(t, os.Remove(filler))
					b.open()
					checkRecovery(b, strings.Join(steps, " "))
				})
				if !ran || t.Failed() {
					return
				}
			}
			if len(seen) < 2 {
				t.Fatalf("the disk was never full: %v", seen)
			}
		})
	}
}

func TestEverySaveThatACommitDisplacedIsKept(t *testing.T) {
	b := newBench(t, files{"f": "start"})
	var stop atomic.Bool
	var owner sync.WaitGroup
	saves, found := 0, map[string]bool{}
	owner.Go(func() {
		// An exchange shows the owner which version each save replaced.
		for ; !stop.Load(); saves++ {
			temp := b.root + "/disk/save"
			_ = os.Remove(temp)
			_ = os.WriteFile(temp, fmt.Append(nil, "save ", saves), 0o644)
			_ = unix.Renameat2(unix.AT_FDCWD, temp, unix.AT_FDCWD, b.folder+"/f", unix.RENAME_EXCHANGE)
			found[string(must(os.ReadFile(temp)))] = true
		}
	})
	for i := range 100 {
		b.write("f", fmt.Sprint("agent ", i))
	}
	stop.Store(true)
	owner.Wait()
	found[b.owner("cat f")] = true
	changes, _ := b.changes()
	for _, commit := range must(b.Owner().Commits(0)) {
		changes = append(changes, commit.Changes...)
	}
	for _, change := range changes {
		before, after, err := b.Owner().Contents(change)
		check(t, err)
		found[string(before)], found[string(after)] = true, true
	}
	for i := range saves {
		if !found[fmt.Sprint("save ", i)] {
			t.Fatalf("save %d of %d is lost", i, saves)
		}
	}
}
