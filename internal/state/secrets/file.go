package secrets

import "errors"

func readFile(path string) (map[string]string, error) {
	if path == "" {
		return nil, nil
	}
	return nil, errors.ErrUnsupported
}
