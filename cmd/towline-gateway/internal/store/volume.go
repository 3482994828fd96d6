package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const volumeFile = "replica.json"

// Volume is the state directory of a replica. It has working files and no records.
type Volume struct {
	root string
	lock *flock.Flock
	volumeID
}

type volumeID struct {
	Version int `json:"version"`
	// Replica names whichever process has the volume.
	Replica string `json:"replica"`
	Cluster string `json:"cluster,omitzero"`
}

// OpenVolume locks a directory that is new, or a replica's already.
func OpenVolume(root string) (*Volume, error) {
	v := &Volume{root: root}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	var err error
	v.lock, err = lockDir(root)
	if err != nil {
		return nil, err
	}
	if err := v.load(); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

func (v *Volume) load() error {
	path := filepath.Join(v.root, volumeFile)
	err := statefile.Load(path, Version, &v.volumeID)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(filepath.Join(v.root, formatFile)); err == nil {
			return fmt.Errorf("%s is the state of a gateway without --database; name another --state-dir, "+
				"and bring its sessions in with `towline-gateway migrate`", v.root)
		}
		if err := checkUnused(v.root); err != nil {
			return err
		}
		v.volumeID = volumeID{Version: Version, Replica: "rp_" + strings.ToLower(rand.Text())}
		err = statefile.Save(path, v.volumeID)
	}
	for _, name := range []string{SandboxesDir, SpoolDir} {
		if err == nil {
			err = os.MkdirAll(filepath.Join(v.root, name), 0o700)
		}
	}
	return err
}

// Bind ties the volume to one database. A replica deletes the sandboxes that its
// database does not name, so it must never be given another.
func (v *Volume) Bind(cluster string) error {
	if v.Cluster == cluster {
		return nil
	}
	if v.Cluster != "" {
		return fmt.Errorf("%s was used with another database; check --database, or name another --state-dir", v.root)
	}
	v.Cluster = cluster
	return statefile.Save(filepath.Join(v.root, volumeFile), v.volumeID)
}

// Close lets another process open the directory.
func (v *Volume) Close() error { return v.lock.Close() }
