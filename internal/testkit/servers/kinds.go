//go:build linux

package servers

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// The S3 server's one bucket, and the only keys that it accepts.
const (
	Bucket    = "towline"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
)

// attemptTime bounds one try at a server that is starting.
const attemptTime = 5 * time.Second

// Postgres starts PostgreSQL with an empty database.
func Postgres(t testing.TB) *Server {
	t.Helper()
	// Debian keeps the server's programs off the PATH.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if initdb, err := exec.LookPath("initdb"); err == nil {
		found = append(found, initdb)
	}
	if len(found) == 0 {
		testenv.Missing(t, "PostgreSQL's initdb is not installed")
	}
	bin, port := filepath.Dir(found[0]), freePort(t)
	s := newServer(t)
	s.quit = syscall.SIGQUIT
	if os.Geteuid() == 0 { // as whom it refuses to run
		const nobody = 65534
		s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	setUp := s.command(bin+"/initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust",
		"--username=towline", "data")
	if output, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v: %s", err, output)
	}
	// A process's crash loses nothing that it has written, so it need not wait for the disk.
	s.argv = []string{bin + "/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "fsync=off"}
	s.URL = "postgres://towline@127.0.0.1:" + port + "/postgres?sslmode=disable"
	s.ready = func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), attemptTime)
		defer cancel()
		conn, err := pgx.Connect(ctx, s.URL)
		return err == nil && conn.Close(ctx) == nil
	}
	s.Start()
	return s
}

// Redis starts a Redis that keeps nothing on disk.
func Redis(t testing.TB) *Server {
	t.Helper()
	testenv.Need(t, "redis-server", "redis-cli")
	port := freePort(t)
	s := newServer(t)
	s.argv = []string{"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""}
	s.URL = "redis://127.0.0.1:" + port
	s.ready = func() bool { return exec.Command("redis-cli", "-e", "-p", port, "ping").Run() == nil }
	s.Start()
	return s
}

// S3 starts SeaweedFS, with an empty [Bucket]. Its URL is the endpoint.
func S3(t testing.TB) *Server {
	t.Helper()
	weed, port := findWeed(t), freePort(t)
	argv := []string{
		weed, "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=256",
		"-volume.max=64", "-s3", "-s3.config=s3.json", "-s3.port=" + port, "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	for _, name := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
		"s3.port.grpc",
	} {
		argv = append(argv, "-"+name+"="+freePort(t))
	}
	s := newServer(t)
	s.argv = argv
	identities := `{"identities":[{"name":"towline","actions":["Admin"],
		"credentials":[{"accessKey":"` + AccessKey + `","secretKey":"` + SecretKey + `"}]}]}`
	if err := os.WriteFile(filepath.Join(s.dir, "s3.json"), []byte(identities), 0o600); err != nil {
		t.Fatal(err)
	}
	s.URL = "http://127.0.0.1:" + port
	client, err := minio.New("127.0.0.1:"+port, &minio.Options{
		Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	// It answers some time before it can store anything.
	s.ready = func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), attemptTime)
		defer cancel()
		_ = client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // after a restart it exists
		const probe = 1 << 20                                         // too large to be kept beside its name
		_, err := client.PutObject(ctx, Bucket, ".probe", strings.NewReader(strings.Repeat("x", probe)), probe,
			minio.PutObjectOptions{})
		return err == nil && client.RemoveObject(ctx, Bucket, ".probe", minio.RemoveObjectOptions{}) == nil
	}
	s.Start()
	return s
}

// findWeed looks where `make test` installs SeaweedFS, and then on the PATH.
func findWeed(t testing.TB) string {
	t.Helper()
	root, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	if installed, err := exec.LookPath(filepath.Join(root, ".tools/s3/bin/weed")); err == nil {
		return installed
	}
	testenv.Need(t, "weed")
	return "weed"
}
