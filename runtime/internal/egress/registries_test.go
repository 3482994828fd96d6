//go:build linux

package egress

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// ownerWith has these files in their home, and only its bin on their PATH.
func ownerWith(t *testing.T, files map[string]string) toolchain.Owner {
	home := t.TempDir()
	for name, content := range files {
		writeFile(t, home+"/"+name, content)
	}
	return toolchain.Owner{Environ: []string{"HOME=" + home, "PATH=" + home + "/bin"}}
}

func TestTheStartSaysWhichRegistriesWillBeRefused(t *testing.T) {
	index := startHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		downloads := map[string]string{"/a/config.json": "files.test", "/b/config.json": "127.0.0.1:5432"}
		fmt.Fprintf(w, `{"dl":"https://%s/{crate}"}`, downloads[r.URL.Path])
	})
	owner := ownerWith(t, map[string]string{"bin/cargo": "", ".cargo/config.toml": "\ufeff" + `
		source.crates-io.replace-with = "first"
		source.first.replace-with = "a"
		source.unused.registry = "sparse+https://unused.test/"
		registries.a = { index = "sparse+http://me:CANARY@index.test/a/", token = "CANARY" }
		registries.b.index = "sparse+http://index.test/b/"
		registries.corp.index = "sparse+https://corp.test/"`})
	network := &fakeNetwork{
		names:   map[string][]string{"index.test": {public}, "files.test": {public}, "corp.test": {"10.0.0.7"}},
		servers: map[string]string{public + ":80": index},
	}
	p := newProxy(t, Config{Registries: true, Owner: owner}, network)
	p.SurveyRegistries(t.Context(), owner)
	if got, want := p.Allowed(), []string{"index.test:80", "files.test:443"}; !slices.Equal(got, want) {
		t.Errorf("allowed %v, want %v", got, want)
	}
	seen := strings.Join(p.Notes(), "\n") + string(p.Files()[cargoFile])
	for _, want := range []string{
		"corp.test:443 will be refused", "--allow-host 10.0.0.7:443", "--allow-host 127.0.0.1:5432",
		"replace-with = 'a'", "sparse+http://index.test/a/",
	} {
		if !strings.Contains(seen, want) || strings.Contains(seen, "CANARY") {
			t.Errorf("want %q and no credential in:\n%s", want, seen)
		}
	}
}

func TestMavenSettings(t *testing.T) {
	const profiles = `<profiles>
		<profile><id>on</id><properties><key>CANARY</key></properties><repositories>
			<repository><id>own</id><url>https://me:CANARY@own.test/</url></repository>
			<repository><id>other</id><url>https://other.test/</url></repository>
			<repository><id>near</id><url>http://localhost:8081/</url></repository>
		</repositories></profile>
		<profile><id>off</id><repositories><repository><id>own</id><url>https://off.test/</url></repository>
		</repositories></profile>
		</profiles><activeProfiles><activeProfile>on</activeProfile></activeProfiles>`
	owner := ownerWith(t, map[string]string{".m2/settings.xml": `<?xml version="1.0" encoding="ISO-8859-1"?>
		<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- caf` + "\xe9" + ` --><mirrors>
		<mirror><mirrorOf>external:*, !own</mirrorOf><url>https://${env.MIRROR}/all</url></mirror>
		<mirror><mirrorOf>old</mirrorOf><url>http://blocked.test/</url><blocked>true</blocked></mirror>
		</mirrors>` + profiles + `</settings>`})
	owner.Environ = append(owner.Environ, "MIRROR=mirror.test")
	p := newProxy(t, Config{Registries: true, Owner: owner}, &fakeNetwork{})
	want := []string{"mirror.test:443", "own.test:443", "localhost:8081"}
	if got := p.Allowed(); !slices.Equal(got, want) {
		t.Errorf("allowed %v, want %v", got, want)
	}
	if file := string(p.Files()[mavenFile]); strings.Contains(file, "CANARY") || !strings.Contains(file, "own.test") {
		t.Errorf("the sandbox gets:\n%s", file)
	}

	broken := ownerWith(t, map[string]string{".m2/settings.xml": "<settings><CANARY></settings>"})
	_, err := New(t.Context(), Config{Registries: true, Owner: broken})
	if err == nil || !strings.Contains(err.Error(), "not a valid settings") || strings.Contains(err.Error(), "CANARY") {
		t.Errorf("a broken file gave %v", err)
	}
}

// Neither tool connects to anything but the loopback proxy that cargo is given.
func TestDefaultRegistriesComeFromTheTools(t *testing.T) {
	testenv.Need(t, "mvn", "rustc")
	root, err := exec.Command("rustc", "--print", "sysroot").Output()
	check(t, err)
	path := filepath.Join(strings.TrimSpace(string(root)), "bin") + ":" + os.Getenv("PATH")
	owner := toolchain.Owner{Environ: []string{"HOME=" + t.TempDir(), "PATH=" + path}}
	var cargo, maven registries
	check(t, cargo.askCargo(t.Context(), owner))
	check(t, maven.askMaven(t.Context(), owner))
	for name, found := range map[string]registries{"crates": cargo, "maven": maven} {
		if len(found.hosts) != 1 || !strings.Contains(found.hosts[0].host, name) || found.files != nil {
			t.Errorf("%s: %+v", name, found)
		}
	}
}
