//go:build linux

package s3blobs

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/testkit/servers"
)

func writing(content []byte, failure error) func(io.Writer) error {
	return func(w io.Writer) error {
		if _, err := w.Write(content); err != nil {
			return err
		}
		return failure
	}
}

func TestBlobsInARealServer(t *testing.T) {
	server := servers.S3(t)
	t.Setenv("AWS_ACCESS_KEY_ID", servers.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", servers.SecretKey)
	open := func(location string) *Blobs {
		blobs, err := Open(t.Context(), location, server.URL)
		if err != nil {
			t.Fatal(err)
		}
		return blobs
	}
	blobs := open("s3://" + servers.Bucket + "/one/")
	read := func(from *Blobs, name string) ([]byte, error) {
		body, err := from.OpenBlob(t.Context(), name)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return io.ReadAll(body)
	}
	large := bytes.Repeat([]byte("0123456789"), partSize/10+1000)

	for name, content := range map[string][]byte{"empty": {}, "a/small": []byte("x"), "large": large} {
		if err := blobs.PutBlob(t.Context(), name, writing(content, nil)); err != nil {
			t.Fatal(name, err)
		}
		if got, err := read(blobs, name); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%s: read %d bytes of %d: %v", name, len(got), len(content), err)
		}
	}
	if _, err := read(open("s3://"+servers.Bucket+"/two"), "large"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("under another prefix: %v", err)
	}
	if _, err := read(blobs, "../one/large"); err == nil {
		t.Error("a name led out of the prefix")
	}

	err := blobs.PutBlob(t.Context(), "cut", writing(large, io.ErrUnexpectedEOF))
	if _, kept := read(blobs, "cut"); err != io.ErrUnexpectedEOF || !errors.Is(kept, store.ErrNotFound) {
		t.Errorf("a blob that was cut short: writing gave %v, and reading %v", err, kept)
	}
	for range 2 {
		if err := blobs.DeleteBlob(t.Context(), "large"); err != nil {
			t.Error(err)
		}
	}
	if _, err := read(blobs, "large"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("after deleting: %v", err)
	}
	if err := open("s3://absent").Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "no bucket") {
		t.Errorf("a missing bucket: %v", err)
	}

	server.Stop()
	_, err = read(blobs, "a/small")
	if err == nil || errors.Is(err, store.ErrNotFound) || blobs.Ping(t.Context()) == nil {
		t.Errorf("while the server is down: %v", err)
	}
	if err := blobs.PutBlob(t.Context(), "late", writing(large, nil)); err == nil {
		t.Error("a blob was stored while the server was down")
	}
}

func TestAServerThatGoesSilentIsGivenUp(t *testing.T) {
	defer func(before time.Duration) { stallPatience = before }(stallPatience)
	stallPatience = 500 * time.Millisecond
	t.Setenv("AWS_ACCESS_KEY_ID", servers.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", servers.SecretKey)
	t.Setenv("AWS_REGION", "us-east-1")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "the start")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(time.Minute / 2):
		}
	}))
	defer server.Close()
	blobs, err := Open(t.Context(), "s3://bucket", server.URL)
	if err != nil {
		t.Fatal(err)
	}
	body, err := blobs.OpenBlob(t.Context(), "blob")
	if err == nil {
		defer body.Close()
		_, err = io.ReadAll(body)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, name := range []string{
		"ACCESS_KEY_ID", "PROFILE", "SHARED_CREDENTIALS_FILE", "WEB_IDENTITY_TOKEN_FILE",
		"CONTAINER_CREDENTIALS_FULL_URI", "CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		t.Setenv("AWS_"+name, "")
	}
	const endpoint = "http://127.0.0.1:1"
	for _, c := range []struct{ location, endpoint, want string }{
		{"bucket/prefix", endpoint, "s3://BUCKET/PREFIX"},
		{"s3://key:CANARY@bucket", endpoint, "s3://BUCKET/PREFIX"},
		{"s3://bucket", "127.0.0.1:1", "--s3-endpoint"},
		{"s3://bucket", endpoint + "/bucket", "--s3-endpoint"},
		{"s3://bucket", endpoint, "AWS_ACCESS_KEY_ID"},
	} {
		_, err := Open(t.Context(), c.location, c.endpoint)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
