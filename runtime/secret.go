package runtime

import "strings"

// Secret is a credential that commands can use but not read. They find a placeholder in the variable
// Name, and the proxy swaps it for Value in the headers of requests to Hosts.
type Secret struct {
	Name string
	// Hosts are written as in Config.AllowHosts, and are allowed too. The port is 443 unless one is given.
	Hosts []string
	Value string `json:"-"`
}

// String returns the secret as the option --secret takes it, without its value.
func (s Secret) String() string { return s.Name + "@" + strings.Join(s.Hosts, ",") }

// GoString keeps the value out of what %#v prints.
func (s Secret) GoString() string { return s.String() }

// SecretUse is one request in which the proxy swapped a placeholder for its value.
type SecretUse struct {
	// Name is the secret's, and Host has a port.
	Name, Host string
	// Method and Path are the command's own text. Path has no query, and is cut at 256 bytes.
	Method, Path string
}
