//go:build linux

package fsguard_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/fsguard"
)

func ExampleOpen() {
	folder, _ := os.MkdirTemp("", "folder")
	defer os.RemoveAll(folder)
	state, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(state)

	w, err := fsguard.Open(fsguard.Config{Folder: folder, StateDir: filepath.Join(state, "session"), HistoryDir: filepath.Join(state, "history")})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()

	_, err = w.Write(fsguard.Label{}, "notes", strings.NewReader("hello"), fsguard.WriteOptions{})
	landed, _ := os.ReadFile(filepath.Join(folder, "notes"))
	fmt.Println(string(landed), err)

	_, err = w.Write(fsguard.Label{}, ".env", strings.NewReader("hello"), fsguard.WriteOptions{})
	fmt.Println(errors.Is(err, fs.ErrPermission))
	// Output:
	// hello <nil>
	// true
}
