//go:build linux

package history

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAFileThatTheOwnerHasYetToWriteIsKept(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("echo start >f")
	plan := w.agent("echo agent >f")
	file, err := os.OpenFile(filepath.Join(w.dir, "f"), os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	defer file.Close()
	equal(t, statusOf(w.commit(plan), "f"), Overwrote)
	_, err = file.WriteString("owner\n")
	check(t, err)
	equal(t, w.kept(), []string{"f=start\nowner\n"})
}
