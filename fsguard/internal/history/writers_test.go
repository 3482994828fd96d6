//go:build linux

package history

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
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

func TestADatabaseWrittenWhileItsWriterIsAwaitedIsLeftAlone(t *testing.T) {
	for _, written := range []string{"app.db", "app.db-wal"} {
		w := newWorld(t, "together")
		w.owner("echo start | tee app.db >app.db-wal")
		plan := w.agent("echo agent | tee app.db >app.db-wal")
		database, err := os.OpenFile(filepath.Join(w.dir, "app.db"), os.O_RDWR, 0)
		check(t, err)
		synctest.Test(t, func(t *testing.T) {
			time.AfterFunc(time.Millisecond, func() {
				defer database.Close()
				if err := os.WriteFile(filepath.Join(w.dir, written), []byte("the owner's\n"), 0o644); err != nil {
					t.Error(err)
				}
			})
			result, err := w.Commit(plan)
			check(t, err)
			equal(t, []Status{statusOf(result, "app.db"), statusOf(result, "app.db-wal")}, []Status{Refused, Refused})
		})
		equal(t, w.owner("cat "+written), "the owner's")
	}
}
