//go:build linux

package gateway

import (
	"archive/tar"
	"encoding/binary"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.yaml.in/yaml/v3"

	"github.com/towline-dev/towline/api"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/protocol"
)

// probe is a request that names alice's SESSION, CODEBASE or SNAPSHOT wherever its route can,
// and what it should get from another user and from alice's viewer.
type probe struct{ query, body, other, viewer string }

const (
	fine   = ""
	absent = "not_found"
	denied = "permission_denied"

	inSession  = `{"sandbox_id":"SESSION"}`
	ofSnapshot = `{"snapshot_id":"SNAPSHOT"}`
	onFile     = `{"sandbox_id":"SESSION","path":"file"}`
	inQuery    = "?sandbox_id=SESSION&path=file"
	aCommand   = `{"sandbox_id":"SESSION","command":"rm file"}`
)

var restProbes = map[string]probe{
	"GET /metrics":                      {other: denied, viewer: denied},
	"POST /api/v1/auth/token":           {body: `{"user_id":"alice"}`, other: denied, viewer: denied},
	"POST /api/v1/sandbox/acquire":      {body: `{"codebase_id":"CODEBASE"}`, other: absent, viewer: denied},
	"POST /api/v1/sandbox/release":      {body: inSession, other: absent, viewer: denied},
	"POST /api/v1/pairings":             {body: `{"url":"ws://127.0.0.1:1","key":"k"}`, other: denied, viewer: denied},
	"GET /api/v1/sandbox/stats":         {},
	"GET /api/v1/sessions":              {},
	"POST /api/v1/sessions":             {body: `{"user_id":"alice"}`, other: denied, viewer: denied},
	"POST /api/v1/sessions/import":      {other: "bad_request", viewer: denied},
	"GET /api/v1/sessions/{id}":         {other: absent},
	"DELETE /api/v1/sessions/{id}":      {other: absent, viewer: denied},
	"POST /api/v1/sessions/{id}/pause":  {other: absent, viewer: denied},
	"POST /api/v1/sessions/{id}/resume": {other: absent, viewer: denied},
	"GET /api/v1/sessions/{id}/export":  {other: absent, viewer: denied},
	"POST /api/v1/sessions/{id}/call":   {body: `{"type":"fs.remove","path":"file"}`, other: absent, viewer: denied},
	"POST /api/v1/execute":              {body: aCommand, other: absent, viewer: denied},
	"GET /api/v1/files":                 {query: inQuery, other: absent},
	"PUT /api/v1/files":                 {query: inQuery, other: absent, viewer: denied},
	"DELETE /api/v1/files":              {query: inQuery, other: absent, viewer: denied},
	"GET /api/v1/codebases":             {},
	"POST /api/v1/codebases":            {other: "bad_request", viewer: denied},
	"GET /api/v1/codebases/{id}":        {other: absent},
	"DELETE /api/v1/codebases/{id}":     {other: absent, viewer: denied},

	"POST /api/v1/sessions/{id}/snapshots": {other: absent, viewer: denied},
	"GET /api/v1/sessions/{id}/snapshots":  {},
	"POST /api/v1/sessions/{id}/restore":   {body: ofSnapshot, other: absent, viewer: denied},
	"GET /api/v1/snapshots":                {},
	"GET /api/v1/snapshots/{id}":           {other: absent},
	"DELETE /api/v1/snapshots/{id}":        {other: absent, viewer: denied},
}

var rpcProbes = map[string]probe{
	"IssueToken":     restProbes["POST /api/v1/auth/token"],
	"Acquire":        restProbes["POST /api/v1/sandbox/acquire"],
	"Release":        {body: inSession, other: absent, viewer: denied},
	"GetStats":       {body: "{}"},
	"ListSessions":   {body: "{}"},
	"GetSession":     {body: inSession, other: absent},
	"PauseSession":   {body: inSession, other: absent, viewer: denied},
	"ResumeSession":  {body: inSession, other: absent, viewer: denied},
	"ExportSession":  {body: inSession, other: absent, viewer: denied},
	"ImportSession":  {body: "{}", other: "bad_request", viewer: denied},
	"Execute":        {body: aCommand, other: absent, viewer: denied},
	"ExecuteStream":  {body: aCommand, other: absent, viewer: denied},
	"Call":           {body: `{"sandbox_id":"SESSION","request_json":"{\"type\":\"shell.open\"}"}`, other: absent, viewer: denied},
	"ReadFile":       {body: onFile, other: absent},
	"ListFiles":      {body: inSession, other: absent},
	"WriteFile":      {body: `{"file":` + onFile + `}`, other: absent, viewer: denied},
	"DeleteFile":     {body: onFile, other: absent, viewer: denied},
	"CreateCodebase": {body: "{}", other: "bad_request", viewer: denied},
	"ListCodebases":  {body: "{}"},
	"GetCodebase":    {body: `{"codebase_id":"CODEBASE"}`, other: absent},
	"DeleteCodebase": {body: `{"codebase_id":"CODEBASE"}`, other: absent, viewer: denied},

	"MintPairing":     restProbes["POST /api/v1/pairings"],
	"TakeSnapshot":    {body: inSession, other: absent, viewer: denied},
	"ListSnapshots":   {body: inSession},
	"GetSnapshot":     {body: ofSnapshot, other: absent},
	"DeleteSnapshot":  {body: ofSnapshot, other: absent, viewer: denied},
	"RestoreSnapshot": {body: `{"sandbox_id":"SESSION","snapshot_id":"SNAPSHOT"}`, other: absent, viewer: denied},
}

func badTokens(t *testing.T) map[string]string {
	sign := func(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
		claims := jwt.MapClaims{"sub": "alice", "role": "admin", "aud": "towline-gateway", "exp": time.Now().Add(time.Hour).Unix()}
		maps.Copy(claims, changes)
		maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
		token, err := jwt.NewWithClaims(method, claims).SignedString(key)
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	hs256, key := jwt.SigningMethodHS256, []byte(secret)
	good := sign(hs256, key, nil)
	if _, err := (auth.Authority{Secret: key}).Verify(good); err != nil {
		t.Fatalf("the token that these spoil is no good itself: %v", err)
	}
	return map[string]string{
		"missing":          "",
		"expired":          sign(hs256, key, jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()}),
		"everlasting":      sign(hs256, key, jwt.MapClaims{"exp": nil}),
		"unsigned":         sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil),
		"stripped":         good[:strings.LastIndex(good, ".")+1],
		"forged":           sign(hs256, []byte("another secret"), nil),
		"other algorithm":  sign(jwt.SigningMethodHS512, key, nil),
		"another audience": sign(hs256, key, jwt.MapClaims{"aud": "authenticated"}),
		"nobody's":         sign(hs256, key, jwt.MapClaims{"sub": nil}),
		"unknown role":     sign(hs256, key, jwt.MapClaims{"role": "root"}),
	}
}

func describedRoutes(t *testing.T) (routes []string) {
	var document struct{ Paths map[string]object }
	if err := yaml.Unmarshal([]byte(api.OpenAPI), &document); err != nil {
		t.Fatal(err)
	}
	for path, methods := range document.Paths {
		for method := range methods {
			if method != "parameters" {
				routes = append(routes, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(routes)
	return routes
}

var streamedCode = regexp.MustCompile(`"Towline-Error":\["(\w+)"\]`)

func TestEveryRouteGuardsItself(t *testing.T) {
	eachKind(t, func(t *testing.T, alice client, id string) {
		w := alice.world
		public := []string{"GET /health", "GET /ready", "GET /routable", "GET /openapi.yaml"}
		described, probed := describedRoutes(t), slices.AppendSeq(public, maps.Keys(restProbes))
		for name, routes := range map[string][]string{"served": w.routes, "probed": probed} {
			if slices.Sort(routes); !slices.Equal(routes, described) {
				t.Fatalf("the routes %s are\n%q\nand those described\n%q", name, routes, described)
			}
		}
		alice.ok(file("PUT", id, "file"), "alice's")
		codebase := alice.ok("POST codebases", tarOf(t, entry{tar.TypeReg, "a", "b"})).text("id")
		hosted := alice.acquire(nil)
		snapshot := alice.snapshot(hosted)
		alice.ok("DELETE sessions/"+hosted, nil)
		fill := strings.NewReplacer("sessions/{id}", "sessions/"+id, "snapshots/{id}", "snapshots/"+snapshot,
			"{id}", codebase, "SESSION", id, "CODEBASE", codebase, "SNAPSHOT", snapshot).Replace
		bob, viewer, bad := w.as("bob", auth.User), w.as("alice", auth.Viewer), badTokens(t)

		// send returns the protocol's code, and whether the token itself was refused.
		check := func(name string, p probe, send func(client) (answer, string, bool)) {
			for kind, token := range bad {
				if a, _, unauthenticated := send(w.bearing(token)); !unauthenticated {
					t.Errorf("%s with a token that is %s: status %d, %s", name, kind, a.status, a.body)
				}
			}
			if a, code, _ := send(bob); code != p.other || code == fine && strings.Contains(string(a.body), "alice") {
				t.Errorf("%s by another user: status %d, %s", name, a.status, a.body)
			}
			if a, code, _ := send(viewer); code != p.viewer || code == fine && a.status != http.StatusOK {
				t.Errorf("%s by a viewer: status %d, %s", name, a.status, a.body)
			}
		}
		for route, p := range restProbes {
			check(route, p, func(c client) (answer, string, bool) {
				a := c.send(fill(route+p.query), fill(p.body))
				return a, a.text("error"), a.status == http.StatusUnauthorized
			})
		}
		for _, method := range rpcMethods() {
			name := string(method.Name())
			p, listed := rpcProbes[name]
			if !listed {
				t.Fatalf("%s has no probe", name)
			}
			contentType, body := jsonType, []byte(fill(p.body))
			if method.IsStreamingClient() || method.IsStreamingServer() {
				contentType, body = "application/connect+json", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
			}
			check(name, p, func(c client) (answer, string, bool) {
				a := c.with("Content-Type", contentType).send("POST "+procedureOf(method), body)
				code := a.header.Get("Towline-Error")
				if found := streamedCode.FindSubmatch(a.body); found != nil {
					code = string(found[1])
				}
				return a, code, strings.Contains(string(a.body), `"unauthenticated"`)
			})
		}

		bob.ok("GET sandbox/stats", nil).want(t, "total", "0")
		admin := w.as("root", auth.Admin)
		admin.ok("GET sandbox/stats", nil).want(t, "total", "1", "running", "1")
		admin.ok("GET codebases/"+codebase, nil).want(t, "user_id", "alice")
		admin.run(id, "cat file").want(t, "stdout", "alice's")
		admin.refused("POST auth/token", object{"user_id": "x"}, 401, denied)
		w.bearing(adminKey).refused("GET sessions", nil, 401, denied)
	})
}

func TestViewerOnlyReads(t *testing.T) {
	w := start(t)
	alice, viewer := w.as("alice", auth.User), w.as("alice", auth.Viewer)
	call := "POST sessions/" + alice.acquire(nil) + "/call"
	reading := strings.Fields("hello fs.read fs.list fs.stat fs.grep fs.glob fs.watch proc.read proc.list changes.list changes.diff")
	for _, op := range append(protocol.Operations(), "fs.future") {
		step := object{"type": op, "path": ".", "content": "", "new": ""}
		for _, request := range []object{step, {"type": "batch", "requests": []object{{"type": "hello"}, step}}} {
			if slices.Contains(reading, op) {
				viewer.ok(call, request)
			} else if op != protocol.OpBatch {
				viewer.refused(call, request, 403, denied)
			}
		}
	}
}

func TestRequestIDsAreTheUsersOwn(t *testing.T) {
	eachKind(t, func(t *testing.T, alice client, id string) {
		admin, call := alice.as("root", auth.Admin), "POST sessions/"+id+"/call"
		count := object{"type": "shell.exec", "id": "req_1", "scope": "same", "cmd": "echo >> n; wc -l < n"}
		admin.ok(call, object{"type": "cancel", "target": "req_1", "scope": "same"})
		alice.ok(call, count).want(t, "id", "req_1", "stdout", "1\n")
		alice.ok(call, count).want(t, "stdout", "1\n")
		count["id"] = "req_2"
		alice.ok(call, count).want(t, "stdout", "2\n")
		admin.ok(call, count).want(t, "stdout", "3\n")

		for _, c := range []client{alice, admin} {
			c.refused(call, object{"type": "unpair"}, 403, denied)
			c.ok(call, object{"type": "batch", "requests": []object{{"type": "unpair"}}}).want(t, "error", "bad_request")
		}
		alice.run(id, "true").want(t, "exit_code", "0")
	})
}

func TestAttachingDialsOnlyAllowedServers(t *testing.T) {
	var dialled atomic.Bool
	inside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { dialled.Store(true) }))
	defer inside.Close()
	owner := localtest.StartPaired(t, localtest.Files{"file": "the owner's"})
	p, _ := pairing.Parse(owner.Pairing)
	alice := start(t, func(c *Config) { c.AllowRealtime, c.Fleet.Host = []string{p.URL + "/"}, nil }).as("alice", auth.User)
	attach := func(change func(*pairing.Pairing)) object {
		changed := p
		change(&changed)
		return object{"pairing": changed.Encode()}
	}
	const acquire = "POST sandbox/acquire"
	alice.refused(acquire, attach(func(p *pairing.Pairing) { p.URL = inside.URL }), 403, denied)
	if dialled.Load() {
		t.Error("the gateway dialled a server that is not allowed")
	}
	alice.refused(acquire, attach(func(p *pairing.Pairing) { p.Secret = pairing.NewSecret() }), 403, "denied")
	alice.refused(acquire, attach(func(p *pairing.Pairing) { p.Private = true }), 400, "bad_request")
	alice.refused(acquire, object{"pairing": "nonsense"}, 400, "bad_request")
	alice.refused(acquire, object{"pairing": owner.Pairing, "preset": "full-access"}, 400, "bad_request")
	alice.refused(acquire, nil, 503, "unavailable")

	first, second := alice.acquire(object{"pairing": owner.Pairing}), alice.acquire(object{"pairing": owner.Pairing})
	var listed struct{ Sessions []object }
	if a := alice.ok("GET sessions", nil); json.Unmarshal(a.body, &listed) != nil || len(listed.Sessions) != 2 || strings.Contains(string(a.body), owner.Pairing) {
		t.Errorf("the sessions are %s", a.body)
	}
	alice.refused("GET sessions/"+first+"/export", nil, 400, "bad_request")
	alice.ok("DELETE sessions/"+first, nil)
	alice.run(second, "cat file").want(t, "stdout", "the owner's")
}

func TestTokens(t *testing.T) {
	w := start(t, func(c *Config) { c.Fleet.Host = nil })
	issuer := w.bearing(adminKey)
	issuer.ok("POST auth/token", object{"user_id": "a", "expires_in": 60}).want(t, "expires_in", "60", "token_type", "Bearer")
	issuer.ok("POST auth/token", "\ufeff{\"user_id\": \"a\",\r\n\"expires_in\": 999999}").want(t, "expires_in", "3600")
	for _, body := range []any{nil, "[", object{"user_id": "a\n"}, object{"user_id": "a", "role": "root"}, object{"user_id": "a", "roel": "viewer"}} {
		issuer.refused("POST auth/token", body, 400, "bad_request")
	}
	keyless := start(t, func(c *Config) { c.AdminKey, c.Fleet.Host = "", nil }).bearing("")
	keyless.refused("POST auth/token", object{"user_id": "a"}, 503, "unavailable").want(t, "message", NoAdminKey)
	keyless.refused("GET /metrics", nil, 401, denied)
}
