//go:build linux

package mount

import (
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// How long the kernel may trust an answer.
const (
	watchedTimeout   = 365 * 24 * time.Hour
	unwatchedTimeout = time.Second
)

// adapter translates between FUSE and the workspace, and decides nothing.
type adapter struct {
	fuse.RawFileSystem // answers ENOSYS
	tree               *tree.Tree
	cache              *nodes.Cache
	owner              fuse.Owner
	lastWriters        lastWriters
}

type cancel = <-chan struct{}

func (a *adapter) status(err error) fuse.Status { return fuse.Status(a.cache.Errno(err)) }

// by returns the way for a thread to make a change.
func (a *adapter) by(pid uint32) nodes.Request { return a.cache.By(tree.Identify(pid)) }

// byWriter is by for a change to the node of the request itself.
func (a *adapter) byWriter(in *fuse.InHeader) nodes.Request {
	return a.cache.By(a.lastWriters.wrote(in.NodeId, in.Pid))
}

// fill also returns how long the kernel may trust the name, and the attributes.
func (a *adapter) fill(attr *nodes.Attr, out *fuse.Attr) (forName, forAttr time.Duration) {
	stat := &attr.Stat
	*out = fuse.Attr{
		Ino: stat.Ino, Mode: stat.Mode, Nlink: uint32(stat.Nlink), Owner: a.owner,
		Size: uint64(stat.Size), Blocks: uint64(stat.Blocks), Blksize: 64 << 10,
		Atime: uint64(stat.Atim.Sec), Atimensec: uint32(stat.Atim.Nsec),
		Mtime: uint64(stat.Mtim.Sec), Mtimensec: uint32(stat.Mtim.Nsec),
		Ctime: uint64(stat.Ctim.Sec), Ctimensec: uint32(stat.Ctim.Nsec),
	}
	timeout := unwatchedTimeout
	if attr.Watched {
		timeout = watchedTimeout
	}
	if !attr.Aliased {
		forName = timeout
	}
	if !attr.Settling {
		forAttr = timeout
	}
	return forName, forAttr
}

// entry returns the function that writes a named node into out.
func (a *adapter) entry(out *fuse.EntryOut) func(nodes.Attr, error) fuse.Status {
	return func(attr nodes.Attr, err error) fuse.Status {
		if err == nil {
			forName, forAttr := a.fill(&attr, &out.Attr)
			out.NodeId = attr.ID
			out.SetEntryTimeout(forName)
			out.SetAttrTimeout(forAttr)
		}
		return a.status(err)
	}
}

func (a *adapter) Lookup(_ cancel, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return a.entry(out)(a.cache.Lookup(in.NodeId, name))
}

func (a *adapter) Forget(id, lookups uint64) {
	a.lastWriters.forget(id)
	a.cache.Forget(id, lookups)
}

func (a *adapter) GetAttr(_ cancel, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return a.getAttr(in.NodeId, out)
}

func (a *adapter) getAttr(id uint64, out *fuse.AttrOut) fuse.Status {
	attr, err := a.cache.GetAttr(id)
	if err == nil {
		_, forAttr := a.fill(&attr, &out.Attr)
		out.SetTimeout(forAttr)
	}
	return a.status(err)
}

func (a *adapter) SetAttr(_ cancel, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if uid, set := in.GetUID(); set && uid != a.owner.Uid {
		return fuse.EPERM
	}
	if gid, set := in.GetGID(); set && gid != a.owner.Gid {
		return fuse.EPERM
	}
	update := nodes.Update{
		Atime: timespec(in.Valid, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
		Mtime: timespec(in.Valid, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
	}
	if size, set := in.GetSize(); set {
		update.Size = new(int64(size))
	}
	if perm, set := in.GetMode(); set {
		update.Perm = &perm
	}
	if err := a.byWriter(&in.InHeader).SetAttr(in.NodeId, update); err != nil {
		return a.status(err)
	}
	return a.getAttr(in.NodeId, out)
}

func timespec(valid, set, now uint32, seconds uint64, nanoseconds uint32) unix.Timespec {
	switch {
	case valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	case valid&set == 0:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	spec, _ := unix.TimeToTimespec(time.Unix(int64(seconds), int64(nanoseconds))) // the epoch, if out of range
	return spec
}

// Mknod also makes regular files: with CREATE unanswered, the kernel sends this
// in its place, and no RELEASE afterwards.
func (a *adapter) Mknod(_ cancel, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return a.entry(out)(a.by(in.Pid).MakeOrDiscard(in.NodeId, name, in.Mode))
}

func (a *adapter) Mkdir(_ cancel, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return a.entry(out)(a.by(in.Pid).MakeOrDiscard(in.NodeId, name, unix.S_IFDIR|in.Mode))
}

func (a *adapter) Symlink(_ cancel, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return a.entry(out)(a.by(in.Pid).Make(in.NodeId, name, unix.S_IFLNK|0o777, target))
}

func (a *adapter) Link(_ cancel, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return a.entry(out)(a.by(in.Pid).Link(in.Oldnodeid, in.NodeId, name))
}

func (a *adapter) Unlink(_ cancel, in *fuse.InHeader, name string) fuse.Status {
	return a.status(a.by(in.Pid).Remove(in.NodeId, name, false))
}

func (a *adapter) Rmdir(_ cancel, in *fuse.InHeader, name string) fuse.Status {
	return a.status(a.by(in.Pid).Remove(in.NodeId, name, true))
}

func (a *adapter) Rename(_ cancel, in *fuse.RenameIn, name, newName string) fuse.Status {
	return a.status(a.by(in.Pid).Rename(in.NodeId, name, in.Newdir, newName, in.Flags))
}

func (a *adapter) Readlink(_ cancel, in *fuse.InHeader) ([]byte, fuse.Status) {
	target, err := a.cache.Readlink(in.NodeId)
	return []byte(target), a.status(err)
}

// Open and OpenDir answer ENOSYS once, after which the kernel stops asking.
func (a *adapter) Open(cancel, *fuse.OpenIn, *fuse.OpenOut) fuse.Status    { return fuse.ENOSYS }
func (a *adapter) OpenDir(cancel, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.ENOSYS }
func (a *adapter) Flush(cancel, *fuse.FlushIn) fuse.Status                 { return fuse.ENOSYS }

func (a *adapter) Read(_ cancel, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	buf = buf[:min(len(buf), int(in.Size))]
	mappable := in.Flags&unix.O_ACCMODE == unix.O_RDWR
	if mappable {
		a.lastWriters.mayMap(in.NodeId, in.Pid)
	}
	a.cache.NoteReader(in.NodeId, in.Pid)
	n, err := a.cache.Read(in.NodeId, buf, int64(in.Offset), mappable)
	if err != nil {
		return nil, a.status(err) // given a result, go-fuse drops the error and reports the file's end
	}
	return fuse.ReadResultData(buf[:n]), fuse.OK
}

func (a *adapter) Writev(_ cancel, in *fuse.WriteIn, chunks [][]byte) (written uint32, _ fuse.Status) {
	mappable := in.Flags&unix.O_ACCMODE == unix.O_RDWR || in.WriteFlags&fuse.WRITE_CACHE != 0
	var request nodes.Request
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		request = a.cache.By(a.lastWriters.mapped(in.NodeId))
	} else {
		request = a.byWriter(&in.InHeader)
	}
	write := nodes.Request.Write
	if in.Flags&unix.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		write = nodes.Request.Append
	}
	for _, chunk := range chunks {
		if err := write(request, in.NodeId, chunk, int64(in.Offset)+int64(written), mappable); err != nil {
			return 0, a.status(err)
		}
		written += uint32(len(chunk))
	}
	return written, fuse.OK
}

func (a *adapter) Fallocate(_ cancel, in *fuse.FallocateIn) fuse.Status {
	return a.status(a.byWriter(&in.InHeader).Allocate(in.NodeId, in.Mode, int64(in.Offset), int64(in.Length)))
}

func (a *adapter) Fsync(_ cancel, in *fuse.FsyncIn) fuse.Status {
	return a.status(a.cache.Fsync(in.NodeId))
}

func (a *adapter) ReadDirPlus(_ cancel, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	add := func(entry nodes.Dirent, lookup func() nodes.Attr) bool {
		dirent := fuse.DirEntry{Name: entry.Name, Mode: entry.Type, Ino: entry.Ino, Off: entry.Offset}
		slot := out.AddDirLookupEntry(dirent)
		if slot != nil {
			a.entry(slot)(lookup(), nil)
		}
		return slot != nil
	}
	return a.status(a.cache.ReadDir(in.NodeId, in.Offset, add))
}

func (a *adapter) StatFs(_ cancel, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	stat, err := a.cache.Statfs()
	*out = fuse.StatfsOut{
		Blocks: stat.Blocks, Bfree: stat.Bfree, Bavail: stat.Bavail, Files: stat.Files, Ffree: stat.Ffree,
		Bsize: uint32(stat.Bsize), Frsize: uint32(stat.Frsize), NameLen: 255,
	}
	return a.status(err)
}
