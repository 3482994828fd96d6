//go:build linux

package delta

import (
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	formatVersion = 2
	journalName   = "journal"
	filesName     = "files"
	// slack is how far the journal may grow past twice its compact size.
	slack = 256 << 10
	// maxLine bounds a line, which may hold the whole delta: some five million paths.
	maxLine = 1 << 30
)

// logChange writes a change to the journal, before it is applied.
func (d *Delta) logChange(batch Batch, next claims) error {
	if err := d.CatchUp(); err != nil {
		return err
	}
	return d.log(d.recordOf(batch, next, d.generation))
}

func (d *Delta) log(r record) error {
	if err := d.CatchUp(); err != nil {
		return err
	}
	line, err := r.encode()
	if err != nil {
		return err
	}
	n, err := d.journal.WriteAt(line, d.journalSize)
	if err != nil {
		truncateErr := d.journal.Truncate(d.journalSize)
		d.behind = truncateErr != nil
		return err
	}
	d.journalSize += int64(n)
	d.noteLogged(&r)
	return nil
}

func (d *Delta) noteLogged(r *record) {
	for _, a := range r.Authors {
		a.loggedIn = d.generation
	}
}

// force makes a change even if it cannot write the journal, which the error then reports.
func (d *Delta) force(batch Batch, next claims) error {
	if len(next) == 0 {
		return nil
	}
	err := d.logChange(batch, next)
	d.apply(batch, next)
	return d.afterForced(err)
}

// afterForced follows a change that was made whatever came of writing it to the journal.
func (d *Delta) afterForced(logErr error) error {
	if logErr != nil {
		d.behind = true
		return d.CatchUp() // the change may have freed the space
	}
	d.compactIfLarge()
	return nil
}

// relog writes the entries that name f to the journal again, since its Origin has changed.
func (d *Delta) relog(f *File) {
	if d.journal == nil {
		return
	}
	same := claims{}
	for _, path := range f.Paths {
		same[path] = d.claims[path]
	}
	if err := d.logChange(nil, same); err != nil {
		d.behind = true
	}
}

// CatchUp writes the journal afresh, if an earlier failure left it behind.
func (d *Delta) CatchUp() error {
	if d.behind {
		return d.compact()
	}
	return nil
}

// Sync puts the journal on the disk.
func (d *Delta) Sync() error { return unix.Fdatasync(int(d.journal.Fd())) }

func (d *Delta) compactIfLarge() {
	if d.journalSize <= d.compactAt {
		return
	}
	if err := d.compact(); err != nil {
		d.compactAt = 2*d.journalSize + slack // the long journal is still right
	}
}

func (d *Delta) compact() error {
	all := make(claims, len(d.entries))
	for path := range d.entries {
		all[path] = nil
	}
	maps.Copy(all, d.claims)
	r := d.recordOf(nil, all, d.generation+1)
	r.Version = formatVersion
	if d.About.ID != "" {
		r.About = &d.About
	}
	line, err := r.encode()
	if err != nil {
		return err
	}

	path := filepath.Join(d.dir, journalName)
	out, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(line)
	if err == nil {
		err = os.Rename(out.Name(), path)
	}
	if err != nil {
		out.Close()
		os.Remove(out.Name())
		return err
	}
	d.journal.Close()
	d.journal, d.journalSize, d.behind = out, int64(len(line)), false
	d.generation++
	d.noteLogged(&r)
	d.compactAt = 2*d.journalSize + slack
	return nil
}

// JournalFile returns the path of the journal of the delta in dir.
func JournalFile(dir string) string { return filepath.Join(dir, journalName) }
