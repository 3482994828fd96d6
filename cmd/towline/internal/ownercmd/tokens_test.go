//go:build linux

package ownercmd

import (
	"os"
	"strings"
	"testing"
)

func TestReadableTokens(t *testing.T) {
	for text, warns := range map[string]bool{
		"//r.test/:_authToken=abc\n":             true,
		"\ufeff_auth = \"abc\"\r\n":              true,
		"registry=https://me:abc@r.test/\n":      true,
		"//r.test/:_authToken=${NPM_TOKEN}\n":    false,
		"//r.test/:_authToken=\nfund=false\n":    false,
		"registry=https://r.test:8443/@scope/\n": false,
	} {
		folder := t.TempDir()
		if err := os.WriteFile(folder+"/.npmrc", []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		got := strings.Join(readableTokens(folder), "\n")
		if strings.Contains(got, ".npmrc") != warns || strings.Contains(got, "abc") {
			t.Errorf("%q gave %q", text, got)
		}
	}
}
