//go:build linux

package store_test

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/s3blobs"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/testkit/servers"
)

var clusterKey = store.Keys{Current: "a key"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// backend opens its records again as a restart would, after closing them if they were open.
type backend struct {
	reopen func(t *testing.T) store.Records
	blobs  store.Blobs
}

func TestEveryStore(t *testing.T) {
	t.Run("directory", func(t *testing.T) {
		root := t.TempDir()
		dir, err := store.OpenDir(root)
		must(t, err)
		defer func() { dir.Close() }()
		runSuite(t, backend{blobs: dir, reopen: func(t *testing.T) store.Records {
			must(t, dir.Close())
			dir, err = store.OpenDir(root)
			must(t, err)
			return dir
		}})
	})
	t.Run("Postgres and S3", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", servers.AccessKey)
		t.Setenv("AWS_SECRET_ACCESS_KEY", servers.SecretKey)
		url := servers.Postgres(t).URL
		bucket, err := s3blobs.Open(t.Context(), "s3://"+servers.Bucket, servers.S3(t).URL)
		must(t, err)
		blobs := store.Remote(bucket, func() bool { return false })
		t.Run("replicas start together", func(t *testing.T) { replicasStartTogether(t, url) })
		runSuite(t, backend{blobs: blobs, reopen: func(t *testing.T) store.Records { return join(t, url, "one") }})
		t.Run("fences", func(t *testing.T) { fences(t, url, blobs) })
		t.Run("stored tables", func(t *testing.T) { storedTables(t, url) })
		t.Run("newer tables", func(t *testing.T) { newerTables(t, url) })
	})
}

func runSuite(t *testing.T, b backend) {
	for name, test := range map[string]func(*testing.T, backend){
		"reservations": reservations, "the last place": theLastPlace, "records": records, "blobs": wholeBlobs,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

func identity(id, user, key, request string) store.Identity {
	return store.Identity{Version: store.Version, ID: id, User: user, Key: key, Request: request}
}

func addSession(t *testing.T, r store.Records, s store.Session) store.Session {
	t.Helper()
	_, err := r.Reserve(t.Context(), store.Sessions, s.Identity, 10)
	must(t, err)
	s.Fence = store.FirstFence
	must(t, r.SaveSession(t.Context(), s))
	return s
}

func reservations(t *testing.T, b backend) {
	r := b.reopen(t)
	want := func(kind store.Kind, id store.Identity, wantFirst string, wantErr error) {
		t.Helper()
		first, err := r.Reserve(t.Context(), kind, id, 2)
		if first != wantFirst || !errors.Is(err, wantErr) {
			t.Fatalf("%+v gave %q, %v; want %q, %v", id, first, err, wantFirst, wantErr)
		}
	}
	addSession(t, r, store.Session{Identity: identity("a", "alice", "k", "r"), Pairing: "p"})
	want(store.Sessions, identity("b", "alice", "", ""), "", nil)
	want(store.Sessions, identity("c", "alice", "", ""), "", store.ErrLimit)
	want(store.Sessions, identity("c", "alice", "k", "r"), "a", nil)
	want(store.Sessions, identity("c", "alice", "k", "other"), "", store.ErrKeyReused)
	want(store.Sessions, identity("c", "bob", "", ""), "", nil)
	want(store.Codebases, identity("d", "alice", "k", "other"), "", nil)

	// Only what was saved outlasts the process.
	r = b.reopen(t)
	want(store.Sessions, identity("e", "alice", "k", "r"), "a", nil)
	want(store.Sessions, identity("e", "alice", "", ""), "", nil)
	must(t, r.Delete(t.Context(), store.Sessions, "a"))
	must(t, r.Delete(t.Context(), store.Sessions, "a"))
	want(store.Sessions, identity("f", "alice", "k", "other"), "", nil)
	if sessions, err := r.Sessions(t.Context(), "alice"); err != nil || len(sessions) != 0 {
		t.Errorf("the saved sessions are %+v, %v", sessions, err)
	}
}

func theLastPlace(t *testing.T, b backend) {
	r := b.reopen(t)
	var admitted atomic.Int32
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			_, err := r.Reserve(t.Context(), store.Sessions, identity(fmt.Sprint(i), "carol", "", ""), 1)
			if err == nil {
				admitted.Add(1)
			}
		})
	}
	all.Wait()
	if admitted.Load() != 1 {
		t.Errorf("%d had the one place", admitted.Load())
	}
}

func records(t *testing.T, b backend) {
	r := b.reopen(t)
	secret, err := r.Secret(t.Context())
	must(t, err)
	session := addSession(t, r, store.Session{
		Identity: identity("whole", `o'brien"é`, "", ""), Policy: hosted.Policy{Rules: []string{"none:/a\x00\\"}},
		Pairing: "tl1_pairing", State: store.Paused, LastUsed: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	})

	r = b.reopen(t)
	if again, err := r.Secret(t.Context()); err != nil || len(secret) < 32 || string(again) != string(secret) {
		t.Errorf("the secret was %q and is %q, %v", secret, again, err)
	}
	found, err := r.Sessions(t.Context(), session.User)
	if err != nil || len(found) != 1 {
		t.Fatalf("the sessions are %+v, %v", found, err)
	}
	session.Fence, session.Version = found[0].Fence, 2
	if !reflect.DeepEqual(found[0], session) {
		t.Errorf("got %+v, want %+v", found[0], session)
	}
}

func put(t *testing.T, blobs store.Blobs, name string, outcome error) error {
	return blobs.PutBlob(t.Context(), name, func(w io.Writer) error {
		_, err := io.WriteString(w, "content")
		return errors.Join(err, outcome)
	})
}

func exists(t *testing.T, blobs store.Blobs, name string) bool {
	t.Helper()
	blob, err := blobs.OpenBlob(t.Context(), name)
	if errors.Is(err, store.ErrNotFound) {
		return false
	}
	must(t, err)
	defer blob.Close()
	content, err := io.ReadAll(blob)
	if string(content) != "content" {
		t.Fatalf("%s holds %q, %v", name, content, err)
	}
	return true
}

func wholeBlobs(t *testing.T, b backend) {
	name := store.ArchiveBlob(store.Codebases, "blob")
	wantErr(t, put(t, b.blobs, name, io.ErrUnexpectedEOF), io.ErrUnexpectedEOF)
	if exists(t, b.blobs, name) {
		t.Error("half a blob was kept")
	}
	if err := put(t, b.blobs, "../outside", nil); err == nil {
		t.Error("a name led outside")
	}
	must(t, put(t, b.blobs, name, nil))
	if !exists(t, b.blobs, name) {
		t.Error("the blob is missing")
	}
	must(t, b.blobs.DeleteBlob(t.Context(), name))
	must(t, b.blobs.DeleteBlob(t.Context(), name))
	if exists(t, b.blobs, name) {
		t.Error("the blob was not deleted")
	}
}

func join(t *testing.T, url, replica string) *store.Postgres {
	t.Helper()
	db, err := store.OpenPostgres(t.Context(), url, clusterKey, replica)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Join(t.Context(), "http://"+replica, time.Hour, 1)
	must(t, err)
	return db
}

func replicasStartTogether(t *testing.T, url string) {
	secrets := make([]string, 5)
	var all sync.WaitGroup
	for i := range secrets {
		all.Go(func() {
			db, err := store.OpenPostgres(t.Context(), url, clusterKey, "starting")
			if err != nil {
				t.Error(err)
				return
			}
			defer db.Close()
			secret, _ := db.Secret(t.Context())
			secrets[i] = string(secret)
		})
	}
	all.Wait()
	for _, secret := range secrets {
		if secret == "" || secret != secrets[0] {
			t.Fatalf("the secrets are %q", secrets)
		}
	}
}

func fences(t *testing.T, url string, blobs store.Blobs) {
	ctx := t.Context()
	old, next := join(t, url, "old"), join(t, url, "next")
	s := addSession(t, old, store.Session{Identity: identity("moving", "dave", "", ""), Sandbox: "box_a"})
	covered, _, err := old.BeginRequest(ctx, s, []byte("covered"))
	must(t, err)
	_, _, err = old.BeginRequest(ctx, s, []byte("uncovered"))
	must(t, err)
	taken := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, name := range []string{"first", "second"} {
		must(t, old.ExpectBlob(ctx, name))
		must(t, put(t, blobs, name, nil))
		must(t, old.Collect(ctx, blobs))
		must(t, old.SaveSnapshot(ctx, s, name, taken, []int64{covered}))
	}

	// A lease that has only expired can be renewed.
	for range 2 {
		_, err = old.Renew(ctx, -time.Second, 1)
		must(t, err)
	}
	if place, err := next.Find(ctx, s.ID); err != nil || place.Holder.URL != "http://old" {
		t.Fatalf("it is at %+v, %v", place, err)
	}
	_, err = next.EndExpired(ctx)
	must(t, err)
	_, err = old.Renew(ctx, time.Hour, 1)
	wantErr(t, err, store.ErrLeaseEnded)
	place, err := next.Find(ctx, s.ID)
	must(t, err)
	claimed, err := next.Claim(ctx, place.Session)
	if err != nil || place.Stranded == 0 || claimed.Snapshot != "second" || !claimed.Untold.Equal(taken) {
		t.Fatalf("%+v was claimed as %+v, %v", place, claimed, err)
	}

	// The old holder, and a rival with the same stale view, can change nothing.
	_, err = old.Claim(ctx, place.Session)
	wantErr(t, err, store.ErrFenced)
	_, _, err = old.BeginRequest(ctx, s, []byte("late"))
	wantErr(t, err, store.ErrFenced)
	wantErr(t, old.SaveSession(ctx, s), store.ErrFenced)
	wantErr(t, old.SaveSnapshot(ctx, s, "late", taken, nil), store.ErrFenced)
	wantErr(t, old.Yield(ctx, s), store.ErrFenced)
	wantErr(t, old.Delete(ctx, store.Sessions, s.ID), store.ErrFenced)

	for name, want := range map[string]bool{"covered": false, "uncovered": true, "late": false} {
		if _, lost, err := next.BeginRequest(ctx, claimed, []byte(name)); err != nil || lost != want {
			t.Errorf("%s: lost is %v, %v", name, lost, err)
		}
	}
	must(t, next.Collect(ctx, blobs))
	if exists(t, blobs, "first") || !exists(t, blobs, "second") {
		t.Error("the last snapshot is not the only one kept")
	}
	must(t, next.Delete(ctx, store.Sessions, s.ID))
	must(t, next.Collect(ctx, blobs))
	if exists(t, blobs, "second") {
		t.Error("a snapshot outlived its session")
	}
}

func newerTables(t *testing.T, url string) {
	execute(t, url, `INSERT INTO towline_migrations VALUES (1000)`)
	_, err := store.OpenPostgres(t.Context(), url, clusterKey, "older")
	if err == nil || !strings.Contains(err.Error(), "upgrade the gateway") {
		t.Errorf("got %v", err)
	}
}
