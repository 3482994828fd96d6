// Package secrets finds the values of the options --secret and --env, in the owner's environment and in
// the file that --secrets-file names. No error quotes a value.
package secrets

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/towline-dev/towline/runtime"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Parse reads NAME@HOST[,HOST]. The secret has no value yet, and package runtime checks its hosts.
func Parse(option string) (runtime.Secret, error) {
	name, hosts, found := strings.Cut(strings.TrimSpace(option), "@")
	if !found || !variableName.MatchString(name) {
		// The owner may have written the value here.
		return runtime.Secret{}, errors.New("--secret takes NAME@HOST, as in API_KEY@api.example.com, where NAME " +
			"is a variable of your environment or of --secrets-file, and never the value itself")
	}
	secret := runtime.Secret{Name: name}
	for host := range strings.SplitSeq(hosts, ",") {
		secret.Hosts = append(secret.Hosts, strings.TrimSpace(host))
	}
	return secret, nil
}

// Resolve returns the secrets that the --secret options name, and the --env options with the value of each
// bare NAME that file holds. The file, which may be "", comes before this process's environment.
// Options that name one secret are merged.
func Resolve(secretOptions, envOptions []string, file string) (found []runtime.Secret, env []string, err error) {
	values, err := readFile(file)
	if err != nil {
		return nil, nil, fmt.Errorf("--secrets-file %s: %w", file, err)
	}
	for _, option := range secretOptions {
		secret, err := Parse(option)
		if err != nil {
			return nil, nil, err
		}
		earlier := slices.IndexFunc(found, func(other runtime.Secret) bool { return other.Name == secret.Name })
		if earlier >= 0 {
			found[earlier].Hosts = append(found[earlier].Hosts, secret.Hosts...)
			continue
		}
		value, known := values[secret.Name]
		if !known {
			value, known = os.LookupEnv(secret.Name)
		}
		if !known {
			return nil, nil, errNoValue(secret.Name, file)
		}
		secret.Value = value
		found = append(found, secret)
	}
	for _, option := range envOptions {
		if value, known := values[option]; known {
			option += "=" + value
		}
		env = append(env, option)
	}
	return found, env, nil
}

func errNoValue(name, file string) error {
	if file == "" {
		return fmt.Errorf("--secret %s: the daemon's environment has no such variable; export it before the "+
			"daemon starts, or put it in a file and name that with --secrets-file", name)
	}
	return fmt.Errorf("--secret %s: neither %s nor the daemon's environment has that variable", name, file)
}
