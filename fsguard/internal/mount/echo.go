//go:build linux

package mount

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/internal/disk/echo"
)

// echoRouter answers the requests of the thread that plays echoes, which therefore never
// reach the tree as changes. It passes all others to the adapter.
type echoRouter struct {
	*adapter
	echoes *nodes.Echoes
}

func withEchoes(a *adapter, cache *nodes.Cache) fuse.RawFileSystem {
	return &echoRouter{adapter: a, echoes: cache.Echoer()}
}

func (r *echoRouter) Lookup(c cancel, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	r.echoes.Introduce(in.Pid, name)
	if r.echoes.IsPlayer(in.Pid) {
		return r.entry(out)(r.echoes.Lookup(in.NodeId, name))
	}
	return r.adapter.Lookup(c, in, name, out)
}

func (r *echoRouter) GetAttr(c cancel, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.describe(in.NodeId, out)
	}
	return r.adapter.GetAttr(c, in, out)
}

func (r *echoRouter) describe(id uint64, out *fuse.AttrOut) fuse.Status {
	attr, err := r.echoes.GetAttr(id)
	if err == nil {
		_, forAttr := r.fill(&attr, &out.Attr)
		out.SetTimeout(forAttr)
	}
	return r.status(err)
}

func (r *echoRouter) SetAttr(c cancel, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.describe(in.NodeId, out)
	}
	status := r.adapter.SetAttr(c, in, out)
	if status.Ok() {
		r.echoes.CommandChanged(in.NodeId, in.Valid&fuse.FATTR_SIZE != 0)
	}
	return status
}

func (r *echoRouter) Writev(c cancel, in *fuse.WriteIn, chunks [][]byte) (uint32, fuse.Status) {
	written, status := r.adapter.Writev(c, in, chunks)
	if status.Ok() {
		r.echoes.CommandChanged(in.NodeId, true)
	}
	return written, status
}

func (r *echoRouter) Mknod(c cancel, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.entry(out)(r.echoes.Make(in.NodeId, name, false))
	}
	return r.adapter.Mknod(c, in, name, out)
}

func (r *echoRouter) Mkdir(c cancel, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.entry(out)(r.echoes.Make(in.NodeId, name, true))
	}
	return r.adapter.Mkdir(c, in, name, out)
}

func (r *echoRouter) Unlink(c cancel, in *fuse.InHeader, name string) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.status(r.echoes.Finish(echo.Delete))
	}
	status := r.adapter.Unlink(c, in, name)
	if status.Ok() {
		r.echoes.CommandRemoved(in.NodeId, name)
	}
	return status
}

func (r *echoRouter) Rmdir(c cancel, in *fuse.InHeader, name string) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.status(r.echoes.Finish(echo.Delete))
	}
	return r.adapter.Rmdir(c, in, name)
}

func (r *echoRouter) Rename(c cancel, in *fuse.RenameIn, name, newName string) fuse.Status {
	if r.echoes.IsPlayer(in.Pid) {
		return r.status(r.echoes.Finish(echo.Rename))
	}
	status := r.adapter.Rename(c, in, name, newName)
	if status.Ok() {
		r.echoes.CommandRemoved(in.NodeId, name)
		r.echoes.CommandRemoved(in.Newdir, newName)
	}
	return status
}
