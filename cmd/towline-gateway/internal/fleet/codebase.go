package fleet

import (
	"context"
	"io"
)

// AddCodebase stores a tar or tar.gz archive under the User, Name, Key and Request
// of want. A repeated Key gets the first codebase.
func (f *Fleet) AddCodebase(ctx context.Context, want Identity, archive io.Reader) (Archive, error) {
	if err := f.needHost(); err != nil {
		return Archive{}, err
	}
	if err := tripOf(ctx).settle(nil); err != nil {
		return Archive{}, err
	}
	assignID(&want, "cb_")
	added := Archive{Identity: want}
	// It is unpacked once as it arrives, so that a bad one is refused now.
	return f.addArchive(ctx, &added, f.config.MaxCodebases, func(blob io.Writer) (err error) {
		trial := f.path(spoolDir, added.ID)
		added.Files, err = f.config.Host.Create(trial, io.TeeReader(archive, blob))
		f.report(f.config.Host.Remove(trial), "removing a codebase's trial copy")
		return err
	})
}
