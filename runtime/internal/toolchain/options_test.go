//go:build linux

package toolchain

import (
	"strings"
	"testing"
)

func TestParseMount(t *testing.T) {
	owner, home := newHome(t, "", map[string]string{
		"data/file": "", "alias": "-> data", "project/out": "-> ~/data", ".local/state/towline/pairing": "",
		"loop": "-> loop",
	})
	t.Chdir(home)
	data := home + "/data"
	for option, want := range map[string]Mount{
		"~/data":           {Source: data, Target: data},
		"data/:ro":         {Source: data, Target: data},
		"~/data:RW":        {Source: data, Target: data, Writable: true},
		"~/alias":          {Source: data, Target: home + "/alias"},
		data + ":/mnt/:rw": {Source: data, Target: "/mnt", Writable: true},
	} {
		if got, err := owner.ParseMount(option); got != want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", option, got, err, want)
		}
	}
	for option, want := range map[string]string{
		"":                               "SOURCE[:TARGET]",
		"~/data:/a:/b":                   "SOURCE[:TARGET]",
		"~/data:readonly":                "neither an absolute path nor ro or rw",
		"~/absent":                       "no such file",
		"~/loop":                         "too many symbolic links",
		"~":                              "holds the shared folder",
		"/:/host":                        "holds the shared folder",
		"~/project":                      "through the shared folder",
		"~/project/out:/out":             "through the shared folder",
		"~/.local":                       "Towline's own files",
		"~/.local/state/towline/pairing": "Towline's own files",
		"~/data:/":                       "for itself",
		"~/data:/workspace/data":         "for itself",
		"~/data:~/project/data":          "for itself",
	} {
		if _, err := owner.ParseMount(option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", option, err, want)
		}
	}
}

func TestParseEnv(t *testing.T) {
	owner := Owner{Environ: []string{"A=old", "A=new", "EMPTY="}}
	for option, want := range map[string]string{"A": "A=new", "EMPTY": "EMPTY=", "B=x=y": "B=x=y", "A=": "A="} {
		if got, err := owner.ParseEnv(option); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", option, got, err, want)
		}
	}
	for _, option := range []string{"", "=CANARY", "UNSET", "A B=CANARY", "A=CANARY\x00",
		"A=" + strings.Repeat("CANARY", maxVariable)} {
		if _, err := owner.ParseEnv(option); err == nil || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%.20q: got %v, want an error without the value", option, err)
		}
	}
}
