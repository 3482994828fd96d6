package egress

import (
	"archive/zip"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	mavenFile = "~/.m2/settings.xml"
	// superPOM is the project from which all others inherit. It names the default repository.
	superPOM = "org/apache/maven/model/pom-4.0.0.xml"
)

// mavenSettings are the parts of Maven's settings.xml that name repositories. Passwords are not among them.
type mavenSettings struct {
	XMLName  xml.Name       `xml:"settings"`
	Mirrors  []mavenMirror  `xml:"mirrors>mirror"`
	Profiles []mavenProfile `xml:"profiles>profile"`
	Active   []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID       string `xml:"id,omitempty"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  bool   `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID           string            `xml:"id,omitempty"`
	ByDefault    bool              `xml:"activation>activeByDefault"`
	Repositories []mavenRepository `xml:"repositories>repository"`
	Plugins      []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string       `xml:"id"`
	URL       string       `xml:"url"`
	Releases  *mavenPolicy `xml:"releases"`
	Snapshots *mavenPolicy `xml:"snapshots"`
}

type mavenPolicy struct {
	Enabled string `xml:"enabled,omitempty"`
	Update  string `xml:"updatePolicy,omitempty"`
}

var (
	mavenHome     = lazy.Regexp(`(?m)^Maven home: (.+)$`)
	mavenLocalURL = lazy.Regexp(`^(file:|https?://(localhost|127\.0\.0\.1)([:/]|$))`)
	mavenVariable = lazy.Regexp(`\$\{env\.(\w+)\}`)
)

func (r *registries) askMaven(ctx context.Context, owner toolchain.Owner) error {
	files := []string{owner.Getenv("HOME") + "/.m2/settings.xml"}
	var defaults []mavenRepository
	// A project's own wrapper needs no mvn on the PATH, and reads the owner's settings all the same.
	if _, err := owner.LookPath("mvn"); err == nil {
		version, err := output(ctx, owner, nil, "mvn", "--batch-mode", "--version")
		if err != nil {
			return err
		}
		home := mavenHome().FindSubmatch(version)
		if home == nil {
			return errors.New("`mvn --version` printed no home")
		}
		files = append(files, string(home[1])+"/conf/settings.xml")
		defaults = defaultRepositories(owner, string(home[1]))
	}
	// Decoding adds to the lists, and Maven takes the first mirror that fits.
	var settings mavenSettings
	for _, file := range files {
		text := readOwnersText(owner, file)
		if strings.TrimSpace(text) == "" {
			continue
		}
		if err := parseXML(text, &settings); err != nil {
			return fmt.Errorf("%s is not a valid settings file", file) // the parser's error may quote a password
		}
	}
	return r.addMaven(owner, settings, defaults)
}

func (r *registries) addMaven(owner toolchain.Owner, owners mavenSettings, defaults []mavenRepository) error {
	add := func(address string) string {
		return r.add(mavenVariable().ReplaceAllStringFunc(address, func(variable string) string {
			return owner.Getenv(mavenVariable().FindStringSubmatch(variable)[1])
		}))
	}
	var inside mavenSettings
	for _, mirror := range owners.Mirrors {
		if mirror.Blocked {
			mirror.URL = "http://0.0.0.0/" // as in Maven's own settings
		} else {
			mirror.URL = add(mirror.URL)
		}
		if mirror.URL != "" {
			inside.Mirrors = append(inside.Mirrors, mirror)
		}
	}
	addAll := func(repositories []mavenRepository) (kept []mavenRepository) {
		for _, repository := range repositories {
			if slices.ContainsFunc(inside.Mirrors, repository.mirroredBy) {
				repository.URL = "https://mirrored.invalid/" // Maven never goes there
			} else {
				repository.URL = add(repository.URL)
			}
			if repository.URL != "" {
				kept = append(kept, repository)
			}
		}
		return kept
	}
	for _, profile := range owners.Profiles {
		if !profile.ByDefault && !slices.Contains(owners.Active, profile.ID) {
			continue
		}
		profile.Repositories = addAll(profile.Repositories)
		profile.Plugins = addAll(profile.Plugins)
		inside.Profiles = append(inside.Profiles, profile)
		inside.Active = append(inside.Active, profile.ID)
		defaults = slices.DeleteFunc(defaults, func(usual mavenRepository) bool {
			replaces := func(other mavenRepository) bool { return other.ID == usual.ID }
			return slices.ContainsFunc(profile.Repositories, replaces) && slices.ContainsFunc(profile.Plugins, replaces)
		})
	}
	configured := len(r.hosts) > 0
	addAll(defaults)
	if !configured {
		return nil
	}
	content, err := xml.MarshalIndent(inside, "", "  ")
	r.files = map[string][]byte{mavenFile: content}
	return err
}

// mirroredBy reads a mirrorOf list.
func (r mavenRepository) mirroredBy(mirror mavenMirror) bool {
	mirrored := false
	for item := range strings.SplitSeq(mirror.MirrorOf, ",") {
		switch strings.TrimSpace(item) {
		case "!" + r.ID:
			return false
		case r.ID:
			return true
		case "*":
			mirrored = true
		case "external:*":
			mirrored = mirrored || !mavenLocalURL().MatchString(r.URL)
		}
	}
	return mirrored
}

// defaultRepositories reads the super POM from Maven's own libraries. Maven 4 names
// its default repository in its settings instead.
func defaultRepositories(owner toolchain.Owner, home string) []mavenRepository {
	jars, _ := fs.Glob(os.DirFS(home), "lib/maven-model-builder*.jar") // the pattern is well formed
	if len(jars) == 0 {
		return nil
	}
	path, err := owner.Resolve(filepath.Join(home, jars[0]))
	if err != nil {
		return nil
	}
	jar, err := zip.OpenReader(path)
	if err != nil {
		return nil
	}
	defer jar.Close()
	var project struct {
		Repositories []mavenRepository `xml:"repositories>repository"`
	}
	content, _ := fs.ReadFile(jar, superPOM)
	if err := parseXML(string(content), &project); err != nil {
		return nil
	}
	return project.Repositories
}

func parseXML(text string, into any) error {
	decoder := xml.NewDecoder(strings.NewReader(text))
	// The text is in UTF-8 by now, whatever it declares.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	return decoder.Decode(into)
}
