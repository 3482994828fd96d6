//go:build linux

package bench

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/towline-dev/towline/agentlink"
)

// start shows whether starting and committing grow with the folder.
func (b *bench) start() error {
	relay, err := b.relay()
	if err != nil {
		return err
	}
	for _, thousands := range []int{10, 100} {
		folder := b.path(fmt.Sprint("folder", thousands))
		if err := b.fill(folder, thousands*b.size(1000, 2)); err != nil {
			return err
		}
		if err := b.startAt(relay, folder, fmt.Sprintf(", %d,000 files", thousands)); err != nil {
			return err
		}
	}
	return nil
}

// fill makes a git repository of so many files, a hundred to a directory.
func (b *bench) fill(folder string, files int) error {
	for i := range files {
		dir := filepath.Join(folder, fmt.Sprint(i/10_000), fmt.Sprint(i/100%100))
		if err := errors.Join(os.MkdirAll(dir, 0o755),
			os.WriteFile(filepath.Join(dir, fmt.Sprint(i%100, ".txt")), fmt.Appendln(nil, i%100), 0o644)); err != nil {
			return err
		}
	}
	_, err := b.shell(folder, commitAll)
	syscall.Sync()
	return err
}

func (b *bench) startAt(relay *server, folder, suffix string) error {
	mark := len(b.cleanups)
	starter := func(name func(round int) string) contender {
		return contender{
			name: "Towline",
			do: func(round int) error {
				s, err := b.share(relay, folder, "--name", name(round))
				if err == nil {
					_, err = s.shell("test -f 0/0/0.txt")
				}
				return err
			},
			after: func(int) error { b.cleanUpTo(mark); return nil },
		}
	}
	measured, err := b.race(1, b.size(15, 1),
		starter(func(round int) string { return fmt.Sprint("new", round) }),
		starter(func(int) string { return "resumed" }),
		contender{name: "bwrap", do: func(int) error {
			return b.command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev",
				"bash", "-c", "true").Run()
		}})
	if err != nil {
		return err
	}
	b.add(ratioRow("up to first result"+suffix, measured[0], measured[2], 6),
		ratioRow("Resume to first result"+suffix, measured[1], measured[2], 6),
		figure("Budget: start"+suffix, measured[0].P50, "ms").atMost(200), figure("Budget: resume"+suffix,
			measured[1].P50, "ms").atMost(500))

	s, err := b.share(relay, folder)
	if err != nil {
		return err
	}
	defer b.cleanUpTo(mark)
	command := writer("Towline", folder, func(name string, content []byte) error {
		_, err := s.Exec(b.ctx, agentlink.Command{Cmd: "cat > " + name, Stdin: bytes.NewReader(content)})
		return err
	})
	command.client = s.Client
	measured, err = b.race(b.size(200, 1), b.size(300, 2), s.writer(folder), command)
	if err != nil {
		return err
	}
	b.add(timedRow("Commit of an fs.write"+suffix, measured[0]),
		timedRow("Commit of a command's file"+suffix, measured[1]))
	return nil
}

func (b *bench) idle() error {
	files, err := b.smallFiles("folder")
	if err != nil {
		return err
	}
	// With no server named, the daemon's own relay counts towards its memory.
	daemon, err := b.serve("towline", nil, "up", files.dir)
	if err != nil {
		return err
	}
	s, err := b.connect(daemon)
	if err != nil {
		return err
	}
	if _, err := b.race(0, 1, s.reader(files), s.writer(files.dir), s.runner()); err != nil {
		return err
	}
	before, wait := s.Usage().Broadcasts, time.Duration(b.size(30_000, 50))*time.Millisecond
	select {
	case <-time.After(wait):
	case <-b.ctx.Done():
		return b.ctx.Err()
	}
	resident, err := familyMemory("status", "VmRSS", daemon.pid)
	if err != nil {
		return err
	}
	shared, err := familyMemory("smaps_rollup", "Pss", daemon.pid)
	if err != nil {
		return err
	}
	binary, err := os.Stat(filepath.Join(b.bin, "towline"))
	if err != nil {
		return err
	}
	b.add(figure("Idle daemon, helper and bwrap: resident", resident, "MiB"),
		figure("The same, counting shared pages once", shared, "MiB").atMost(25),
		figure("Idle daemon: broadcasts in 30 s", float64(s.Usage().Broadcasts-before), "").atMost(0),
		figure("The towline binary", float64(binary.Size())/1e6, "MB").atMost(25))
	return nil
}
