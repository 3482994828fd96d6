//go:build linux

package bench

import (
	"fmt"
	"os/exec"
)

// build is a real tool's work from clean. All that it reads and writes, its cache too, is in the folder.
type build struct {
	work, tool string
	// prepare makes the project, natively. The rest run in it.
	prepare, clean, run string
	// check prints "ok" if the real directory holds what the build should have made.
	check  string
	rounds int
}

var builds = []build{{
	work: "npm ci, offline", tool: "npm", rounds: 7,
	prepare: `echo '{}' > package.json && echo node_modules > .gitignore && ` +
		`npm install --silent --cache .cache --no-audit --ignore-scripts --omit-lockfile-registry-resolved=false ` +
		`eslint@9.39.1 express@4.21.2`,
	clean: "rm -rf node_modules",
	run:   "npm ci --offline --silent --cache .cache --no-audit --ignore-scripts",
	check: `node -e 'require("express"); require("eslint"); console.log("ok")'`,
}, {
	work: "A clean go build", tool: "go", rounds: 3,
	prepare: `root=$(go env GOROOT) && cp -RL "$root/src" "$root/VERSION" "$root/go.env" . && chmod -R u+w . && ` +
		`ln -s "$root/pkg" pkg && printf '.cache\ngofmt.out\n' > .gitignore`,
	clean: "rm -rf .cache gofmt.out",
	run:   `GOROOT=$PWD GOCACHE=$PWD/.cache GOFLAGS= CGO_ENABLED=0 go build -buildvcs=false -o gofmt.out cmd/gofmt`,
	check: `echo 'package ok' | ./gofmt.out | cut -d' ' -f2`,
}, {
	work: "A clean cargo build", tool: "cargo", rounds: 5,
	prepare: `echo target > .gitignore && printf '[workspace]\nresolver = "2"\nmembers = ["c*"]\n' > Cargo.toml && ` +
		`for c in {1..8}; do mkdir -p c$c/src && ` +
		`printf '[package]\nname = "c%s"\nversion = "0.1.0"\nedition = "2021"\n' $c > c$c/Cargo.toml && ` +
		`for m in {1..20}; do echo "mod m$m { #[derive(Debug, Clone, Default, PartialEq, Eq, Hash)] ` +
		`pub struct S(Vec<String>, [u8; $m]); pub fn f() -> usize { ` +
		`std::collections::HashSet::from([S::default()]).len() } }"; done > c$c/src/main.rs && ` +
		`echo "fn main() { if $(printf 'm%s::f() + ' {1..20}) 0 == 20 { println!(\"ok\") } }" >> c$c/src/main.rs; done`,
	clean: "rm -rf target",
	run:   "cargo build --offline --quiet",
	check: "target/debug/c8",
}}

// builds times installs and compilers, of those that this machine has. A quick run has no time for them.
func (b *bench) builds() error {
	for _, build := range builds {
		if _, err := exec.LookPath(build.tool); err != nil || b.quick {
			b.say("  %s: left out", build.work)
			continue
		}
		if err := b.raceBuild(build); err != nil {
			return fmt.Errorf("%s: %w", build.work, err)
		}
	}
	return nil
}

func (b *bench) raceBuild(build build) error {
	defer b.cleanUpTo(len(b.cleanups))
	relay, err := b.relay()
	if err != nil {
		return err
	}
	if _, err := b.shell(b.scratch, `mkdir "$1" && cd "$1" && git init -q && `+build.prepare, build.tool); err != nil {
		return err
	}
	ours, native, err := b.sharedAndNative(relay, b.path(build.tool))
	if err != nil {
		return err
	}
	builder := func(w workplace) contender {
		step := func(script string) func(int) error {
			return func(int) error {
				_, err := w.shell(script)
				return err
			}
		}
		return contender{name: w.name, before: step(build.clean), do: step(build.run),
			after: func(int) error { return b.expect(w, build.check, "ok") }}
	}
	_, err = b.compare(build.work, 1.15, 1, build.rounds, builder(ours), builder(native))
	return err
}
