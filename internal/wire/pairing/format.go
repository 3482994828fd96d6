package pairing

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode"

	"github.com/towline-dev/towline/internal/lazy"
)

const (
	version = 1
	maxText = 16 << 10

	flagPrivate = 1 << 0
	flagPlain   = 1 << 1

	// The bytes are: their own count (2), flags (1), the secret, three or four fields
	// that each follow their length (2), and a CRC-32 of all that. A reader passes
	// over fields after those that it knows, as the first release does with the label.
	headerSize   = 2 + 1 + len(Secret{})
	checksumSize = 4
)

var (
	encoding = base64.RawURLEncoding.Strict()
	prefix   = lazy.Regexp(`^towline([1-9]\d{0,5})_`)

	errCutShort = errors.New("the pairing is cut short; copy all of it, to the end of the line")
	errMistyped = errors.New("the pairing has a wrong, missing or added character; copy it again")
)

// Encode returns the pairing as text, secret included.
func (p Pairing) Encode() string {
	data := append(make([]byte, 3, 512), p.Secret[:]...)
	if p.Private {
		data[2] |= flagPrivate
	}
	if p.Plain {
		data[2] |= flagPlain
	}
	fields := []string{p.URL, p.Key, p.Session}
	if p.Label != "" {
		fields = append(fields, p.Label)
	}
	for _, field := range fields {
		data = append(binary.BigEndian.AppendUint16(data, uint16(len(field))), field...)
	}
	binary.BigEndian.PutUint16(data, uint16(len(data)+checksumSize))
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return fmt.Sprintf("towline%d_%s", version, encoding.EncodeToString(data))
}

// Parse reads what Encode wrote. It allows the quotes, white space and line
// breaks that copying adds. Its errors never repeat the secret.
func Parse(text string) (Pairing, error) {
	if len(text) > maxText {
		return Pairing{}, fmt.Errorf("the pairing has %d bytes and the limit is %d", len(text), maxText)
	}
	text = strings.Trim(strings.Map(dropInvisible, text), "\"'`“”‘’")
	if text == "" {
		return Pairing{}, errors.New("the pairing is empty; `towline up` prints one")
	}
	found := prefix().FindStringSubmatch(text)
	if found == nil {
		return Pairing{}, fmt.Errorf(
			"this is not a Towline pairing, which starts with towline%d_; `towline up` prints one", version)
	}
	if v, _ := strconv.Atoi(found[1]); v > version {
		return Pairing{}, fmt.Errorf("the pairing has version %d and this Towline reads up to %d; upgrade Towline", v,
			version)
	}
	data, err := decodeChecked(text[len(found[0]):])
	if err != nil {
		return Pairing{}, err
	}
	return unpack(data)
}

func dropInvisible(r rune) rune {
	if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
		return -1
	}
	return r
}

// decodeChecked returns the bytes before the checksum, if it holds.
func decodeChecked(text string) ([]byte, error) {
	data, err := encoding.DecodeString(text)
	end := len(data) - checksumSize
	if err == nil && end >= headerSize &&
		binary.BigEndian.Uint32(data[end:]) == crc32.ChecksumIEEE(data[:end]) {
		return data[:end], nil
	}
	if len(text) < 4 || (len(data) >= 2 && len(text) < encoding.EncodedLen(int(binary.BigEndian.Uint16(data)))) {
		return nil, errCutShort
	}
	return nil, errMistyped
}

func unpack(data []byte) (Pairing, error) {
	flags, rest := data[2], data[headerSize:]
	if flags&^(flagPrivate|flagPlain) != 0 {
		return Pairing{}, errors.New("the pairing has a setting that this Towline does not know; upgrade Towline")
	}
	p := Pairing{Secret: Secret(data[3:headerSize]), Private: flags&flagPrivate != 0, Plain: flags&flagPlain != 0}
	for _, field := range []*string{&p.URL, &p.Key, &p.Session, &p.Label} {
		if field == &p.Label && len(rest) == 0 {
			break
		}
		if len(rest) < 2 || len(rest)-2 < int(binary.BigEndian.Uint16(rest)) {
			return Pairing{}, errMistyped
		}
		end := 2 + int(binary.BigEndian.Uint16(rest))
		*field, rest = string(rest[2:end]), rest[end:]
	}
	if err := p.Validate(); err != nil {
		return Pairing{}, fmt.Errorf("the pairing cannot be used: %w", err)
	}
	return p, nil
}
