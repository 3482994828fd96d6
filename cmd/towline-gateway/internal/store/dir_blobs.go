package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// blobPath refuses a name that would lead out of the directory.
func (d *Dir) blobPath(name string) (string, error) {
	local, err := filepath.Localize(name)
	return d.path(local), err
}

// PutBlob implements [Blobs].
func (d *Dir) PutBlob(_ context.Context, name string, write func(io.Writer) error) error {
	path, err := d.blobPath(name)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// OpenBlob implements [Blobs].
func (d *Dir) OpenBlob(_ context.Context, name string) (io.ReadCloser, error) {
	path, err := d.blobPath(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

// DeleteBlob implements [Blobs].
func (d *Dir) DeleteBlob(_ context.Context, name string) error {
	path, err := d.blobPath(name)
	if err != nil {
		return err
	}
	return removeFile(path)
}
