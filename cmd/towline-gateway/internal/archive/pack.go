//go:build linux

package archive

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/treewalk"
)

// Writer makes a tar.gz archive.
type Writer struct {
	zipped *gzip.Writer
	tar    *tar.Writer
	room   treewalk.Budget
}

// NewWriter returns a Writer that refuses what [Unpack] would under the same limit.
func NewWriter(w io.Writer, limit int64) *Writer {
	zipped := gzip.NewWriter(w)
	return &Writer{zipped, tar.NewWriter(zipped), treewalk.Budget{Limit: limit}}
}

// Close ends the archive.
func (w *Writer) Close() error {
	err := w.tar.Close()
	return errors.Join(err, w.zipped.Close())
}

// AddFile adds a file with the given content.
func (w *Writer) AddFile(name string, content []byte) error {
	header := &tar.Header{Name: name, Mode: 0o644, Size: int64(len(content)), ModTime: time.Now()}
	if err := w.header(header); err != nil {
		return err
	}
	_, err := w.tar.Write(content)
	return err
}

// AddTree adds what root holds as the directory prefix, but for the names in
// omit at its top. Pipes and sockets are left out.
func (w *Writer) AddTree(prefix string, root *beneath.Root, omit ...string) error {
	header := &tar.Header{Typeflag: tar.TypeDir, Name: prefix + "/", Mode: 0o755, ModTime: time.Now()}
	if err := w.header(header); err != nil {
		return err
	}
	return treewalk.Walk(root, prefix, omit, w.add)
}

func (w *Writer) header(header *tar.Header) error {
	if _, err := localName(header.Name); err != nil {
		return err
	}
	// Unpack also limits the stream, where the names follow three blocks of headers and are padded.
	const overhead = 5 * 512
	if err := w.room.Spend(max(treewalk.EntryCost, int64(overhead+len(header.Name)+len(header.Linkname)))); err != nil {
		return err
	}
	if err := w.room.Spend(header.Size); err != nil {
		return err
	}
	return w.tar.WriteHeader(header)
}

func (w *Writer) add(dir *beneath.Root, name string, stat *unix.Stat_t) (err error) {
	base := path.Base(name)
	header := &tar.Header{Name: name, Mode: int64(stat.Mode & 0o777), ModTime: time.Unix(stat.Mtim.Unix())}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return w.header(header)
	case unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = dir.Readlink(base)
		if err != nil {
			return err
		}
		return w.header(header)
	case unix.S_IFREG:
		if err := treewalk.Allow(dir, base, stat, 0o400); err != nil {
			return err
		}
		// It may have become a pipe meanwhile.
		file, err := dir.OpenFile(base, unix.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		header.Size = info.Size()
		if err := w.header(header); err != nil {
			return err
		}
		_, err = io.CopyN(w.tar, file, header.Size)
		return err
	}
	return nil
}
