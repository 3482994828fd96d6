//go:build linux

package archive

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/protocol"
)

// Writer makes a tar.gz archive.
type Writer struct {
	zipped *gzip.Writer
	tar    *tar.Writer
	budget
}

// NewWriter returns a Writer that refuses what [Unpack] would under the same limit.
func NewWriter(w io.Writer, limit int64) *Writer {
	zipped := gzip.NewWriter(w)
	return &Writer{zipped, tar.NewWriter(zipped), budget{limit: limit}}
}

// Close ends the archive.
func (w *Writer) Close() error { return errors.Join(w.tar.Close(), w.zipped.Close()) }

// AddFile adds a file with the given content.
func (w *Writer) AddFile(name string, content []byte) error {
	if err := w.header(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content)), ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := w.tar.Write(content)
	return err
}

// AddTree adds what root holds as the directory prefix, but for the names in
// omit at its top. Pipes and sockets are left out.
func (w *Writer) AddTree(prefix string, root *beneath.Root, omit ...string) error {
	if err := w.header(&tar.Header{Typeflag: tar.TypeDir, Name: prefix + "/", Mode: 0o755, ModTime: time.Now()}); err != nil {
		return err
	}
	return walk(root, prefix, 1, omit, w.add)
}

func (w *Writer) header(header *tar.Header) error {
	if _, err := localName(header.Name); err != nil {
		return err
	}
	if err := errors.Join(w.spend(entryCost), w.spend(header.Size)); err != nil {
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
		if header.Linkname, err = dir.Readlink(base); err != nil {
			return err
		}
		return w.header(header)
	case unix.S_IFREG:
		if err := allow(dir, base, stat, 0o400); err != nil {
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

// Fits reports, as [protocol.TooLarge], that the trees take more than limit bytes
// of disk.
func Fits(limit int64, roots ...*beneath.Root) error {
	room := budget{limit: limit}
	for _, root := range roots {
		err := walk(root, "", 0, nil, func(_ *beneath.Root, _ string, stat *unix.Stat_t) error {
			return room.spend(max(entryCost, stat.Blocks*512))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// walk visits all that dir holds, parents first. What vanishes meanwhile is no error.
func walk(dir *beneath.Root, prefix string, depth int, omit []string, visit func(*beneath.Root, string, *unix.Stat_t) error) error {
	if depth > maxDepth {
		return protocol.Errorf(protocol.TooLarge, "directories are nested more than %d deep", maxDepth)
	}
	entries, err := dir.ReadDir(".")
	if err != nil {
		return err
	}
	step := func(base string) error {
		stat, err := dir.Lstat(base)
		if err != nil {
			return err
		}
		name := path.Join(prefix, base)
		if err := visit(dir, name, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			return err
		}
		if err := allow(dir, base, &stat, 0o500); err != nil {
			return err
		}
		sub, err := dir.Sub(base)
		if err != nil {
			return err
		}
		defer sub.Close()
		return walk(sub, name, depth+1, nil, visit)
	}
	for _, entry := range entries {
		if slices.Contains(omit, entry.Name) {
			continue
		}
		if err := step(entry.Name); err != nil && !beneath.Absent(err) && beneath.Errno(err) != unix.ELOOP {
			return err
		}
	}
	return nil
}

// allow gives back the owner's bits that a walk needs, or a tenant could hide a
// tree from a gateway that is not root.
func allow(dir *beneath.Root, base string, stat *unix.Stat_t, bits uint32) error {
	if stat.Mode&bits == bits {
		return nil
	}
	return dir.Chmod(base, stat.Mode&0o777|bits)
}
