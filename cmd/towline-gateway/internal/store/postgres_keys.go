package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Keys encrypt the pairings and settings in the database. Whatever is written uses Current.
// Spare, if set, is only accepted, so that replicas can change keys one at a time.
type Keys struct{ Current, Spare string }

// Accepted lists the keys that are set, Current first.
func (k Keys) Accepted() []string {
	if k.Spare == "" {
		return []string{k.Current}
	}
	return []string{k.Current, k.Spare}
}

func newSealers(keys Keys) (sealers []cipher.AEAD, err error) {
	for _, key := range keys.Accepted() {
		derived, err := hkdf.Key(sha256.New, []byte(key), nil, "towline records", 32)
		if err != nil {
			return nil, err
		}
		block, err := aes.NewCipher(derived)
		if err != nil {
			return nil, err
		}
		sealer, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		sealers = append(sealers, sealer)
	}
	return sealers, nil
}

// seal encrypts text for one place, so that it cannot be copied to another row.
func (p *Postgres) seal(text, place string) []byte {
	return p.sealers[0].Seal(nil, nil, []byte(text), []byte(place))
}

func (p *Postgres) unseal(sealed []byte, place string) (string, error) {
	for _, sealer := range p.sealers {
		if text, err := sealer.Open(nil, nil, sealed, []byte(place)); err == nil {
			return string(text), nil
		}
	}
	return "", errors.New("TOWLINE_CLUSTER_KEY is not the key that this database is encrypted with; " +
		"to change it, give the old one in TOWLINE_SPARE_CLUSTER_KEY and run `towline-gateway rekey`")
}

// sealedColumns come in the order of Rekey. A replica checks its keys against the setting "cluster", so that
// is last, and none starts without the spare while a value needs it. Each find gives a row's name, the user
// if it is a session, and the value.
var sealedColumns = []struct{ find, replace string }{
	{
		`SELECT id, user_id, pairing FROM towline_records WHERE pairing IS NOT NULL`,
		`UPDATE towline_records SET pairing = $3 WHERE id = $1 AND pairing = $2`,
	},
	{
		`SELECT name, NULL, value FROM towline_settings ORDER BY name = 'cluster'`,
		`UPDATE towline_settings SET value = $3 WHERE name = $1 AND value = $2`,
	},
}

type sealedValue struct {
	Name  string
	User  *string
	Value []byte
}

func (v sealedValue) place() string {
	if v.User == nil {
		return v.Name
	}
	return pairingPlace(Identity{ID: v.Name, User: *v.User})
}

// Rekey encrypts with the current key all that needs the spare, and counts those values.
// Replicas may be serving, if they have the same current key.
func (p *Postgres) Rekey(ctx context.Context) (count int, err error) {
	for _, column := range sealedColumns {
		values, err := collect(ctx, p.pool, pgx.RowToStructByPos[sealedValue], column.find)
		if err != nil {
			return count, err
		}
		for _, v := range values {
			if _, err := p.sealers[0].Open(nil, nil, v.Value, []byte(v.place())); err == nil {
				continue
			}
			text, err := p.unseal(v.Value, v.place())
			if err == nil {
				err = exec(ctx, p.pool, column.replace, v.Name, v.Value, p.seal(text, v.place()))
			}
			if err != nil {
				return count, fmt.Errorf("%s: %w", v.Name, err)
			}
			count++
		}
	}
	return count, nil
}
