//go:build linux

package agentcmd

import (
	"net/url"
	"regexp"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestForwardStartsTheDesktopAndPrintsItsLink(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "Xtigervnc", "websockify", "openbox")
	box := localtest.StartPaired(t, nil)
	line := start(t, towline(t, box.Pairing, "forward", "--desktop")).line()
	link := regexp.MustCompile(`http://(\S+)/vnc.html#\S*path=(\S+)`).FindStringSubmatch(line)
	if link == nil {
		t.Fatalf("it printed %q", line)
	}
	path, _ := url.QueryUnescape(link[2])
	socket, _, err := websocket.DefaultDialer.Dial("ws://"+link[1]+"/"+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	_, greeting, err := socket.ReadMessage()
	if string(greeting) != "RFB 003.008\n" {
		t.Errorf("the desktop said %q, %v", greeting, err)
	}
}
