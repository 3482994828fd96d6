package config

import "testing"

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"512m": "512M", "128 MB": "128M", "1.5GiB": "1536M", "1000": "1000", "0": "0",
		"2Gi": "2G", " 3 ki ": "3K", "7b": "7", "7 B": "7", "1.5": "1", "1t": "1T",
		"": "", "nan": "", "1e30": "", "2i": "", "2gg": "",
		"-1": "", "1,5G": "", "lots": "", "9999999T": "",
	} {
		size := Size(new(int64))
		if err := size.Set(text); (err != nil) != (want == "") || (err == nil && size.String() != want) {
			t.Errorf("%q: got %s (%v), want %q", text, size, err, want)
		}
	}
}
