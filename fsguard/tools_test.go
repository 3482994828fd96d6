//go:build linux

package fsguard_test

import (
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const posixVariable = "FSGUARD_TEST_POSIX"

var posixSkips = map[string]string{
	"XAttr":               "extended attributes are not offered: the kernel would ask for one before every write",
	"XAttrLarge":          "as XAttr",
	"Tmpfile":             "O_TMPFILE is not offered, and programs fall back to a named file",
	"FcntlFlockLocksFile": "it wants a process's own POSIX locks to conflict, which they do not on a plain folder either",
}

// TestPOSIX runs go-fuse's conformance tests in a child, since the serving process
// must not use its own mount.
func TestPOSIX(t *testing.T) {
	if dir := os.Getenv(posixVariable); dir != "" {
		for _, name := range slices.Sorted(maps.Keys(posixtest.All)) {
			t.Run(name, func(t *testing.T) {
				if reason := posixSkips[name]; reason != "" {
					t.Skip(reason)
				}
				check(t, os.Mkdir(dir+"/"+name, 0o755))
				posixtest.All[name](t, dir+"/"+name)
			})
		}
		return
	}
	t.Parallel()
	b := newBench(t, nil)
	command, out := b.start(posixVariable + "=$PWD " + must(os.Executable()) + " -test.v -test.run '^TestPOSIX$'")
	equal(t, "tests passed in\n"+out, strings.Count(out, "--- PASS: TestPOSIX/"), len(posixtest.All)-len(posixSkips))
	equal(t, "state", must(command.Commit()).State, fsguard.Committed)
}

// describeTree prints all that a tool could tell about a tree, but for times.
const describeTree = `find . -type d -printf '%p %m\n' -o -printf '%p %y %m %s %l\n' | sort; find . -type f -readable -print0 | sort -z | xargs -0r cksum`

// TestToolsMatchAPlainFolder runs each step as a command, and in a plain directory.
func TestToolsMatchAPlainFolder(t *testing.T) {
	for name, test := range map[string]struct {
		needs   string
		content files
		steps   []string
		// unrepeatable means that the tool writes its location or the time into files.
		unrepeatable bool
	}{
		"directory rename": {"python3", files{"d/1": "1", "d/2": "2", "d/s/3": "3"}, list(
			`echo edit >> d/1; python3 -c "import os; os.rename('d', 'e')"; mkdir d; ls d e`,
			`mv e/s d; rm -r e; mkdir e; ls e; mv d e/d; cat e/d/s/3`, `rm -r e; echo file > e`, `rm e; mkdir e; ln -s x e/l`), false},
		"exchange": {"python3", files{"d/1": "1", "f": "f"}, list(
			`python3 -c "import ctypes; assert ctypes.CDLL(None).renameat2(-100, b'd', -100, b'f', 2) == 0"; cat d f/1`, `cat d f/1`), false},
		"hard links": {"ln", files{"a": "1"}, list(
			`ln a b; echo 2 >> b; cat a; stat -c %h a; test a -ef b`, `echo 3 >> a; cat b; chmod 600 b; test a -ef b`, `rm a; cat b`), false},
		"open then unlink": {"cat", files{"a": "old", "b": "old", "c": "old"}, list(
			`exec 3< a 4< b 5<> c 6<> t; rm a c t; echo new > n; mv n b; echo x >&5; echo y >&6; cat <&3; cat <&4; cat /dev/fd/5 /dev/fd/6`), false},
		"names": {"touch", nil, list(
			`touch .wh.a $'line\nbreak' $'\xff\xfe' ' ' ./-x 'a%2Fb' 'a\b' '*' journal $(printf 'n%.0s' {1..255})`, `rm .wh.a; mv $'\xff\xfe' $'\xfd'`), false},
		"modes and times": {"stat", files{"d/f": "f", "t/f": "f"}, list(
			`chmod 0 d/f; mkdir -m 555 ro; chmod 500 d; touch -d @1000000000.5 t/f t; mkdir n; touch n/f; touch -d @5 n`,
			`stat -c '%n %.1Y' t t/f n; chmod 700 d; chmod 640 d/f; cat d/f; stat -f -c %l .`), false},
		"fifo, socket, lock": {"python3", nil, list(
			`mkfifo p; echo through > p & cat p; wait; touch l; flock l flock -n l true || echo locked
			python3 -c "
import socket
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind('s'); server.listen(); client.connect('s')"`, `echo again > p & cat p; wait; rm s`), false},
		"tar": {"tar", files{"src/a": "a", "src/d/b": "b"}, list(
			`ln src/a src/hard; ln -s ../a src/d/soft; touch -d @9 src/a src/d; chmod 555 src/d; tar -C src -cf $ROOT/x.tar .; mkdir out; tar -C out -xf $ROOT/x.tar`,
			`tar -C out -df $ROOT/x.tar; stat -c '%Y' out/a out/d; test out/a -ef out/hard`), false},
		"make": {"make", files{"Makefile": "out: in\n\tcp in out\n", "in": "1"}, list(
			`unset MAKELEVEL MAKEFLAGS; make; make; touch -d @9 out; make; make -q`), false},
		"sqlite": {"sqlite3", nil, list(
			`sqlite3 db 'pragma journal_mode=wal; create table t(x)'`,
			`for w in 1 2; do (echo .timeout 60000; echo 'pragma synchronous=off;'; seq -f 'insert into t values(%g);' 500) | sqlite3 db & done; wait`,
			`sqlite3 db 'select count(*) from t; pragma integrity_check'`), true},
		"go build": {"go", files{"go.mod": "module m\n", "main.go": "package main\nfunc main() { println(1) }\n"}, list(
			`go build; ./m`, `sed -i s/1/2/ main.go; go build; ./m`), true},
		"venv": {"python3", nil, list(
			`python3 -m venv --without-pip v; echo 'print(7)' > $(echo v/lib/python*/site-packages)/m.py`, `v/bin/python -c 'import m'`), true},
		"npm": {"npm", files{"package.json": "{}", "package/package.json": `{"name":"p","version":"1.0.0"}`, "package/index.js": "console.log(7)"}, list(
			`mkdir -p $ROOT/p; cp -r package $ROOT/p; (cd $ROOT/p; mkdir -p package/secrets; echo k | tee package/a.key > package/secrets/s; tar -czf - package) > p.tgz`,
			npmInstall, npmInstall+`; node -e "require('p')"; cat node_modules/p/a.key node_modules/p/secrets/s`), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, test.needs)
			b := newBench(t, test.content)
			plain := b.root + "/plain"
			b.owner("cp -a . " + plain)
			for _, step := range test.steps {
				b.expect(step, b.shellIn(plain, step))
				b.hasChanges()
				want := b.shellIn(plain, describeTree)
				if test.unrepeatable {
					want = b.owner(describeTree)
				}
				equal(t, "the folder after "+step, b.owner(describeTree), want)
				b.expect(describeTree, want)
			}
		})
	}
}

const npmInstall = `npm install --silent --offline --no-audit --no-fund --no-update-notifier --cache $ROOT/cache ./p.tgz`

func TestDatabaseOpenOnTheHostIsSetAside(t *testing.T) {
	testenv.Need(t, "sqlite3")
	b := newBench(t, nil)
	host := exec.Command("sqlite3", b.folder+"/db")
	input := must(host.StdinPipe())
	check(t, host.Start())
	defer input.Close()
	must(io.WriteString(input, "pragma journal_mode=wal; create table t(x);\n.shell touch "+b.root+"/ready\n"))
	b.awaitFile("ready")
	outcome := b.run(`sqlite3 db "insert into t values('agent')"`)
	equal(t, "state", outcome.State, fsguard.SetAside)
	must(io.WriteString(input, "insert into t values('host');\n"))
	input.Close()
	check(t, host.Wait())
	equal(t, "the host's rows", b.owner("sqlite3 db 'select x from t'"), "host\n")
	b.expect("sqlite3 db 'select x from t'", "host\n")
}
