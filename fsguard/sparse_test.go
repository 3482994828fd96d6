//go:build linux

package fsguard_test

import "testing"

func TestSparseCheckoutLeavesHiddenFilesAlone(t *testing.T) {
	for _, option := range []string{"--cone", "--sparse-index", "--no-cone"} {
		t.Run(option, func(t *testing.T) {
			b := newRepository(t, files{
				"a/x": "1\n", "a/.env": "old\n", "a/.ssh/deep/one": "old\n", "a/.ssh/two": "old\n", "b/y": "2\n",
			})
			b.owner("git sparse-checkout set " + option + " a; echo CANARY > a/.env; echo CANARY > a/.ssh/two")
			b.expect("echo 2 > a/x; git stash -q && git reset -q --hard && git sparse-checkout add b && cat a/x b/y", "1\n2\n")
			b.expect("git status --porcelain; ls -A a; cat a/.env a/.ssh/two 2>/dev/null || true", "x\n")
			b.expect("{ echo mine > a/.env; } 2>/dev/null || echo refused", "refused\n")
			equal(t, "the owner's files", b.owner("cat a/.env a/.ssh/two b/y; git status --porcelain"),
				"CANARY\nCANARY\n2\n M a/.env\n M a/.ssh/two\n")
			b.hasChanges()
		})
	}
}
