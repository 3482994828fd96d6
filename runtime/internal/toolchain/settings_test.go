//go:build linux

package toolchain

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSettingsComeWithoutCredentials(t *testing.T) {
	cases := map[string]struct{ text, want string }{
		".npmrc": {
			"save-exact=true\n//r.test/:_authToken=CANARY\n; _auth=CANARY\n_password = CANARY\ncache=/mnt/npm\n" +
				"@a:registry=https://me:CANARY@r.test/a/\n@b:registry=https://r.test/CANARY0123456789abcdef/\n" +
				"init-author-name=Ada # CANARY\nhttps-proxy=http://p.test\nprefix=/usr\nkey=\"CANARY\"\n",
			"save-exact=true\n@a:registry=https://r.test/a/\ninit-author-name=Ada\n",
		},
		".config/pip/pip.conf": {
			"[global]\nextra-index-url =\n    https://CANARY@a.test/simple\n    https://b.test/?key=CANARY\n" +
				"password =\n    CANARY\n",
			"[global]\nextra-index-url =\n    https://a.test/simple\n",
		},
		".config/go/env": {"GOFLAGS=-tags=mine\nGOAUTH=CANARY\nGOPROXY=off\n", "GOFLAGS=-tags=mine\nGOPROXY=off\n"},
		".gradle/gradle.properties": {
			"org.gradle.parallel=true\nnexus=CANARY\\\nCANARY\nwork:CANARY\norg.gradle.jvmargs=-Dpassword=CANARY\n",
			"org.gradle.parallel=true\n",
		},
		".cargo/config.toml": {
			"[alias]\nb = 'build' # CANARY\n[registries.work]\ntoken = '''\nCANARY'''\n[env]\nDB = 'CANARY'\n",
			"[alias]\nb = 'build'\n",
		},
		".yarnrc.yml": {"nodeLinker: pnp\nnpmScopes:\n  a:\n    npmAuthToken: CANARY\n", "nodeLinker: pnp\n"},
		".condarc": {
			"channels:\n  - https://c.test/t/CANARY/a\nauto_activate: false\n", "auto_activate: false\n",
		},
		".tool-versions": {"certbot 2.1.0\n", "certbot 2.1.0\n"},
		".bunfig.toml":   {"not toml CANARY", ""},
	}
	for form, save := range map[string]func(string) string{
		"plain":   func(text string) string { return text },
		"Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	} {
		files := map[string]string{}
		for name, c := range cases {
			files[name] = save(c.text)
		}
		owner, home := newHome(t, "", files)
		plan := discover(t, owner)
		for name, c := range cases {
			if got := string(plan.Settings[home+"/"+name]); got != c.want {
				t.Errorf("%s, %s: got %q, want %q", form, name, got, c.want)
			}
		}
	}
}

func TestVariablesComeWithoutCredentials(t *testing.T) {
	owner, home := newHome(t, "~/.odd/shims", map[string]string{".odd/shims/odd": "#!/bin/sh", "hook.js": ""})
	passed := []string{
		"CFLAGS=-O1 -I/usr/include", "NODE_ENV=test", "npm_config_fund=false", "GOCACHE=" + home + "/cache",
		"ODD_ROOT=" + home + "/.odd", "ODD_VERSION=2", "PYTHONPATH=/nowhere", "GOPROXY=https://p.test,direct",
	}
	withheld := []string{
		"CARGO_REGISTRY_TOKEN=x", "UV_INDEX_WORK_PASSWORD=x", "POETRY_HTTP_BASIC_WORK_USERNAME=x", "DATABASE_URL=x",
		"npm_config__auth=x", "MAVEN_OPTS=-Xmx1g -Ddb.password=x", "COREPACK_NPM_TOKEN=x", "MISE_GITHUB_TOKEN=x",
		"NODE_OPTIONS=--require " + home + "/hook.js", "CARGO_HOME=/usr/local/cargo", "APP_VERSION=2",
	}
	owner.Environ = slices.Concat(owner.Environ, passed, withheld)
	env := discover(t, owner).Env
	for _, entry := range slices.Concat(passed, withheld) {
		if slices.Contains(env, entry) != slices.Contains(passed, entry) {
			t.Errorf("%s is wrongly passed or withheld: %q", entry, env)
		}
	}
}

func TestManagersThatNobodyListed(t *testing.T) {
	owner, home := newHome(t, "~/.odd/shims:~/.volta/bin:~/.local/bin:~/apps/zig-0.13", map[string]string{
		".odd/shims/odd":                          "#!/bin/sh\nexec ${0%/shims/*}/sdks/odd/1.2/bin/odd",
		".odd/sdks/odd/1.2/bin/odd":               "#!/bin/sh\necho odd",
		".odd/sdks/odd/1.2/etc/npmrc":             "CANARY",
		".odd/cache/private-1.0/bin/tool":         "CANARY",
		".odd/notes/today":                        "CANARY",
		".volta/bin/volta-shim":                   "#!/bin/sh\nexec ~/.volta/tools/image/node/20.1.0/bin/node",
		".volta/bin/node":                         "-> volta-shim",
		".volta/tools/image/node/20.1.0/bin/node": "#!/bin/sh\necho volta",
		".local/bin/wrapped":                      "#!/bin/sh\nv=3.0; exec \"~/.local/share/wrap/releases/$v/wrapped\"",
		".local/share/wrap/releases/3.0/wrapped":  "#!/bin/sh\necho wrapped",
		".local/bin/deploy":                       "#!/bin/sh\n~/work/deploy ~/.local/share/app/data ~/Documents",
		"work/deploy":                             "#!/bin/sh\necho CANARY",
		".local/share/app/data/file":              "CANARY",
		"Documents/1.0/bin/file":                  "CANARY",
		"apps/zig-0.13/zig":                       "#!/bin/sh\ncat ${0%/*}/lib/std",
		"apps/zig-0.13/lib/std":                   "zig",
	})
	got := inside(t, discover(t, owner), "grep -Rls CANARY "+home+" || true; odd; node; wrapped; zig")
	if want := "odd\nvolta\nwrapped\nzig"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnAgentsEnvironmentChoosesNoMount(t *testing.T) {
	for kind, written := range map[string][2]string{
		"file": {"project/a/b/env/pyvenv.cfg", "home = ~/python/bin\n"},
		"link": {"project/a/b/env", "-> ~/other"},
	} {
		t.Run(kind, func(t *testing.T) {
			owner, home := newHome(t, "", map[string]string{
				"project/node_modules/x/env/pyvenv.cfg": "home = ~/python/bin\n",
				"project/a/b/keep":                      "",
				"other/pyvenv.cfg":                      "home = ~/python/bin\n",
				"other/bin/python":                      "-> ~/python/bin/python3",
				"python/bin/python3":                    "#!/bin/sh",
				"python/lib/python3.13/os.py":           "",
			})
			// A file's time may lag the clock by a tick.
			before := time.Now()
			time.Sleep(20 * time.Millisecond)
			create(t, home, map[string]string{written[0]: written[1]})
			venvs := new(VenvFinder).Find(owner.Folder)
			if !slices.Equal(venvs, []string{home + "/project/a/b/env"}) {
				t.Fatalf("found %q", venvs)
			}
			for since, shown := range map[time.Time]bool{time.Now(): true, before: false} {
				plan, err := owner.Discover(Layout{System: system, Scratch: t.TempDir(), Venvs: venvs, Since: since})
				check(t, err)
				if len(plan.Mounts) > 0 != shown || len(plan.Venvs) != 1 || plan.Venvs[0].Shown != shown {
					t.Errorf("want it shown: %v; the plan has %+v and %+v", shown, plan.Mounts, plan.Venvs)
				}
			}
		})
	}
}

func TestSettingsInUTF16AreLeftOut(t *testing.T) {
	text := "\xff\xfe" + strings.Join(strings.Split("_authToken=CANARY\r\n", ""), "\x00") + "\x00"
	owner, home := newHome(t, "", map[string]string{".npmrc": text})
	if got := discover(t, owner).Settings[home+"/.npmrc"]; len(got) > 0 {
		t.Errorf("the sandbox gets %q", got)
	}
}

func TestHiddenDirectoriesAreNotTakenForManagers(t *testing.T) {
	owner, home := newHome(t, "~/.local/bin:~/.vpn/bin", map[string]string{
		".local/bin/login":   "#!/bin/sh\ncd ~/.tokens && cat default",
		".tokens/default":    "CANARY",
		".tokens/global/key": "CANARY",
		".vpn/bin/vpn":       "#!/bin/sh\necho vpn",
		".vpn/current":       "CANARY",
		".vpn/ssl/me.pem":    "CANARY",
	})
	plan := discover(t, owner)
	if got := inside(t, plan, "grep -Rls CANARY "+home+" || true; vpn"); got != "vpn" {
		t.Errorf("got %q", got)
	}
	for path, text := range plan.Settings {
		if strings.Contains(string(text), "CANARY") {
			t.Errorf("%s is copied", path)
		}
	}
}

func TestVersionFilesAboveAFolderOutsideTheHome(t *testing.T) {
	owner, _ := newHome(t, "", nil)
	work := RealPath(t.TempDir())
	create(t, work, map[string]string{
		".tool-versions": "nodejs 20.1.0\n", "mise.toml": "[env]\nDB = 'CANARY'\n", "app/keep": "",
	})
	owner.Folder = work + "/app"
	plan := discover(t, owner)
	if got := inside(t, plan, "cd "+work+"; ls -A; cat .tool-versions"); got != ".tool-versions\nnodejs 20.1.0" {
		t.Errorf("got %q", got)
	}
}
