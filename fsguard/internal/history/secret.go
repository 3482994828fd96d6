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
// it has a hidden name now, or was written to under some name since it was kept.
func (s *Store) isPrivate(seq uint64, e *entry) bool {
	if !e.Before.isRegular() {
		return false
	}
	slot := s.inCommit(seq, e.slot)
	kept, err := slot.identify()
	return err != nil || kept.exists() && !alike(kept, e.Before) || s.isSecret(slot)
}

// IsSecretConflict reports whether a conflict copy is also a file that the agent may not read.
func (s *Store) IsSecretConflict(id string) bool { return s.isSecret(File{s.conflicts, id}) }
