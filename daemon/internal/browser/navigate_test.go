//go:build linux

package browser

import "testing"

func TestAddressesAreCompleted(t *testing.T) {
	for given, want := range map[string]string{
		"localhost:3000/a.html": "http://localhost:3000/a.html",
		"localhost/a.html":      "http://localhost/a.html",
		"app.localhost":         "http://app.localhost",
		"[::1]:80/":             "http://[::1]:80/",
		"example.com/a.html":    "https://example.com/a.html",
		"about:blank":           "about:blank",
		"data:text/html,a.html": "data:text/html,a.html",
		"/tmp/a.html":           "file:///tmp/a.html",
		"index.html#top":        "file:///workspace/index.html#top",
		"./report":              "file:///workspace/./report",
		"dist/logo.png":         "file:///workspace/dist/logo.png",
	} {
		if got := completeURL(given); got != want {
			t.Errorf("%s became %s, want %s", given, got, want)
		}
	}
}
