//go:build linux

// Package archive packs and unpacks trees that tenants control. It never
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
	"github.com/towline-dev/towline/internal/disk/treewalk"
	"github.com/towline-dev/towline/protocol"
)

// Unpack writes a tar or tar.gz archive into the empty directory root, and counts
// its files. After an error, root holds a part of them.
func Unpack(root *beneath.Root, r io.Reader, limit int64) (files int, err error) {
	stream, err := decompress(r)
	if err != nil {
		return 0, err
	}
	// The stream is limited as well as the files, since headers and padding can expand without end.
	stream = &metered{stream, treewalk.Budget{Limit: limit}}
	entries := tar.NewReader(stream)
	u := unpacker{root, treewalk.Budget{Limit: limit}}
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
		return nil, protocol.Errorf(protocol.BadRequest,
			"this is a zip archive; send a tar or tar.gz, as from `tar czf - -C FOLDER .`")
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		stream, err := gzip.NewReader(buffered)
		return stream, damaged(err)
	}
	return buffered, nil
}

type metered struct {
	io.Reader
	room treewalk.Budget
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if over := m.room.Spend(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}

// damaged blames the archive for an error, unless it is the disk's or has its code already.
func damaged(err error) error {
	_, coded := errors.AsType[*protocol.Error](err)
	_, disk := errors.AsType[*fs.PathError](err)
	if err == nil || coded || disk {
		return err
	}
	return protocol.Errorf(protocol.BadRequest, "the body is not a whole tar or tar.gz archive: %v", err)
}

func refuse(name, why string) error {
	return protocol.Errorf(protocol.BadRequest, "the archive's entry %.200q %s", name, why)
}

type unpacker struct {
	root *beneath.Root
	room treewalk.Budget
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

func localName(name string) (string, error) { return nameWithin(treewalk.MaxDepth, name) }

// nameWithin bounds a name only by its levels, since a sandbox can make paths longer than one system call takes.
func nameWithin(maxDepth int, name string) (string, error) {
	// The length comes first, since an archive can give a name a mebibyte.
	if len(name) > maxDepth*(unix.NAME_MAX+1) || strings.Count(name, "/") >= maxDepth {
		return "", refuse(name, "is nested too deeply")
	}
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return "", refuse(name, "leads out of the folder")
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
	if err := u.room.Spend(treewalk.EntryCost); err != nil {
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
		stat, err := u.root.Lstat(target)
		if err != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return refuse(header.Name, "is a hard link to no earlier file")
		}
		return u.root.Link(target, u.root, name)
	}
	return refuse(header.Name, "is a device or a pipe; only files, directories and links are taken")
}

// mkdirAll counts each directory against the limit, since one name can imply hundreds.
func (u *unpacker) mkdirAll(name string) error {
	stat, err := u.root.Lstat(name)
	switch {
	case err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		return nil
	case err == nil:
		return &fs.PathError{Op: "mkdir", Path: name, Err: unix.ENOTDIR}
	case name == ".":
		return err
	}
	if err := u.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	if err := u.room.Spend(treewalk.EntryCost); err != nil {
		return err
	}
	return u.root.Mkdir(name, 0o755)
}

func (u *unpacker) write(name string, header *tar.Header, content io.Reader) error {
	if err := u.room.Spend(header.Size); err != nil {
		return err
	}
	// The mask drops setuid, setgid and sticky.
	file, err := u.root.OpenFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, uint32(header.Mode&0o777|0o400))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	err = errors.Join(damaged(err), file.Close())
	if err != nil {
		return err
	}
	when := unix.NsecToTimespec(header.ModTime.UnixNano())
	return u.root.Utimes(name, when, when)
}
