package supaauth

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const sessionVersion = 1

// session is the stored form of a sign-in.
type session struct {
	Version      int    `json:"version"`
	RefreshToken string `json:"refresh_token"`
	grant
}

// loadSession reads what save wrote, or what a person put there to begin with.
func loadSession(path string) (session, error) {
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxSession) {
		return session{}, fmt.Errorf("the refresh token file %s must be an ordinary file of at most 1 MiB", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return session{}, fmt.Errorf("read the refresh token file: %w", err)
	}
	stored := session{RefreshToken: trim(data)}
	if strings.HasPrefix(stored.RefreshToken, "{") {
		var given struct {
			Version      int    `json:"version"`
			RefreshToken string `json:"refresh_token"`
		}
		object := []byte(stored.RefreshToken)
		_ = json.Unmarshal(object, &given) // broken JSON yields no token
		if given.Version > sessionVersion {
			return session{}, fmt.Errorf("%s has format version %d, which is newer than this Towline; upgrade Towline",
				path, given.Version)
		}
		err := json.Unmarshal(object, &stored)
		if err != nil || given.Version != sessionVersion {
			stored = session{RefreshToken: given.RefreshToken} // the rest only saves a refresh
		}
	}
	if !oneToken().MatchString(stored.RefreshToken) {
		return session{}, fmt.Errorf(`%s must hold one refresh token, or a JSON object with "refresh_token"`, path)
	}
	return stored, nil
}

func (s session) save(path string) error {
	s.Version = sessionVersion
	if err := statefile.Save(path, s); err != nil {
		return fmt.Errorf("save the refresh token, which changes at each use: %w", err)
	}
	return nil
}
