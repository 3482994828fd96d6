//go:build linux

package guard

import (
	"testing"

	"github.com/towline-dev/towline/internal/disk/git"
)

func TestProvenanceOfVersion1Opens(t *testing.T) {
	p := provenance{file: "testdata/v1/provenance.json", warn: func(sentence string) { t.Error(sentence) }}
	p.update(func() bool { return false })
	version := git.Version{Exists: true, Content: "{}\n"}
	if !p.Noted(".git", ".mcp.json", version) || p.Noted(".git", "a/.mcp.json", version) {
		t.Errorf("noted: %v", p.record.Noted)
	}
	if len(p.record.Branches[".git"]) != 1 {
		t.Errorf("branches: %v", p.record.Branches)
	}
}
