package config

import "testing"

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"512m": "512M", "128 MB": "128M", "1.5GiB": "1536M", "1000": "1000", "0": "0",
		"-1": "", "1,5G": "", "lots": "", "9999999T": "",
	} {
		size := Size(new(int64))
		if err := size.Set(text); (err != nil) != (want == "") || (err == nil && size.String() != want) {
			t.Errorf("%q: got %s (%v), want %q", text, size, err, want)
		}
	}
}
