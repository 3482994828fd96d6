//go:build linux

package bench

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/pkg/sftp"
)

func (b *bench) bulk() error {
	peer, err := b.startSSH()
	if err != nil {
		return err
	}
	size := int64(b.size(256, 4)) << 20
	source := b.path("source")
	if err := withLocal(source, os.O_WRONLY|os.O_CREATE, func(file *os.File) error {
		_, err := io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
		return err
	}); err != nil {
		return err
	}
	for _, plan := range []bulkPlan{{directPath, 0.5}, {unlimitedRelay, 1}, {proRelay, 0}} {
		if err := b.within(func() error { return b.bulkOver(plan, peer, source, size) }); err != nil {
			return err
		}
	}
	return nil
}

// bulkPlan is a route, and the target for its transfers. Zero is none.
type bulkPlan struct {
	route
	limit float64
}

func (b *bench) bulkOver(plan bulkPlan, peer *peerSSH, source string, size int64) error {
	s, files, err := b.shareOver(plan.route, 0)
	if err != nil {
		return err
	}
	want, err := checksum(source)
	if err != nil {
		return err
	}
	ours, theirs := filepath.Join(files.dir, "large"), b.path("large")
	uploader := func(name, target string, send func(*os.File) error) contender {
		return contender{
			name: name,
			// Neither side should wait for the disk to take the other's file.
			before: func(int) error { os.Remove(target); syscall.Sync(); return nil },
			do:     func(int) error { return withLocal(source, os.O_RDONLY, send) },
			after: func(int) error {
				got, err := checksum(target)
				return errors.Join(err, same(got, want))
			},
		}
	}
	downloader := func(name string, fetch func(io.Writer) error) contender {
		return contender{name: name, do: func(int) error {
			sum := crc32.NewIEEE()
			return errors.Join(fetch(sum), same(fmt.Sprint(sum.Sum32()), want))
		}}
	}
	up := uploader("Towline", ours, func(file *os.File) error {
		_, err := s.Upload(b.ctx, "large", file)
		return err
	})
	down := downloader("Towline", func(to io.Writer) error {
		file, err := s.Open(b.ctx, "large")
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(to, file)
		return err
	})
	up.client, down.client = s.Client, s.Client

	// Memory comes first, while the daemon is new.
	added, err := addedMemory([]int{os.Getpid(), s.daemon.pid}, func() error {
		_, err := b.race(0, 1, up, down)
		return err
	})
	if err != nil {
		return err
	}
	for _, way := range []struct {
		name       string
		ours, peer contender
	}{
		{"upload", up, uploader("SFTP", theirs, func(from *os.File) error {
			return peer.replace(theirs, func(file *sftp.File) error {
				_, err := file.ReadFrom(from)
				return err
			})
		})},
		{"download", down, downloader("SFTP", func(to io.Writer) error {
			return peer.withFile(theirs, os.O_RDONLY, func(file *sftp.File) error {
				_, err := file.WriteTo(to)
				return err
			})
		})},
	} {
		took, err := b.compare(plan.row("256 MiB "+way.name), plan.limit, 0, b.size(5, 1), way.ours, way.peer)
		if err != nil {
			return err
		}
		b.add(figure(plan.row("256 MiB "+way.name+", rate"), float64(size>>20)/took.P50*1000, "MiB/s"))
		syscall.Sync()
	}
	b.add(figure(plan.row("256 MiB each way, memory added to the agent"), added[0], "MiB").atMost(64),
		figure(plan.row("256 MiB each way, memory added to the daemon"), added[1], "MiB").atMost(64))
	return nil
}

func withLocal(path string, flags int, use func(*os.File) error) error {
	file, err := os.OpenFile(path, flags, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func checksum(path string) (string, error) {
	sum := crc32.NewIEEE()
	err := withLocal(path, os.O_RDONLY, func(file *os.File) error {
		_, err := io.Copy(sum, file)
		return err
	})
	return fmt.Sprint(sum.Sum32()), err
}

// addedMemory returns how far work raises each process's resident peak, in MiB.
func addedMemory(pids []int, work func() error) ([]float64, error) {
	debug.FreeOSMemory()
	debug.FreeOSMemory() // the second empties the pools of buffers
	added := make([]float64, len(pids))
	for i, pid := range pids {
		const resetPeak = "5"
		before, err := memory("status", "VmRSS", pid)
		if err := errors.Join(err, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak),
			0)); err != nil {
			return nil, err
		}
		added[i] = -before
	}
	if err := work(); err != nil {
		return nil, err
	}
	for i, pid := range pids {
		peak, err := memory("status", "VmHWM", pid)
		if err != nil {
			return nil, err
		}
		added[i] += peak
	}
	return added, nil
}
