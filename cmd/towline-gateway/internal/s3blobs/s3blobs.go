// Package s3blobs keeps the gateway's blobs in a bucket of any S3 server.
package s3blobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

// partSize is the memory that one upload takes. S3 allows 10,000 parts, so a blob may have 78 GiB.
const partSize = 8 << 20

// Blobs implements [store.Blobs].
type Blobs struct {
	client         *minio.Client
	bucket, prefix string
}

// Open prepares to use s3://BUCKET/PREFIX, and sends nothing yet. An empty endpoint means the one in
// AWS_ENDPOINT_URL, or else Amazon's. The region and credentials come from the usual AWS_ variables.
func Open(_ context.Context, location, endpoint string) (*Blobs, error) {
	place, err := url.Parse(location)
	if err != nil || place.Scheme != "s3" || place.Host == "" || place.User != nil || place.RawQuery != "" {
		return nil, errors.New("--blobs must look like s3://BUCKET/PREFIX")
	}
	endpoint = cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), amazon)
	server, err := url.Parse(strings.TrimSuffix(endpoint, "/"))
	if err != nil || (server.Scheme != "http" && server.Scheme != "https") || server.Path != "" || server.User != nil {
		return nil, errors.New("--s3-endpoint must look like https://HOST or http://HOST:PORT")
	}
	keys, err := findCredentials()
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(server.Scheme == "https")
	if err != nil {
		return nil, err
	}
	client, err := minio.New(server.Host, &minio.Options{
		Creds: keys, Secure: server.Scheme == "https", Transport: transport,
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		// Callers are told that the store is unavailable, and try again themselves.
		MaxRetries: 2,
	})
	if err != nil {
		return nil, fmt.Errorf("--s3-endpoint: %w", err)
	}
	return &Blobs{client: client, bucket: place.Host, prefix: strings.Trim(place.Path, "/")}, nil
}

const amazon = "https://s3.amazonaws.com"

// findCredentials uses only what a variable names, and so never asks a metadata service unbidden.
func findCredentials() (*credentials.Credentials, error) {
	isSet := func(name string) bool { return os.Getenv(name) != "" }
	switch {
	case isSet("AWS_ACCESS_KEY_ID") && isSet("AWS_SECRET_ACCESS_KEY"):
		return credentials.NewEnvAWS(), nil
	case isSet("AWS_PROFILE"), isSet("AWS_SHARED_CREDENTIALS_FILE"):
		return credentials.NewFileAWSCredentials("", ""), nil
	case isSet("AWS_WEB_IDENTITY_TOKEN_FILE"), isSet("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
		isSet("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"):
		return credentials.NewIAM(""), nil
	}
	return nil, errors.New("--blobs needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
		"or AWS_PROFILE, or give the pod or task a role")
}

func (b *Blobs) key(name string) (string, error) {
	if !fs.ValidPath(name) {
		return "", fmt.Errorf("%q is not the name of a blob", name)
	}
	return path.Join(b.prefix, name), nil
}

// Ping reports whether the bucket can be reached.
func (b *Blobs) Ping(ctx context.Context) error {
	exists, err := b.client.BucketExists(ctx, b.bucket)
	if err == nil && !exists {
		return fmt.Errorf("the S3 server has no bucket %q; create it first", b.bucket)
	}
	return err
}

// PutBlob implements [store.Blobs]. The object appears only when its last part has arrived.
func (b *Blobs) PutBlob(ctx context.Context, name string, write func(io.Writer) error) error {
	key, err := b.key(name)
	if err != nil {
		return err
	}
	reader, writer := io.Pipe()
	uploaded := make(chan error, 1)
	go func() {
		_, err := b.client.PutObject(ctx, b.bucket, key, reader, -1, minio.PutObjectOptions{PartSize: partSize})
		reader.CloseWithError(err)
		uploaded <- err
	}()
	// Closing again changes nothing, so this matters only after a panic.
	defer writer.CloseWithError(errAbandoned)
	if err := write(writer); err != nil {
		// The library would take some errors of write's, such as io.ErrUnexpectedEOF, for the end of the blob.
		writer.CloseWithError(errAbandoned)
		<-uploaded
		return err
	}
	writer.Close()
	return <-uploaded
}

var errAbandoned = errors.New("the blob was abandoned")

// OpenBlob implements [store.Blobs].
func (b *Blobs) OpenBlob(ctx context.Context, name string) (io.ReadCloser, error) {
	key, err := b.key(name)
	if err != nil {
		return nil, err
	}
	// Unlike the client's own GetObject, this sends the request now, and so finds a missing blob.
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.bucket, key, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, store.ErrNotFound
	}
	return body, err
}

// DeleteBlob implements [store.Blobs].
func (b *Blobs) DeleteBlob(ctx context.Context, name string) error {
	key, err := b.key(name)
	if err != nil {
		return err
	}
	return b.client.RemoveObject(ctx, b.bucket, key, minio.RemoveObjectOptions{})
}
