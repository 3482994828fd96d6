package files

import (
	"context"
	"hash"
	"io"
	"os"
)

// digest is the checksum of an upload's first bytes. Taking it as the parts arrive
// leaves nothing to read again at the end. It only has to notice a missing part,
// since the link guards each against tampering; SHA-256 would be a third of an upload's cost.
type digest struct {
	hash.Hash32
	size int64
	// early holds the lengths of the parts that overtook others, by offset.
	early map[int64]int64
}

// write puts a part in the file, and hashes all that is then in order.
func (g *digest) write(ctx context.Context, file *os.File, part []byte, offset int64) error {
	const maxEarly = 64
	if offset < g.size {
		g.restart() // it may differ from what was hashed
	}
	if _, err := file.WriteAt(part, offset); err != nil {
		return err
	}
	if offset > g.size {
		if len(g.early) < maxEarly {
			g.early[offset] = int64(len(part))
		}
		return nil
	}
	g.Write(part)
	g.size += int64(len(part))
	for length, found := g.early[g.size]; found; length, found = g.early[g.size] {
		delete(g.early, g.size)
		if err := g.catchUp(ctx, file, g.size+length); err != nil {
			return err
		}
	}
	return nil
}

// catchUp hashes the file as far as end.
func (g *digest) catchUp(ctx context.Context, file *os.File, end int64) error {
	const step = 16 << 20
	if end < g.size {
		g.restart()
	}
	for g.size < end && ctx.Err() == nil {
		n, err := io.Copy(g, io.NewSectionReader(file, g.size, min(end-g.size, step)))
		g.size += n
		if err != nil || n == 0 {
			return err
		}
	}
	return ctx.Err()
}

func (g *digest) restart() {
	g.Reset()
	g.size = 0
}
