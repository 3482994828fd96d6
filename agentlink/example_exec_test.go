//go:build linux

package agentlink_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/towline-dev/towline/agentlink"
)

func ExampleClient_Exec() {
	ctx, client, stop := sandbox()
	defer stop()

	exit, err := client.Exec(ctx, agentlink.Command{Cmd: "sh src/greet.sh; exit 3"})
	check(err)
	fmt.Printf("%q %d\n", exit.Stdout, exit.Code)
	// Output: "Hello\n" 3
}

func ExampleClient_Exec_liveOutput() {
	ctx, client, stop := sandbox()
	defer stop()

	_, err := client.Exec(ctx, agentlink.Command{
		Cmd: "sort", Stdin: strings.NewReader("b\na\n"), Stdout: os.Stdout, Stderr: os.Stderr,
	})
	check(err)
	// Output:
	// a
	// b
}

func ExampleWithRequestID() {
	ctx, client, stop := sandbox()
	defer stop()

	step := agentlink.WithRequestID(ctx, "run-7", "step-1")
	for range 2 { // the second time is a retry, which gets the first result
		exit, err := client.Exec(step, agentlink.Command{Cmd: "echo ran >> log; wc -l < log"})
		check(err)
		fmt.Printf("%s", exit.Stdout)
	}
	// Output:
	// 1
	// 1
}

func ExampleClient_OpenShell() {
	ctx, client, stop := sandbox()
	defer stop()

	shell, err := client.OpenShell(ctx)
	check(err)
	_, err = shell.Exec(ctx, agentlink.Command{Cmd: "cd src; name=greet"})
	check(err)
	// The ID finds the shell again, from any client of the session.
	exit, err := client.Shell(shell.ID()).Exec(ctx, agentlink.Command{Cmd: "sh $name.sh"})
	check(err)
	fmt.Printf("%s", exit.Stdout)
	check(shell.Close(ctx))
	// Output: Hello
}

func ExampleClient_Start() {
	ctx, client, stop := sandbox()
	defer stop()

	process, err := client.Start(ctx, agentlink.Background{Cmd: "tr a-z A-Z"})
	check(err)
	list, err := client.Processes(ctx)
	check(err)
	fmt.Println(list[0].Cmd, list[0].Running)

	check(process.Write(ctx, []byte("one\n")))
	check(process.Feed(ctx, strings.NewReader("two\n")))
	exit, err := process.Wait(ctx, os.Stdout, os.Stderr)
	check(err)
	fmt.Println(exit.Code)
	// Output:
	// tr a-z A-Z true
	// ONE
	// TWO
	// 0
}

func ExampleClient_Process() {
	ctx, client, stop := sandbox()
	defer stop()

	started, err := client.Start(ctx, agentlink.Background{Cmd: "exec cat", PTY: true, Rows: 24, Cols: 80})
	check(err)

	// The ID finds the process again, from any client of the session.
	process := client.Process(started.ID())
	check(process.Resize(ctx, 50, 120))
	check(process.Signal(ctx, "KILL"))
	exit, err := process.Wait(ctx, nil, nil)
	check(err)
	fmt.Println(exit.Code, exit.Signal)
	// Output: 137 SIGKILL
}

func ExampleClient_Dial() {
	ctx, client, stop := sandbox()
	defer stop()

	server, err := client.Start(ctx, agentlink.Background{Cmd: "python3 -u -m http.server --bind 127.0.0.1 8000"})
	check(err)
	// The server prints a line once it listens.
	output, follow := io.Pipe()
	go func() { _, err := server.Wait(ctx, follow, nil); follow.CloseWithError(err) }()
	_, err = bufio.NewReader(output).ReadString('\n')
	check(err)
	output.Close()

	web := http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return client.Dial(ctx, 8000) },
	}}
	res, err := web.Get("http://localhost/README.md")
	check(err)
	defer res.Body.Close()
	_, err = io.Copy(os.Stdout, res.Body)
	check(err)
	// Output: # Greeter
}
