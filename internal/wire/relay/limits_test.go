package relay

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestStalledHeadersAndBodiesAreCutOff(t *testing.T) {
	for _, request := range []string{
		"GET /realtime/v1/websocket HTTP/1.1\r\nHost: relay\r\n",
		"POST /realtime/v1/websocket HTTP/1.1\r\nHost: relay\r\nContent-Length: 1000\r\n\r\nthe start",
		"POST /other HTTP/1.1\r\nHost: relay\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\nthe start",
	} {
		simulate(t, Config{}, func(w *world) {
			conn, err := w.network.Dial(w.Context(), "", "")
			if err != nil {
				w.Fatal(err)
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(15 * time.Second))
			_, _ = io.WriteString(conn, request)
			if _, err := io.ReadAll(conn); err != nil {
				w.Errorf("%q was left open: %v", request, err)
			}
		})
	}
}

func TestPresenceIsBoundedWithoutAQuota(t *testing.T) {
	track := func(size int) string {
		return `["1","2","realtime:r","presence",{"event":"track","payload":{"a":"` + strings.Repeat("x", size) + `"}}]`
	}
	simulate(t, Config{}, func(w *world) {
		c := w.member("{}")
		c.send(track(maxPresence))
		c.expect("Track message size exceeded", "phx_close")
		c = w.member("{}")
		c.send(track(maxPresence - 100))
		c.expect(`"ok"`, "presence_diff")
	})
}
