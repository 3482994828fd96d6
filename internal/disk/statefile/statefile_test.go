package statefile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoadsWhatItKnowsAndRefusesTheRest(t *testing.T) {
	type record struct {
		Version int    `json:"version"`
		Name    string `json:"name"`
	}
	path := filepath.Join(t.TempDir(), "sub", "state.json")
	if err := Save(path, record{2, "a"}); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("mode is %v", info.Mode())
	}
	var got record
	if err := Load(path, 2, &got); err != nil || got.Name != "a" {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := Load(path, 1, &got); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer file gave %v", err)
	}
	for _, damaged := range []string{"", "{}", `{"version":1,"name":3}`} {
		if err := os.WriteFile(path, []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Load(path, 1, &got); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%q gave %v", damaged, err)
		}
	}
}

func TestASavedFileIsPrivateWhateverItWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Save(path, 1); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("mode is %v", info.Mode())
	}
}
