//go:build linux

package git

import (
	"bufio"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"time"
)

// blobsPatience bounds the life of a Blobs, since a FIFO among the objects would stop git for ever.
const blobsPatience = 2 * time.Minute

// Blobs reads file content from the repository at the top of a folder. It is not safe
// for concurrent use.
type Blobs struct {
	newHash func() hash.Hash
	scratch string
	cmd     *exec.Cmd
	stop    context.CancelFunc
	asks    io.Writer
	answers *bufio.Reader
}

// OpenBlobs starts git, with a config of ours. It fails if the folder is no repository.
func OpenBlobs(folder string) (*Blobs, error) {
	h := openHost(folder)
	defer h.close()
	repo, ok := h.openRepository(h.folder)
	if !ok {
		return nil, fmt.Errorf("%s is no git repository: %w", folder, fs.ErrNotExist)
	}
	borrowed, err := borrow(h, repo)
	if err != nil {
		return nil, err
	}
	b := &Blobs{newHash: sha1.New, scratch: borrowed.dir}
	if lastValue(repo.settings(h), "extensions.objectformat") == "sha256" {
		b.newHash = sha256.New
	}
	if err := b.start(borrowed); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.scratch))
	}
	return b, nil
}

func (b *Blobs) start(borrowed borrowed) error {
	ctx, stop := context.WithTimeout(context.Background(), blobsPatience)
	b.cmd, b.stop = borrowed.command(ctx, "cat-file", "--batch"), stop
	asks, inErr := b.cmd.StdinPipe()
	answers, outErr := b.cmd.StdoutPipe()
	b.asks, b.answers = asks, bufio.NewReader(answers)
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = b.cmd.Start()
	}
	if err != nil {
		stop()
	}
	return err
}

// Close ends git.
func (b *Blobs) Close() {
	b.stop()
	_ = b.cmd.Wait() // it was killed
	_ = os.RemoveAll(b.scratch)
}

// ID returns the name that git gives to the next size bytes of content.
func (b *Blobs) ID(content io.Reader, size int64) (string, error) {
	sum := b.newHash()
	fmt.Fprintf(sum, "blob %d\x00", size)
	_, err := io.CopyN(sum, content, size)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Copy writes the blob with that ID and size. It checks the content against the ID,
// which git does not, so after an error what was written is worthless.
func (b *Blobs) Copy(to io.Writer, id string, size int64) error {
	if _, err := fmt.Fprintln(b.asks, id); err != nil {
		return err
	}
	header, err := b.answers.ReadString('\n')
	if err != nil {
		return err
	}
	if header == id+" missing\n" {
		return fmt.Errorf("git has no blob %s: %w", id, fs.ErrNotExist)
	}
	found := ""
	if header == fmt.Sprintf("%s blob %d\n", id, size) {
		found, err = b.ID(io.TeeReader(b.answers, to), size)
	}
	if err != nil || found != id {
		b.stop() // its answers are out of step, or cannot be trusted
		return errors.Join(fmt.Errorf("git's blob %s could not be read whole", id), err)
	}
	_, err = b.answers.Discard(1)
	return err
}
