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
	s, files, err := b.shareNew()
	if err != nil {
		return err
	}
	theirs, err := b.smallFiles("peer")
	if err != nil {
		return err
	}
	peer, err := b.startSSH()
	if err != nil {
		return err
	}
	warmUp, rounds := b.size(200, 2), b.size(3000, 10)

	buffer := make([]byte, smallSize)
	read, err := b.compare("4 KiB fs.read", 1, warmUp, rounds, s.reader(files),
		contender{name: "SFTP", do: func(round int) error {
			return peer.withFile(filepath.Join(theirs.dir, smallName(round)), os.O_RDONLY, func(file *sftp.File) error {
				_, err := io.ReadFull(file, buffer)
				return errors.Join(err, same(buffer, theirs.contents[round%smallCount]))
			})
		}})
	if err != nil {
		return err
	}
	b.add(figure("Budget: a local round trip", read.P50, "ms").atMost(50),
		figure("Budget: its p99", read.P99, "ms").atMost(100))

	if _, err := b.compare("4 KiB fs.write, committed", 2, warmUp, rounds, s.writer(files.dir),
		writer("SFTP", theirs.dir, func(name string, content []byte) error {
			return peer.replace(filepath.Join(theirs.dir, name), func(file *sftp.File) error {
				_, err := file.Write(content)
				return err
			})
		})); err != nil {
		return err
	}
	_, err = b.compare("shell.exec of true", 1, warmUp/2, rounds/3, s.runner(),
		contender{name: "SSH", do: func(int) error { return peer.run("true") }})
	return err
}

// project measures the user's own server. The client keeps to the free plan's
// rate, and the pause keeps that pacing out of the figures.
func (b *bench) project() error {
	s, files, err := b.shareNew()
	if err != nil {
		return err
	}
	contenders := []contender{s.reader(files), s.writer(files.dir), s.runner()}
	for i, c := range contenders {
		contenders[i].before = func(round int) error {
			time.Sleep(100 * time.Millisecond)
			if c.before == nil {
				return nil
			}
			return c.before(round)
		}
	}
	measured, err := b.race(2, b.size(100, 3), contenders...)
	if err != nil {
		return err
	}
	b.add(timedRow("4 KiB fs.read", measured[0]), timedRow("4 KiB fs.write, committed", measured[1]),
		timedRow("shell.exec of true", measured[2]),
		figure("Messages that this run used", float64(s.Usage().Messages), ""))
	return nil
}
