//go:build linux

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/protocol"
)

// playwrightMCP is where `npm install` puts the peer, from the root of a checkout.
const playwrightMCP = "testdata/node/node_modules/@playwright/mcp/cli.js"

// browserPatience replaces the browsers' own limits, which a busy machine can exceed.
const browserPatience = 3 * time.Minute

// A driver calls the tools of one browser, and gives each result's text and picture.
type driver struct {
	name string
	// refArgument is what its browser_click calls the ref.
	refArgument string
	call        func(tool string, input map[string]any) (text string, picture []byte, err error)
}

// browser races the tools against Playwright MCP's, on the same Chromium and the same server's pages.
// Towline's calls cross the link, and Playwright's a pipe. Each side makes a whole page's snapshot.
func (b *bench) browser() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	pages := map[string]string{"form": formPage(), "article": articlePage(), "table": tablePage(b.size(500, 50))}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, pageFrame, pages[strings.TrimPrefix(r.URL.Path, "/")])
	})}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	b.atEnd(func() { server.Close() })

	ours, err := b.towlineDriver(listener.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return err
	}
	peer, err := b.playwrightDriver()
	if err != nil {
		return err
	}
	for _, page := range []string{"form", "article", "table"}[:b.size(3, 1)] {
		if err := b.racePage(page, fmt.Sprintf("http://%s/%s", listener.Addr(), page), ours, peer); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) racePage(page, url string, ours, peer driver) error {
	visits := [2]*visit{{driver: ours, url: url}, {driver: peer, url: url}}
	for _, step := range []struct {
		name string
		do   func(*visit) error
	}{
		{"navigate", (*visit).navigate}, {"snapshot", (*visit).snapshot},
		{"click", (*visit).click}, {"screenshot", (*visit).screenshot},
	} {
		var contenders [2]contender
		for i, v := range visits {
			contenders[i] = contender{name: v.name, do: func(int) error { return step.do(v) }}
		}
		work := fmt.Sprintf("Browser, %s: %s", page, step.name)
		if _, err := b.compare(work, 1, b.size(2, 0), b.size(20, 1), contenders[0], contenders[1]); err != nil {
			return err
		}
	}
	for _, v := range visits {
		b.add(figure(fmt.Sprintf("Browser, %s: snapshot of %s", page, v.name), float64(v.size), "bytes"))
		// A snapshot also checks that every click was counted.
		if err := v.snapshot(); err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
	}
	ratio := float64(visits[0].size) / float64(visits[1].size)
	b.add(figure(fmt.Sprintf("Browser, %s: size of the snapshot", page), ratio, times).atMost(1))
	return nil
}

// A visit is one driver's work on one page.
type visit struct {
	driver
	url string
	// counter is the ref of the page's counting button, and size the bytes of the latest snapshot.
	counter      string
	size, clicks int
}

var counterLine = regexp.MustCompile(`button "Count".*\[ref=(\w+)\].*\n.*- status.*: "?(\d+)`)

func (v *visit) navigate() error {
	_, _, err := v.call("browser_navigate", map[string]any{"url": v.url})
	return err
}

func (v *visit) snapshot() error {
	text, _, err := v.call("browser_snapshot", map[string]any{})
	if err != nil {
		return err
	}
	found := counterLine.FindStringSubmatch(text)
	if found == nil || !strings.Contains(text, "The end") {
		return fmt.Errorf("the snapshot is not whole: %.300s", text)
	}
	v.counter, v.size = found[1], len(text)
	return same(found[2], fmt.Sprint(v.clicks))
}

func (v *visit) click() error {
	v.clicks++
	_, _, err := v.call("browser_click", map[string]any{v.refArgument: v.counter})
	return err
}

func (v *visit) screenshot() error {
	_, picture, err := v.call("browser_screenshot", map[string]any{})
	if err != nil {
		return err
	}
	return same(http.DetectContentType(picture), "image/png")
}

func (b *bench) towlineDriver(port int) (driver, error) {
	relay, err := b.relay()
	if err != nil {
		return driver{}, err
	}
	if err := os.Mkdir(b.path("folder"), 0o755); err != nil {
		return driver{}, err
	}
	s, err := b.share(relay, b.path("folder"), "--host-port", fmt.Sprint(port))
	if err != nil {
		return driver{}, err
	}
	set := tools.Set{Client: s.Client, Budget: protocol.MaxSnapshot}
	return driver{"Towline", "ref", func(tool string, input map[string]any) (string, []byte, error) {
		if tool == "browser_navigate" { // the first includes the browser's start
			input["timeout"] = browserPatience.Seconds()
		}
		encoded, err := json.Marshal(input)
		if err != nil {
			return "", nil, err
		}
		result := set.Call(b.ctx, tools.Call{Name: tool, Input: encoded})
		if result.IsError {
			err = errors.New(result.Text)
		}
		return result.Text, result.Image, err
	}}, nil
}

func (b *bench) playwrightDriver() (driver, error) {
	program, err := findUpward(playwrightMCP)
	if err != nil {
		return driver{}, fmt.Errorf("run the benchmark in a checkout, after `npm install` in testdata/node: %w", err)
	}
	cmd := b.command("node", program, "--headless", "--isolated", "--no-sandbox", "--viewport-size", "1280x720",
		"--executable-path", "/usr/bin/chromium", "--output-dir", b.path("playwright"),
		"--timeout-action", fmt.Sprint(browserPatience.Milliseconds()),
		"--timeout-navigation", fmt.Sprint(browserPatience.Milliseconds()))
	client := mcp.NewClient(&mcp.Implementation{Name: "towline-bench"}, nil)
	session, err := client.Connect(b.ctx, &mcp.CommandTransport{Command: cmd}, nil)
	if err != nil {
		return driver{}, err
	}
	b.atEnd(func() { session.Close() })
	call := func(tool string, input map[string]any) (text string, picture []byte, _ error) {
		if tool == "browser_screenshot" {
			tool, input = "browser_take_screenshot", map[string]any{"type": "png", "scale": "css"}
		}
		result, err := session.CallTool(b.ctx, &mcp.CallToolParams{Name: tool, Arguments: input})
		if err != nil {
			return "", nil, err
		}
		for _, content := range result.Content {
			switch content := content.(type) {
			case *mcp.TextContent:
				text += content.Text
			case *mcp.ImageContent:
				picture = content.Data
			}
		}
		if result.IsError {
			err = errors.New(text)
		}
		return text, picture, err
	}
	return driver{"Playwright MCP", "target", call}, nil
}

// findUpward looks for a path from the current directory and each one above it.
func findUpward(path string) (string, error) {
	dir, err := os.Getwd()
	for err == nil {
		found := filepath.Join(dir, path)
		_, err = os.Stat(found)
		if err == nil || dir == "/" {
			return found, err
		}
		dir, err = filepath.Dir(dir), nil
	}
	return "", err
}
