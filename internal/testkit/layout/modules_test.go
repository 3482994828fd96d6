package layout

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// gatewayOnly lists the libraries that only a server's operator should have to trust.
var gatewayOnly = []string{
	"github.com/jackc", "github.com/minio", "github.com/gomodule/redigo", "github.com/prometheus",
	"connectrpc.com", "google.golang.org", module + "cmd/towline-gateway",
}

// linkedBy lists the packages that the given ones bring into a Linux program.
func linkedBy(t *testing.T, patterns ...string) []string {
	root, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	list := exec.Command("go", append([]string{"list", "-deps"}, patterns...)...)
	list.Dir, list.Env, list.Stderr = root, append(os.Environ(), "GOOS=linux"), os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(output))
}

func TestOnlyTheGatewayLinksItsLibraries(t *testing.T) {
	gateway := linkedBy(t, "./cmd/towline-gateway")
	others := linkedBy(t, "./cmd/towline", "./agentlink/...")
	for _, library := range gatewayOnly {
		isPart := func(pkg string) bool { return within(pkg, library) }
		if !slices.ContainsFunc(gateway, isPart) {
			t.Errorf("the gateway does not link %s, so the list is out of date", library)
		}
		if i := slices.IndexFunc(others, isPart); i >= 0 {
			t.Errorf("towline or agentlink links %s", others[i])
		}
	}
}
