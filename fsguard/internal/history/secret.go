//go:build linux

package history

// A kept file can share its inode with a file of the folder, as after a rename. The
// owner may then give that file a hidden name and write to it, so neither the path at
// which a version was kept, nor the time, proves that the agent may read it.

// isSecret reports whether a file is also one that the agent may not read.
func (s *Store) isSecret(f File) bool {
	if s.options.Secret == nil {
		return false
	}
	stat, err := f.Root.Lstat(f.Path)
	return err == nil && stat.Nlink > 1 && s.options.Secret(f.Path, &stat)
}

// isPrivate reports whether the file that an entry displaced may hold hidden content:
// it has a hidden name now, or was written to under a name that is no longer known.
// Later holds what later commits did to its time.
func (s *Store) isPrivate(rec *record, e *entry, later lineage) bool {
	if !e.Before.isRegular() || e.InPlace {
		return false
	}
	slot := s.inCommit(rec.Seq, e.slot)
	kept, err := slot.identify()
	if err != nil || s.isSecret(slot) {
		return true
	}
	if !kept.exists() || later.same(kept, e.Before) || rec.altered(kept, e.Before) {
		return false
	}
	// The owner may simply have edited a renamed file where the commit put it.
	renamed := rec.installedAs(kept.Ino)
	if renamed == nil {
		return true
	}
	there, err := File{s.folder, renamed.path()}.identify()
	return err != nil || there.Ino != kept.Ino
}

// installedAs returns an entry that put the file with this inode in the folder, or nil.
func (r *record) installedAs(ino uint64) *entry {
	if r.byInode == nil {
		r.byInode = map[uint64]*entry{}
		for _, e := range r.entries {
			if e.installs() || e.alters() {
				r.byInode[e.After.Ino] = e
			}
		}
	}
	return r.byInode[ino]
}

// IsSecretConflict reports whether a conflict copy is also a file that the agent may not read.
func (s *Store) IsSecretConflict(id string) bool { return s.isSecret(s.conflict(id)) }
