//go:build linux

// Package archive packs, unpacks and measures trees that tenants control. It never
// follows a symbolic link, so neither an archive nor a running sandbox can lead
// it out of a tree. Faults of the content are [*protocol.Error].
package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/protocol"
)

const (
	// entryCost is what any entry counts against a limit, besides its content.
	// Without it, millions of empty files would be free.
	entryCost = 4096
	// maxDepth bounds the levels of directories, each of which a walk holds open.
	maxDepth = 256
)

// budget is the room left under a limit, in bytes.
type budget struct{ limit, used int64 }

func (b *budget) spend(size int64) error {
	if size > b.limit-b.used {
		return protocol.Errorf(protocol.TooLarge, "the files take more than the %d bytes that a sandbox may hold", b.limit)
	}
	b.used += size
	return nil
}

// Unpack writes a tar or tar.gz archive into the empty directory root, and counts
// its files. After an error, root holds a part of them.
func Unpack(root *beneath.Root, r io.Reader, limit int64) (files int, err error) {
	stream, err := decompress(r)
	if err != nil {
		return 0, err
	}
	// Headers and padding expand too, without any entry to show for it.
	stream = &metered{stream, budget{limit: limit}}
	entries := tar.NewReader(stream)
	u := unpacker{root, budget{limit: limit}}
	for {
		header, err := entries.Next()
		if err == io.EOF {
			// Only its end shows whether a gzip stream was whole.
			_, err = io.Copy(io.Discard, stream)
			return files, damaged(err)
		} else if err != nil {
			return 0, damaged(err)
		}
		if err := u.add(header, entries); err != nil {
			return 0, err
		}
		if header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeXGlobalHeader {
			files++
		}
	}
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(4)
	switch {
	case err == io.EOF:
		return nil, protocol.Errorf(protocol.BadRequest, "the body is empty; send a tar or tar.gz archive")
	case err != nil:
		return nil, damaged(err)
	case bytes.Equal(magic, []byte("PK\x03\x04")):
		return nil, protocol.Errorf(protocol.BadRequest, "this is a zip archive; send a tar or tar.gz, as from `tar czf - -C FOLDER .`")
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		stream, err := gzip.NewReader(buffered)
		return stream, damaged(err)
	}
	return buffered, nil
}

type metered struct {
	io.Reader
	budget
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if over := m.spend(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}

// damaged blames the archive for an error, unless it is the disk's or has its code already.
func damaged(err error) error {
	_, coded := errors.AsType[*protocol.Error](err)
	if _, disk := errors.AsType[*fs.PathError](err); err == nil || coded || disk {
		return err
	}
	return protocol.Errorf(protocol.BadRequest, "the body is not a whole tar or tar.gz archive: %v", err)
}

func refuse(name, why string) error {
	return protocol.Errorf(protocol.BadRequest, "the archive's entry %.200q %s", name, why)
}

type unpacker struct {
	root *beneath.Root
	budget
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader { // git archive writes one
		return nil
	}
	name, err := localName(header.Name)
	if err != nil {
		return err
	}
	err = u.create(name, header, content)
	switch beneath.Errno(err) {
	case unix.ENOTDIR, unix.ELOOP:
		return refuse(header.Name, "lies beneath a link or a file")
	case unix.EEXIST, unix.EISDIR:
		return refuse(header.Name, "occurs twice")
	case unix.ENAMETOOLONG, unix.ENOENT, unix.EINVAL, unix.EMLINK:
		return refuse(header.Name, "has a name or a link that cannot be stored")
	}
	return err
}

func localName(name string) (string, error) {
	parts := strings.Split(name, "/")
	switch {
	case path.IsAbs(name) || slices.Contains(parts, ".."):
		return "", refuse(name, "leads out of the folder")
	case len(parts) > maxDepth || len(name) >= protocol.MaxPath:
		return "", refuse(name, "is nested too deeply")
	}
	return path.Clean(name), nil
}

func (u *unpacker) create(name string, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return u.mkdirAll(name)
	}
	if err := u.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	if err := u.spend(entryCost); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.write(name, header, content)
	case tar.TypeSymlink:
		// Any target is safe: only the sandbox follows it, in its own view.
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		target, err := localName(header.Linkname)
		if err != nil {
			return err
		}
		if stat, err := u.root.Lstat(target); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return refuse(header.Name, "is a hard link to no earlier file")
		}
		return u.root.Link(target, u.root, name)
	}
	return refuse(header.Name, "is a device or a pipe; only files, directories and links are taken")
}

// mkdirAll pays for each directory, since one name can imply hundreds.
func (u *unpacker) mkdirAll(name string) error {
	if stat, err := u.root.Lstat(name); err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return nil
	} else if err == nil {
		return &fs.PathError{Op: "mkdir", Path: name, Err: unix.ENOTDIR}
	} else if name == "." {
		return err
	}
	if err := u.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	if err := u.spend(entryCost); err != nil {
		return err
	}
	return u.root.Mkdir(name, 0o755)
}

func (u *unpacker) write(name string, header *tar.Header, content io.Reader) error {
	if err := u.spend(header.Size); err != nil {
		return err
	}
	// The mask drops setuid, setgid and sticky.
	file, err := u.root.OpenFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, uint32(header.Mode&0o777|0o400))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(damaged(err), file.Close()); err != nil {
		return err
	}
	when := unix.NsecToTimespec(header.ModTime.UnixNano())
	return u.root.Utimes(name, when, when)
}
