//go:build linux

package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/treewalk"
	"github.com/towline-dev/towline/protocol"
)

// A clone is a tar.zst archive that keeps what a workspace's history goes by: exact
// modes and times, hard links across trees, and each entry's inode number. These
// PAX records add what tar lacks.
const (
	// versionKey is in the global header with which a clone begins.
	versionKey = "TOWLINE.version"
	inodeKey   = "TOWLINE.inode"
	// A file with holes has an entry for each stretch of data, with its offset and the whole length.
	offsetKey = "TOWLINE.offset"
	lengthKey = "TOWLINE.length"
)

const (
	// cloneVersion covers the trees that a clone has, and their names. Their files have versions of their own.
	cloneVersion = 1
	// cloneDepth exceeds what a sandbox may have, since the daemon's state holds its trees further down.
	cloneDepth = 4 * treewalk.MaxDepth
	// maxCloneNames bounds the bytes of all the paths, which Restore keeps in memory.
	maxCloneNames = 256 << 20
)

// Cloner writes a clone.
type Cloner struct {
	zipped *zstd.Encoder
	tar    *tar.Writer
	// linked holds the first name of each inode that has several.
	linked map[uint64]string
	// names counts the bytes of the paths so far.
	names int
}

// NewCloner returns a Cloner, which the caller must close.
func NewCloner(w io.Writer) (*Cloner, error) {
	// Only a bad option is an error.
	zipped, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	c := &Cloner{zipped: zipped, tar: tar.NewWriter(zipped), linked: map[uint64]string{}}
	version := map[string]string{versionKey: strconv.Itoa(cloneVersion)}
	return c, c.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: version})
}

// Close ends the archive.
func (c *Cloner) Close() error {
	err := c.tar.Close()
	return errors.Join(err, c.zipped.Close())
}

// AddTree adds what root holds as the directory prefix, but for the names in omit at
// its top. Sockets are left out. Nothing may change the tree meanwhile.
func (c *Cloner) AddTree(prefix string, root *beneath.Root, omit ...string) error {
	stat, err := root.Lstat(".")
	if err != nil {
		return err
	}
	if err := c.add(root, prefix, &stat); err != nil {
		return err
	}
	return treewalk.WalkWithin(cloneDepth, root, prefix, omit, c.add)
}

func (c *Cloner) add(dir *beneath.Root, name string, stat *unix.Stat_t) (err error) {
	if _, err := nameWithin(cloneDepth, name); err != nil {
		return protocol.Errorf(protocol.TooLarge, "a snapshot cannot hold %.200q, which is nested more than %d deep",
			name, cloneDepth)
	}
	c.names += len(name)
	if c.names > maxCloneNames {
		return protocol.Errorf(protocol.TooLarge,
			"the sandbox's paths have more than %d MiB together, which is the most in a snapshot", maxCloneNames>>20)
	}
	header := &tar.Header{
		Format: tar.FormatPAX, Name: name, Mode: int64(stat.Mode & 0o7777), ModTime: time.Unix(stat.Mtim.Unix()),
		PAXRecords: map[string]string{inodeKey: strconv.FormatUint(stat.Ino, 10)},
	}
	first, repeated := c.linked[stat.Ino]
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		header.Typeflag = tar.TypeDir
		return c.tar.WriteHeader(header)
	case repeated:
		header.Typeflag, header.Linkname = tar.TypeLink, first
		return c.tar.WriteHeader(header)
	case kind == unix.S_IFREG:
		err = c.addFile(dir, header, stat)
	case kind == unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
		err = c.tar.WriteHeader(header)
	case kind == unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = dir.Readlink(path.Base(name))
		if err == nil {
			err = c.tar.WriteHeader(header)
		}
	default:
		return nil
	}
	if err == nil && stat.Nlink > 1 {
		c.linked[stat.Ino] = name
	}
	return err
}

func (c *Cloner) addFile(dir *beneath.Root, header *tar.Header, stat *unix.Stat_t) error {
	base := path.Base(header.Name)
	if err := treewalk.Allow(dir, base, stat, 0o400); err != nil {
		return err
	}
	file, err := dir.OpenFile(base, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if stat.Mode&0o400 == 0 {
		if err := unix.Fchmod(int(file.Fd()), stat.Mode&0o7777); err != nil {
			return err
		}
	}
	header.Typeflag = tar.TypeReg
	for offset := int64(0); ; {
		start, end := offset, stat.Size
		if hasHoles := stat.Blocks*512 < stat.Size; hasHoles {
			start, end, err = beneath.NextData(file, offset, stat.Size)
			if err != nil {
				return err
			}
			header.PAXRecords[offsetKey] = strconv.FormatInt(start, 10)
			header.PAXRecords[lengthKey] = strconv.FormatInt(stat.Size, 10)
		}
		header.Size = end - start
		if err := c.tar.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(c.tar, io.NewSectionReader(file, start, header.Size), header.Size); err != nil {
			return err
		}
		if end >= stat.Size {
			return nil
		}
		offset = end
	}
}

// Restore writes a clone into the empty directory root. It returns the new inode number for each old one.
func Restore(root *beneath.Root, r io.Reader) (inodes map[uint64]uint64, err error) {
	stream, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	entries := tar.NewReader(stream)
	if err := checkVersion(entries); err != nil {
		return nil, err
	}
	inodes = map[uint64]uint64{}
	// Modes and times come last and from the bottom up, since they could forbid or be undone by what follows.
	var made []attributes
	for {
		header, err := entries.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return nil, err
		}
		name, err := nameWithin(cloneDepth, header.Name)
		if err == nil {
			err = restoreEntry(root, name, header, entries)
		}
		if err != nil {
			return nil, fmt.Errorf("restoring %.200q: %w", header.Name, err)
		}
		if header.Typeflag == tar.TypeReg && len(made) > 0 && made[len(made)-1].name == name {
			continue // a further stretch of one file
		}
		made = append(made, attributes{
			name: name, isLink: header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink,
			mode: uint32(header.Mode & 0o7777), modified: header.ModTime, inode: uint64(number(header, inodeKey)),
		})
	}
	// Only its end shows whether the stream was whole.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return nil, err
	}
	for _, entry := range slices.Backward(made) {
		inodes[entry.inode], err = entry.apply(root)
		if err != nil {
			return nil, err
		}
	}
	return inodes, nil
}

func checkVersion(entries *tar.Reader) error {
	header, err := entries.Next()
	if err != nil {
		return fmt.Errorf("reading the snapshot's format version: %w", err)
	}
	switch version := number(header, versionKey); {
	case header.Typeflag != tar.TypeXGlobalHeader || version < 1:
		return errors.New("the snapshot is damaged: it has no format version")
	case version > cloneVersion:
		// During an upgrade, another replica can serve the retry.
		return protocol.Errorf(protocol.Unavailable,
			"the snapshot has format version %d and this gateway reads up to %d; upgrade the gateway",
			version, cloneVersion)
	}
	return nil
}

// number returns a PAX record's value, or zero. An inode number keeps its bits.
func number(header *tar.Header, key string) int64 {
	value, _ := strconv.ParseUint(header.PAXRecords[key], 10, 64)
	return int64(value)
}

func restoreEntry(root *beneath.Root, name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeFifo:
		return root.Mknod(name, unix.S_IFIFO|0o600)
	case tar.TypeLink:
		target, err := nameWithin(cloneDepth, header.Linkname)
		if err != nil {
			return err
		}
		return root.Link(target, root, name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, number(header, offsetKey)), content)
	if length := number(header, lengthKey); err == nil && length > 0 {
		err = file.Truncate(length)
	}
	return errors.Join(err, file.Close())
}

type attributes struct {
	name     string
	isLink   bool
	mode     uint32
	modified time.Time
	inode    uint64
}

// apply returns the entry's new inode number.
func (a attributes) apply(root *beneath.Root) (uint64, error) {
	when, err := unix.TimeToTimespec(a.modified)
	if err == nil {
		err = root.Utimes(a.name, when, when)
	}
	if err == nil && !a.isLink {
		err = root.Chmod(a.name, a.mode)
	}
	if err != nil {
		return 0, err
	}
	stat, err := root.Lstat(a.name)
	return stat.Ino, err
}
