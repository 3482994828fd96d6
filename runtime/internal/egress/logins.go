package egress

import (
	"fmt"
	"strings"
)

// Logins returns settings for git and npm, which take no credential from a variable by themselves. With
// them, each offers a host the placeholder of its secret. A host with several different secrets is left out.
func (s *Settings) Logins() (gitconfig, npmrc []byte) {
	done := map[pattern]bool{}
	for _, secret := range s.secrets {
		for _, host := range secret.hosts {
			if done[host] || !s.isOnlySecret(secret, host) {
				continue
			}
			done[host] = true
			for _, address := range host.urls() {
				// Hosts that take a token as the password want some user name, and git prefers one in the remote's URL.
				gitconfig = fmt.Appendf(gitconfig, "[credential %q]\n\tusername = x-access-token\n"+
					"\thelper = \"!answer() { echo password=%s; }; answer\"\n", address, secret.placeholder)
				if rest, found := strings.CutPrefix(address, "https:"); found && !host.subdomains {
					npmrc = fmt.Appendf(npmrc, "%s/:_authToken=%s\n", rest, secret.placeholder)
				}
			}
		}
	}
	return gitconfig, npmrc
}

func (s *Settings) isOnlySecret(candidate secret, host pattern) bool {
	for _, other := range s.secrets {
		if other.value != candidate.value && other.goesTo(host.target) {
			return false
		}
	}
	return true
}

// urls lists the ways in which a remote or a registry may name the host of a secret.
func (p pattern) urls() []string {
	names := []string{strings.TrimSuffix(p.String(), ":443")}
	if p.isForwarded() {
		names = []string{target{"localhost", p.port}.String(), target{"127.0.0.1", p.port}.String()}
	}
	var urls []string
	for _, name := range names {
		urls = append(urls, "https://"+name)
		if p.isLoopback() {
			urls = append(urls, "http://"+name)
		}
	}
	return urls
}
