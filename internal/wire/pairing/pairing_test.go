package pairing

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

var example = Pairing{
	URL: "https://example.supabase.co", Key: "sb_publishable_example", Session: "demo",
	Secret: Secret{0: 0xab, 31: 0xcd}, Private: true,
}

func TestFixtureOfVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Parse(string(text)); err != nil || got != example || got.Encode()+"\n" != string(text) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestFixtureWithALabel(t *testing.T) {
	text, err := os.ReadFile("testdata/v1-label.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := example
	want.Label = "Acme Coder"
	if got, err := Parse(string(text)); err != nil || got != want || want.Encode()+"\n" != string(text) {
		t.Errorf("got %v with the label %q, %v", got, got.Label, err)
	}
}

func TestCopyingDoesNoHarm(t *testing.T) {
	text := example.Encode()
	for _, copied := range []string{" " + text + "\r\n", "\ufeff" + text, `"` + text + `"`, " '" + text + "'\n",
		"“" + text + "”", text[:80] + "\n  " + text[80:]} {
		if got, err := Parse(copied); err != nil || got != example {
			t.Errorf("%q: %v", copied, err)
		}
	}
}

func TestDamageIsNamedAndNotRepeated(t *testing.T) {
	text := example.Encode()
	want := func(damaged, cause string) {
		t.Helper()
		if _, err := Parse(damaged); err == nil || !strings.Contains(err.Error(), cause) ||
			strings.Contains(err.Error(), text[13:25]) {
			t.Errorf("%.200q: got %v, want %q", damaged, err, cause)
		}
	}
	for i := len("towline1_"); i < len(text); i++ {
		want(text[:i], "cut short")
		wrong := "x"
		if text[i] == 'x' {
			wrong = "y"
		}
		want(text[:i]+wrong+text[i+1:], "copy")
		want(text[:i]+text[i+1:], "copy")
	}
	want(text[:60]+"!"+text[61:], "wrong")
	want(text+"A", "added")
	want("\n", "empty")
	want(example.URL, "not a Towline pairing")
	want("towline2_"+text[9:], "upgrade")
	want(strings.Repeat(text, 1000), "limit")
}

func TestUnsafePairingsAreRefused(t *testing.T) {
	jwt := func(role string) string {
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"role":"`+role+`"}`)) + ".c2ln"
	}
	for _, c := range []struct {
		change func(*Pairing)
		cause  string // empty if it is fine
	}{
		{func(p *Pairing) { p.Key = jwt("anon") }, ""},
		{func(p *Pairing) { p.Key = jwt("service_role") }, "service-role"},
		{func(p *Pairing) { p.Key = "sb_secret_example" }, "secret key"},
		{func(p *Pairing) { p.Key = " sb_secret_example" }, "space"},
		{func(p *Pairing) { p.Key = "" }, "missing"},
		{func(p *Pairing) { p.URL = "example.supabase.co" }, "looks like"},
		{func(p *Pairing) { p.URL = "sb_secret_hunter2" }, "looks like"},
		{func(p *Pairing) { p.URL += "/realtime/v1/websocket?apikey=sb_secret_hunter2" }, "holds a key"},
		{func(p *Pairing) { p.URL = "https://me:hunter2@example.supabase.co" }, "password"},
		{func(p *Pairing) { p.Session = "a\x1b[2J" }, "session name"},
		{func(p *Pairing) { p.Secret = Secret{} }, "no secret"},
		{func(p *Pairing) { p.Plain = true }, ""},
		{func(p *Pairing) { p.Plain, p.Private = true, false }, "private channel"},
		{func(p *Pairing) { p.Plain, p.Private, p.URL = true, false, "http://[::1]:4000" }, ""},
		{func(p *Pairing) { p.Plain, p.Private, p.URL = true, false, "http://127.0.0.1.example.com" },
			"private channel"},
	} {
		p := example
		c.change(&p)
		if _, err := Parse(p.Encode()); (err == nil) != (c.cause == "") ||
			!strings.Contains(fmt.Sprint(err), c.cause) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("got %v, want %q", err, c.cause)
		}
	}
	if _, err := Mint(example.URL, jwt("service_role"), ""); err == nil {
		t.Error("minted a pairing with a service-role key")
	}
}

func TestMintedPairingsDiffer(t *testing.T) {
	a, err := Mint(example.URL, example.Key, "")
	b, _ := Mint(example.URL, example.Key, "")
	if err != nil || a.Secret == b.Secret || a.Session == b.Session {
		t.Errorf("%v and %v: %v", a, b, err)
	}
}

func TestSecretIsNotPrinted(t *testing.T) {
	other := example
	other.Secret = NewSecret()
	show := func(p Pairing) string {
		asJSON, err := json.Marshal(p)
		return fmt.Sprintf("%v %+v %#v %s %x %d %v %s %v", p, p, p, p, p.Secret, p.Secret, &p, asJSON, err)
	}
	if show(example) != show(other) {
		t.Errorf("the secret shows in %s", show(other))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := Parse(text); err == nil {
			if again, err := Parse(p.Encode()); err != nil || again != p {
				t.Errorf("%v came back as %v, %v", p, again, err)
			}
		}
		// The checksum would keep a fuzzer from ever reaching the fields.
		if len(text) >= headerSize {
			_, _ = unpack([]byte(text))
		}
	})
}
