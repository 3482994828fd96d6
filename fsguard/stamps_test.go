//go:build linux

package fsguard_test

import "testing"

func TestPlumbingFindsTheIndexCurrentOnBothSides(t *testing.T) {
	b := newRepository(t, files{"a": "1\n", "b": "1\n", "d/c": "1\n", ".env": "CANARY\n"})
	const plumbing = "git diff-index --name-only HEAD"
	// Git rereads a file that is as new as the index, which would hide a wrong stamp.
	b.run("echo 2 > a; touch -d '1 hour ago' a")
	b.run("echo 2 > d/c; echo 2 > new; touch -d '1 hour ago' d/c new; git add -A; git commit -qm second; sleep 1")
	equal(t, "modified for the owner", b.owner(plumbing+"; git fsck"), "")
	b.expect(plumbing, "")

	b.run("echo 3 > b; touch -r a b")
	b.owner("git commit -qam third")
	b.expect(plumbing, "")

	// Only its stamp tells this file from the one that was staged.
	b.run("echo 4 > a; touch -r b a; git add a; git commit -qm fourth; cp -p b other; mv other a")
	equal(t, "modified for the owner", b.owner(plumbing), "a\n")
	b.expect(plumbing, "a\n")
}
