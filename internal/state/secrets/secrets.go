// Package secrets finds the values of the options --secret and --env, in the owner's environment and in
// the file that --secrets-file names. No error quotes a value.
package secrets

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/runtime"
)

var variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Parse reads NAME@HOST[,HOST]. The secret has no value yet, and package runtime checks its hosts.
func Parse(option string) (runtime.Secret, error) {
	name, hosts, found := strings.Cut(strings.TrimSpace(option), "@")
	if !found || !variableName().MatchString(name) {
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

// ErrNoValue marks a secret that neither the file nor the lookup has.
var ErrNoValue = errors.New("it has no value")

// File is a secrets file as it was when it was read. The zero File has no variables.
type File struct {
	Path      string
	variables dotenv
}

// Read reads the file at path, which may be "".
func Read(path string) (File, error) {
	variables, err := readFile(path)
	if err != nil {
		return File{}, fmt.Errorf("--secrets-file %s: %w", path, err)
	}
	return File{path, variables}, nil
}

// Resolve returns the secrets that the --secret options name, and the --env options with the value of each
// bare NAME that is known. The file comes before lookup, which is like os.LookupEnv.
// Options that name one secret are merged.
func (f File) Resolve(
	secretOptions, envOptions []string, lookup func(string) (string, bool),
) (found []runtime.Secret, env []string, err error) {
	valueOf := func(name string) (string, bool, error) {
		value, known, err := f.variables.lookup(name)
		if err != nil {
			return "", false, fmt.Errorf("--secrets-file %s: %w", f.Path, err)
		}
		if !known {
			value, known = lookup(name)
		}
		return value, known, nil
	}
	found, err = parseAll(secretOptions)
	if err != nil {
		return nil, nil, err
	}
	for i, secret := range found {
		value, known, err := valueOf(secret.Name)
		if err != nil {
			return nil, nil, err
		}
		if !known {
			return nil, nil, fmt.Errorf("--secret %s: %w; export %[1]s, or put it in --secrets-file",
				secret.Name, ErrNoValue)
		}
		found[i].Value = value
	}
	for _, option := range envOptions {
		value, known, err := valueOf(option)
		if err != nil {
			return nil, nil, err
		}
		if known && variableName().MatchString(option) {
			option += "=" + value
		}
		env = append(env, option)
	}
	return found, env, nil
}

func parseAll(options []string) (secrets []runtime.Secret, err error) {
	for _, option := range options {
		secret, err := Parse(option)
		if err != nil {
			return nil, err
		}
		earlier := slices.IndexFunc(secrets, func(other runtime.Secret) bool { return other.Name == secret.Name })
		if earlier < 0 {
			secrets = append(secrets, secret)
			continue
		}
		secrets[earlier].Hosts = append(secrets[earlier].Hosts, secret.Hosts...)
	}
	return secrets, nil
}
