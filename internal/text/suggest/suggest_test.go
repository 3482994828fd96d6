package suggest

import "testing"

func TestNearest(t *testing.T) {
	choices := []string{"read", "write", "allow-host", "memory", "net"}
	for word, want := range map[string]string{
		"raed": "read", "WRIT": "write", "allow-hosts": "allow-host", "mem": "memory", "network": "net", "colour": "", "": "", "x": "",
	} {
		if got := Nearest(word, choices); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
