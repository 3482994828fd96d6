//go:build linux

package store_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

func execute(t *testing.T, url, script string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), script)
	must(t, err)
}

// storedTables opens a dump of a database, before and after a change of its key.
func storedTables(t *testing.T, url string) {
	ctx := t.Context()
	execute(t, url, "CREATE DATABASE stored")
	url = strings.Replace(url, "/postgres?", "/stored?", 1)
	dump, err := os.ReadFile("testdata/tables-v3.sql")
	must(t, err)
	execute(t, url, string(dump))
	open := func(keys store.Keys) *store.Postgres {
		t.Helper()
		db, err := store.OpenPostgres(ctx, url, keys, "rp_one")
		must(t, err)
		t.Cleanup(func() { db.Close() })
		if secret, err := db.Secret(ctx); err != nil || string(secret) != "a fixture, and so no secret" {
			t.Errorf("the secret is %q, %v", secret, err)
		}
		if place, err := db.Find(ctx, "sb_attached"); err != nil || place.Pairing != "tl1_pairing" {
			t.Errorf("the attached session is %+v, %v", place, err)
		}
		return db
	}

	db := open(clusterKey)
	s, err := db.Find(ctx, "sb_hosted")
	must(t, err)
	lost := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	if s.User != "alice" || s.FromSnapshot != "sn_one" || len(s.Restores) != 1 || s.Rules[0] != "none:/private.txt" ||
		s.Snapshot != "snapshots/sb_hosted/one.tar.zst" || !s.Rollbacks[0].Equal(lost) || !s.Untold.Equal(lost) {
		t.Errorf("the hosted session is %+v", s)
	}
	if _, isLost, err := db.BeginRequest(ctx, s.Session, []byte("lost")); err != nil || !isLost {
		t.Errorf("a lost request may run again: %v", err)
	}
	if snapshot, err := db.Archive(ctx, store.Snapshots, "sn_one"); err != nil || snapshot.Session != "sb_hosted" {
		t.Errorf("the snapshot is %+v, %v", snapshot, err)
	}

	const next = "the next key"
	db = open(store.Keys{Current: next, Spare: clusterKey.Current})
	for _, want := range []int{3, 0} {
		if count, err := db.Rekey(ctx); err != nil || count != want {
			t.Errorf("Rekey gave %d, %v; want %d", count, err, want)
		}
	}
	if _, err := store.OpenPostgres(ctx, url, clusterKey, "rp_one"); err == nil {
		t.Error("the old key still opens the database")
	}
	db = open(store.Keys{Current: next})

	execute(t, url, `UPDATE towline_records SET record = '{"version": 1000}'`)
	_, err = db.Find(ctx, "sb_hosted")
	wantErr(t, err, protocol.Unavailable)
	_, err = db.Archive(ctx, store.Snapshots, "sn_one")
	wantErr(t, err, protocol.Unavailable)
	_, err = db.Archives(ctx, store.Snapshots, "")
	wantErr(t, err, protocol.Unavailable)
}

func TestAStoredVolume(t *testing.T) {
	root := t.TempDir()
	must(t, os.CopyFS(root, os.DirFS("testdata/volume-v1")))
	volume, err := store.OpenVolume(root)
	must(t, err)
	if volume.Replica != "rp_one" || volume.Bind("ONE") != nil || volume.Bind("ANOTHER") == nil {
		t.Errorf("the volume is %+v", volume)
	}
	must(t, volume.Close())
	must(t, os.WriteFile(root+"/replica.json", []byte(`{"version": 2}`), 0o600))
	if _, err := store.OpenVolume(root); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer volume gave %v", err)
	}
}
