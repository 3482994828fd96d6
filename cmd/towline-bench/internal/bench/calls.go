//go:build linux

package bench

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/sftp"

	"github.com/towline-dev/towline/protocol"
)

const (
	smallSize  = 4 << 10
	smallCount = 50
)

// smallFiles is a folder of 4 KiB text files.
type smallFiles struct {
	dir      string
	contents [smallCount][]byte
}

func (b *bench) smallFiles(name string) (*smallFiles, error) {
	files := &smallFiles{dir: b.path(name)}
	err := os.MkdirAll(files.dir, 0o755)
	for i := range files.contents {
		files.contents[i] = sourceLike(i)
		err = errors.Join(err, os.WriteFile(filepath.Join(files.dir, smallName(i)), files.contents[i], 0o644))
	}
	return files, err
}

func smallName(round int) string { return fmt.Sprintf("file%d.txt", round%smallCount) }

// sourceLike returns text that needs escaping and compresses, as source code does.
func sourceLike(seed int) []byte {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var text []byte
	for len(text) < smallSize {
		text = fmt.Appendf(text, "\tvalue%d := lookup(\"%x\", %d)\n", random.IntN(100), random.Uint32(),
			random.IntN(1000))
	}
	return text[:smallSize]
}

// readRequest is sent with Do, around the client's cache, so that the content travels every time.
func readRequest(round int) *protocol.Request {
	return &protocol.Request{Type: protocol.OpRead, Path: smallName(round)}
}

func (s *share) read(files *smallFiles, round int) error {
	res, err := s.Do(s.b.ctx, readRequest(round))
	if err != nil {
		return err
	}
	return same(res.Content, files.contents[round%smallCount])
}

func (s *share) reader(files *smallFiles) contender {
	return contender{name: "Towline", client: s.Client, do: func(round int) error { return s.read(files, round) }}
}

// writer replaces a file's content with write, and checks it in the folder.
func writer(name, dir string, write func(name string, content []byte) error) contender {
	var content []byte
	return contender{
		name:   name,
		before: func(round int) error { content = sourceLike(smallCount + round); return nil },
		do:     func(int) error { return write("written.txt", content) },
		after: func(int) error {
			got, _ := os.ReadFile(filepath.Join(dir, "written.txt"))
			return same(got, content)
		},
	}
}

func (s *share) writer(dir string) contender {
	c := writer("Towline", dir, func(name string, content []byte) error {
		_, err := s.WriteFile(s.b.ctx, name, content)
		return err
	})
	c.client = s.Client
	return c
}

func (s *share) runner() contender {
	return contender{name: "Towline", client: s.Client, do: func(int) error {
		_, err := s.shell("true")
		return err
	}}
}

func (b *bench) calls() error {
	theirs, err := b.smallFiles("peer")
	if err != nil {
		return err
	}
	peer, err := b.startSSH()
	if err != nil {
		return err
	}
	for _, plan := range []callsPlan{
		{route: unlimitedRelay, rounds: 3000, readLimit: 1, writeLimit: 2, execLimit: 1},
		{route: proRelay, rounds: 300, rest: proRest},
		{route: directPath, rounds: 3000, readLimit: 0.6, writeLimit: 2, execLimit: 1},
	} {
		if err := b.within(func() error { return b.callsOver(plan, peer, theirs) }); err != nil {
			return err
		}
	}
	return b.callRates()
}

// callsPlan says how small calls are measured on one route. A zero limit is no target.
type callsPlan struct {
	route
	rounds int
	// rest comes before each call, the peer's too. It keeps a quota's pacing out of the times.
	rest                             time.Duration
	readLimit, writeLimit, execLimit float64
}

func (b *bench) callsOver(plan callsPlan, peer *peerSSH, theirs *smallFiles) error {
	s, files, err := b.shareOver(plan.route, 0)
	if err != nil {
		return err
	}
	compare := func(work string, limit float64, rounds int, ours, peer contender) (Times, error) {
		return b.compare(plan.row(work), limit, b.size(rounds/15, 1), b.size(rounds, 3),
			ours.rested(plan.rest), peer.rested(plan.rest))
	}
	buffer := make([]byte, smallSize)
	read, err := compare("4 KiB fs.read", plan.readLimit, plan.rounds, s.reader(files),
		contender{name: "SFTP", do: func(round int) error {
			return peer.withFile(filepath.Join(theirs.dir, smallName(round)), os.O_RDONLY, func(file *sftp.File) error {
				_, err := io.ReadFull(file, buffer)
				return errors.Join(err, same(buffer, theirs.contents[round%smallCount]))
			})
		}})
	if err != nil {
		return err
	}
	if plan.route == unlimitedRelay {
		b.add(figure("Budget: a local round trip", read.P50, "ms").atMost(50))
		if read.P99 > 0 {
			b.add(figure("Budget: its p99", read.P99, "ms").atMost(100))
		}
	}
	if plan.direct {
		b.add(figure(plan.row("Broadcasts for each call"), read.Broadcasts, "").atMost(0))
	}

	if _, err := compare("4 KiB fs.write, committed", plan.writeLimit, plan.rounds, s.writer(files.dir),
		writer("SFTP", theirs.dir, func(name string, content []byte) error {
			return peer.replace(filepath.Join(theirs.dir, name), func(file *sftp.File) error {
				_, err := file.Write(content)
				return err
			})
		})); err != nil {
		return err
	}
	_, err = compare("shell.exec of true", plan.execLimit, plan.rounds/3, s.runner(),
		contender{name: "SSH", do: func(int) error { return peer.run("true") }})
	return err
}

// callRates shows what a quota leaves of the calls that one caller can make, one after another.
func (b *bench) callRates() error {
	rates := map[route]float64{}
	for _, r := range []route{freeRelay, proRelay, directPath} {
		err := b.within(func() (err error) {
			rates[r], err = b.callRate(r)
			return err
		})
		if err != nil {
			return err
		}
		b.add(figure(r.row("4 KiB reads a second, one by one"), rates[r], ""))
	}
	gain := rates[directPath] / rates[freeRelay]
	b.add(figure("Reads a second on the free quota: direct, as a multiple of relayed", gain, times).atLeast(100))
	return nil
}

func (b *bench) callRate(r route) (perSecond float64, err error) {
	s, files, err := b.shareOver(r, 0)
	if err != nil {
		return 0, err
	}
	// The first period spends what the budget has saved.
	for _, milliseconds := range []int{b.size(2000, 10), b.size(5000, 10)} {
		began, calls := time.Now(), 0
		for ; calls == 0 || time.Since(began) < time.Duration(milliseconds)*time.Millisecond; calls++ {
			if err := s.read(files, calls); err != nil {
				return 0, err
			}
		}
		perSecond = float64(calls) / time.Since(began).Seconds()
	}
	return perSecond, nil
}

// project measures the user's own server. The client keeps to the free plan's
// rate, and the pause keeps that pacing out of the figures.
func (b *bench) project() error {
	s, files, err := b.shareNew()
	if err != nil {
		return err
	}
	const rest = 100 * time.Millisecond
	measured, err := b.race(2, b.size(100, 3),
		s.reader(files).rested(rest), s.writer(files.dir).rested(rest), s.runner().rested(rest))
	if err != nil {
		return err
	}
	b.add(timedRow("4 KiB fs.read", measured[0]), timedRow("4 KiB fs.write, committed", measured[1]),
		timedRow("shell.exec of true", measured[2]),
		figure("Messages that this run used", float64(s.Usage().Messages), ""))
	return nil
}
