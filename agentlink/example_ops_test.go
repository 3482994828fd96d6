//go:build linux

package agentlink_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

func ExampleClient_Hello() {
	ctx, client, stop := sandbox()
	defer stop()

	hello, err := client.Hello(ctx)
	check(err)
	fmt.Println(hello.OS, hello.CommitMode, hello.Network)
	// Output: linux auto none
}

func ExampleClient_ReadFile() {
	ctx, client, stop := sandbox()
	defer stop()

	content, err := client.ReadFile(ctx, "README.md")
	check(err)
	fmt.Printf("%s", content)

	// What the owner hides looks absent.
	_, err = client.ReadFile(ctx, ".env")
	fmt.Println(errors.Is(err, fs.ErrNotExist))
	// Output:
	// # Greeter
	// true
}

func ExampleClient_ReadFiles() {
	ctx, client, stop := sandbox()
	defer stop()

	files, err := client.ReadFiles(ctx, "README.md", "src/greet.sh", "LICENSE")
	check(err)
	for _, file := range files {
		fmt.Println(file.Path, len(file.Content), errors.Is(file.Err, fs.ErrNotExist))
	}
	// Output:
	// README.md 10 false
	// src/greet.sh 11 false
	// LICENSE 0 true
}

func ExampleClient_WriteFile() {
	ctx, client, stop := sandbox()
	defer stop()

	outcome, err := client.WriteFile(ctx, "run.sh", []byte("#!/bin/sh\n"), agentlink.Mode(0o755))
	check(err)
	fmt.Println(outcome.Changes, outcome.Changed)
	// Output: committed [run.sh]
}

func ExampleIfMatch() {
	ctx, client, stop := sandbox()
	defer stop()

	content, err := client.ReadFile(ctx, "README.md")
	check(err)
	unchanged := agentlink.IfMatch(fmt.Sprintf("%x", sha256.Sum256(content)))
	for _, text := range []string{"first", "second"} {
		_, err = client.WriteFile(ctx, "README.md", []byte(text), unchanged)
		fmt.Println(text, errors.Is(err, protocol.Conflict))
	}
	// Output:
	// first false
	// second true
}

func ExampleClient_Upload() {
	ctx, client, stop := sandbox()
	defer stop()

	_, err := client.Upload(ctx, "data.csv", strings.NewReader(strings.Repeat("1,2,3\n", 500_000)))
	check(err)
	entry, err := client.Stat(ctx, "data.csv")
	check(err)
	fmt.Println(entry.Size)
	// Output: 3000000
}

func ExampleClient_Open() {
	ctx, client, stop := sandbox()
	defer stop()

	file, err := client.Open(ctx, "README.md")
	check(err)
	defer file.Close()
	_, err = io.Copy(os.Stdout, file)
	check(err)
	// Output: # Greeter
}

func ExampleClient_Edit() {
	ctx, client, stop := sandbox()
	defer stop()

	replaced, outcome, err := client.Edit(ctx, "src/greet.sh", agentlink.Replacement{Old: "Hello", New: "Hi"})
	check(err)
	fmt.Println(replaced, outcome.Changes)
	// Output: 1 committed
}

func ExampleClient_Stat() {
	ctx, client, stop := sandbox()
	defer stop()

	entry, err := client.Stat(ctx, "README.md")
	check(err)
	fmt.Println(entry.Type, entry.Size, entry.Access)
	// Output: file 10 write
}

func ExampleClient_Tree() {
	ctx, client, stop := sandbox()
	defer stop()

	entries, err := client.Tree(ctx, ".", 2)
	check(err)
	for _, entry := range entries {
		fmt.Println(entry.Type, entry.Name)
	}
	// Output:
	// file README.md
	// dir src
	// file src/greet.sh
}

func ExampleClient_Rename() {
	ctx, client, stop := sandbox()
	defer stop()

	_, err := client.Mkdir(ctx, "bin")
	check(err)
	_, err = client.Rename(ctx, "src/greet.sh", "bin/greet")
	check(err)
	_, err = client.Remove(ctx, "README.md")
	check(err)
	_, err = client.RemoveAll(ctx, "src")
	check(err)
	entries, err := client.ReadDir(ctx, ".")
	check(err)
	fmt.Println(len(entries), entries[0].Name)
	// Output: 1 bin
}

func ExampleClient_Grep() {
	ctx, client, stop := sandbox()
	defer stop()

	matches, truncated, err := client.Grep(ctx, agentlink.Search{Pattern: `hel+o`, IgnoreCase: true})
	check(err)
	fmt.Println(matches[0].Path, matches[0].Line, matches[0].Text, truncated)
	// Output: src/greet.sh 1 echo Hello false
}

func ExampleClient_Glob() {
	ctx, client, stop := sandbox()
	defer stop()

	paths, truncated, err := client.Glob(ctx, agentlink.Search{Pattern: "**/*.sh"})
	check(err)
	fmt.Println(paths, truncated)
	// Output: [src/greet.sh] false
}

func ExampleClient_FS() {
	ctx, client, stop := sandbox()
	defer stop()

	check(fs.WalkDir(client.FS(ctx), "src", func(path string, _ fs.DirEntry, err error) error {
		fmt.Println(path)
		return err
	}))
	// Output:
	// src
	// src/greet.sh
}

func ExampleClient_Batch() {
	ctx, client, stop := sandbox()
	defer stop()

	results, err := client.Batch(ctx,
		&protocol.Request{Type: protocol.OpEdit, Path: "src/greet.sh", Old: "Hello", New: "Hi"},
		&protocol.Request{Type: protocol.OpExec, Cmd: "sh src/greet.sh"},
	)
	check(err)
	fmt.Printf("%v %s", results[0].Err(), results[1].Stdout)
	// Output: <nil> Hi
}

func ExampleClient_Watch() {
	ctx, client, stop := sandbox()
	defer stop()

	watcher, err := client.Watch(ctx, "src")
	check(err)
	_, err = client.Remove(ctx, "src/greet.sh")
	check(err)
	events, _, err := watcher.Next(ctx)
	check(err)
	fmt.Println(events[0].Kind, events[0].Path)
	// Output: deleted src/greet.sh
}

func ExampleClient_Undo() {
	ctx, client, stop := sandbox()
	defer stop()

	_, err := client.Exec(agentlink.WithTask(ctx, "tidy"), agentlink.Command{Cmd: "rm README.md"})
	check(err)
	_, commits, err := client.Changes(ctx)
	check(err)
	diff, _, err := client.Diff(ctx, agentlink.Selection{Commit: commits[0].ID})
	check(err)
	fmt.Println(commits[0].Task, strings.Contains(diff, "-# Greeter"))

	outcome, err := client.Undo(ctx, agentlink.Selection{Task: "tidy"})
	check(err)
	fmt.Println(outcome.Changed)
	// Output:
	// tidy true
	// [README.md]
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
