//go:build linux

package fsguard_test

import "testing"

func TestADirectoryCountsItsSubdirectories(t *testing.T) {
	b := newBench(t, files{"d/old/a": "one", "d/kept/b": "one"}, review, onTmpfs("disk", "1m"))
	b.expect("touch d/file; stat -c %h d", "4\n")
	b.expect("mkdir d/new; echo $(stat -c %h d d/new)", "5 2\n")
	b.expect("mv d/old d/new; echo $(stat -c %h d d/new d/new/old)", "4 3 2\n")
	b.expect("rm -r d/new d/kept; stat -c %h d", "2\n")
}

func TestChangesMoveTheChangeTime(t *testing.T) {
	for _, c := range []struct{ name, prepare, change, before, after string }{
		{"renaming a file", "true", "mv d/a d/b", "d/a", "d/b"},
		{"renaming a new file", "touch d/new", "mv d/new d/b", "d/new", "d/b"},
		{"renaming a directory", "true", "mv d e", "d", "e"},
		{"moving a new file out", "touch d/new", "mv d/new new", "d", "d"},
		{"removing a new directory", "mkdir d/new", "rmdir d/new", "d", "d"},
		{"setting a directory's mode", "mkdir d/new", "chmod 700 d/new", "d/new", "d/new"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, files{"d/a": "one"})
			b.expect(c.prepare+"; was=$(date -d \"$(stat -c %z "+c.before+")\" +%s%N); sleep 0.02; "+c.change+
				"; echo $(($(date -d \"$(stat -c %z "+c.after+")\" +%s%N) > was))", "1\n")
		})
	}
}

func TestADirectoryKeepsItsAccessTime(t *testing.T) {
	b := newBench(t, files{"d/a": "one"})
	b.expect("mkdir new; touch -a -d @1000 d new; echo $(stat -c %X d new)", "1000 1000\n")
	b.expect("echo $(stat -c %X d new)", "1000 1000\n")
}
