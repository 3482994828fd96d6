//go:build linux

package beneath

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

// beingWritten returns a root with the file f, and the descriptor through which that is written.
func beingWritten(t *testing.T) (*Root, *os.File) {
	r, err := Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { r.Close() })
	file, err := r.OpenFile("f", unix.O_WRONLY|unix.O_CREAT, 0o600)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return r, file
}

func TestADescriptorThatIsAboutToCloseIsNoWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, file := beingWritten(t)
		time.AfterFunc(writerGrace/2, func() { file.Close() })
		if r.HasWriter("f") {
			t.Error("it was taken for a writer")
		}
	})
}

func TestWritersThatStayCostOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := beingWritten(t)
		for range 2 {
			began := time.Now()
			for range 10 {
				if !r.HasWriter("f") {
					t.Fatal("the writer was missed")
				}
			}
			if waited := time.Since(began); waited != writerGrace {
				t.Errorf("it waited %v, want %v", waited, writerGrace)
			}
			time.Sleep(graceRest)
		}
	})
}
