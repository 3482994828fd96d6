//go:build linux

package runtime

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
)

// A reader at any position gets the bytes that were written there, or is told of a gap.
func TestOutputKeepsHeadAndTail(t *testing.T) {
	const ring = 300_000
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for _, size := range []int{0, 1, spoolMemory, spoolMemory + 1, spoolHead + ring, spoolHead + ring + 1,
		spoolHead + 5*ring + 17} {
		written := make([]byte, size)
		_, _ = source.Read(written)
		o := newOutput(t.TempDir(), ring, false)
		for rest := written; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN(70_000))
			o.write(stderr, rest[:n])
			rest = rest[n:]
		}
		o.finish(&Exit{})
		if onDisk := o.streams[stderr].file != nil; onDisk != (size > spoolMemory) {
			t.Errorf("size %d: on disk is %v", size, onDisk)
		}

		total, dropped := 0, false
		for c := (Chunk{}); !c.EOF; total += len(c.Stderr) {
			var err error
			c, err = o.Read(t.Context(), c.Next, 1+random.IntN(200_000))
			if end := int(c.Next.Stderr); err != nil || !bytes.Equal(c.Stderr, written[end-len(c.Stderr):end]) {
				t.Fatalf("size %d: wrong bytes before %d, %v", size, end, err)
			}
			dropped = dropped || c.Dropped
		}
		if total != min(size, spoolHead+ring) || dropped != (total < size) {
			t.Errorf("size %d: read %d, dropped %v", size, total, dropped)
		}

		const limit = 200_001
		want := written
		if size > limit {
			want = append(bytes.Clone(written[:limit/2]), written[size-limit/2-1:]...)
		}
		if v := o.View(limit); !bytes.Equal(v.Stderr, want) || v.Truncated != (size > limit) ||
			v.StderrSize != int64(size) {
			t.Errorf("size %d: the view has %d bytes, truncated %v", size, len(v.Stderr), v.Truncated)
		}

		o.Release()
		if c, err := o.Read(t.Context(), Cursor{}, 10); err != nil || len(c.Stderr) > 0 || !c.EOF ||
			c.Dropped != (size > 0) || len(o.View(limit).Stderr) > 0 {
			t.Errorf("size %d: after Release, read %+v, %v", size, c, err)
		}
	}
}

func TestOutputReportsWhatTheDiskRefused(t *testing.T) {
	o := newOutput(t.TempDir()+"/missing", commandRing, false)
	defer o.Release()
	o.write(stdout, make([]byte, spoolMemory+10))
	if v := o.View(1 << 20); len(v.Stdout) != spoolMemory || !v.Truncated {
		t.Errorf("the view has %d bytes, truncated %v", len(v.Stdout), v.Truncated)
	}
	if c, _ := o.Read(t.Context(), Cursor{Stdout: spoolMemory}, 100); !c.Dropped {
		t.Errorf("read %+v", c)
	}
}

func TestOutputReadWaits(t *testing.T) {
	o := newOutput(t.TempDir(), commandRing, false)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if c, err := o.Read(ended, Cursor{}, 10); err != nil || c.EOF || len(c.Stdout) > 0 {
		t.Errorf("with no news, read %+v, %v", c, err)
	}
	go o.write(stdout, []byte("news"))
	if c, err := o.Read(t.Context(), Cursor{}, 10); string(c.Stdout) != "news" {
		t.Errorf("read %+v, %v", c, err)
	}
	if _, err := o.Read(t.Context(), Cursor{Stdout: 5}, 10); !errors.Is(err, ErrInvalid) {
		t.Errorf("a cursor past the end gave %v", err)
	}
}

func TestParseCursor(t *testing.T) {
	want := Cursor{1 << 40, 7}
	if got, err := ParseCursor(want.String()); got != want || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"1", "-1:0", "a:b", "1:2:3", "9223372036854775808:0"} {
		if _, err := ParseCursor(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
