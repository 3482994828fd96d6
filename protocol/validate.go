package protocol

import (
	"encoding/hex"
	"math"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/ops"
)

// Validate reports, as an *Error, why the daemon would refuse the request
// whatever the workspace holds. A batch is valid only if every step is.
func (r *Request) Validate() error {
	_, known := ops.Find(r.Type)
	if known && r.ID == "" {
		return Errorf(BadRequest, `the field "id" is missing; give each request a unique string`)
	}
	if err := r.check(); err != nil {
		return err
	}
	if r.Type != OpBatch {
		return nil
	}
	for i, step := range r.Requests {
		if step == nil {
			return Errorf(BadRequest, "step %d of the batch is null", i+1)
		}
		if ops.Of(step.Type).Alone {
			return Errorf(BadRequest, "step %d of the batch: send %s by itself", i+1, step.Type)
		}
		if err := step.check(); err != nil {
			return inStep(i, err)
		}
	}
	return nil
}

func inStep(index int, err *Error) *Error {
	return Errorf(err.Code, "step %d of the batch: %s", index+1, err.Message)
}

func (r *Request) check() *Error {
	if r.Type == "" {
		return Errorf(BadRequest, `the field "type" is missing; it names an operation such as "fs.read"`)
	}
	op, known := ops.Find(r.Type)
	if !known {
		return Errorf(UnknownType, "there is no operation %.64q; the operations are %s",
			r.Type, strings.Join(Operations(), ", "))
	}
	if missing := op.Missing(ops.FieldsOf(r)); missing != nil {
		return Errorf(BadRequest, `%s needs the field "%s"`, r.Type, strings.Join(missing, `" or "`))
	}
	request := reflect.ValueOf(r).Elem()
	for _, field := range limitedFields {
		value := request.FieldByIndex(field.index)
		if value.IsZero() {
			continue
		}
		check := field.check
		if field.name == "limit" && r.Type == OpExec {
			check = limits["output"] // here it counts bytes
		}
		if err := check(field.name, value); err != nil {
			return err
		}
	}
	if len(r.Requests) > MaxBatch {
		return Errorf(TooLarge, "the batch has %d steps and the limit is %d", len(r.Requests), MaxBatch)
	}
	return r.checkEnv()
}

// A limit checks the value of the named field.
type limit func(name string, value reflect.Value) *Error

// limits are the values of the "limit" tag on a field of Request.
var limits = map[string]limit{
	"name":    textLimit{bytes: MaxName}.check,
	"path":    textLimit{bytes: MaxPath, anyBytes: true}.check,
	"command": textLimit{bytes: MaxCommand}.check,
	"glob":    textLimit{bytes: MaxPattern}.check,
	"pattern": textLimit{bytes: MaxPattern, nul: true}.check,
	"text":    textLimit{bytes: MaxContent, nul: true}.check,
	"sha256":  checkHash,
	"content": checkContent,
	"mode":    checkMode,
	"number":  upTo(1 << 53), // the integers that every JSON parser keeps exact
	"depth":   upTo(MaxPath),
	"context": upTo(MaxContext),
	"entries": upTo(MaxEntries),
	"output":  upTo(MaxOutput),
	"timeout": upTo(MaxTimeout),
	"wait":    upTo(MaxWait),
	"uint16":  upTo(math.MaxUint16),
}

type limitedField struct {
	index  []int
	name   string
	isPath bool
	check  limit
}

var limitedFields = findLimitedFields()

func findLimitedFields() (fields []limitedField) {
	defaults := map[reflect.Kind]string{
		reflect.String: "name", reflect.Int: "number", reflect.Int64: "number", reflect.Float64: "number",
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Request]()) {
		tag, tagged := field.Tag.Lookup("limit")
		if !tagged {
			tag = defaults[field.Type.Kind()]
		}
		if tag == "" {
			continue
		}
		if limits[tag] == nil {
			panic("protocol: there is no limit " + tag)
		}
		fields = append(fields, limitedField{field.Index, ops.FieldName(field), tag == "path", limits[tag]})
	}
	return fields
}

// convertPaths applies convert to every path in r, but not to its steps'.
func (r *Request) convertPaths(convert func(string) string) {
	request := reflect.ValueOf(r).Elem()
	for _, field := range limitedFields {
		if field.isPath {
			value := request.FieldByIndex(field.index)
			value.SetString(convert(value.String()))
		}
	}
}

type textLimit struct {
	bytes int
	// nul allows the NUL character, and anyBytes what is not UTF-8.
	nul, anyBytes bool
}

func (l textLimit) check(name string, value reflect.Value) *Error {
	text := value.String()
	switch {
	case len(text) > l.bytes:
		return Errorf(TooLarge, "the field %q has %d bytes and the limit is %d", name, len(text), l.bytes)
	case !l.nul && strings.IndexByte(text, 0) >= 0:
		return Errorf(BadRequest, "the field %q holds a NUL character", name)
	case !l.anyBytes && !utf8.ValidString(text):
		return Errorf(BadRequest, "the field %q is not valid UTF-8", name)
	}
	return nil
}

func upTo(most float64) limit {
	return func(name string, value reflect.Value) *Error {
		var number float64
		if value.CanInt() {
			number = float64(value.Int())
		} else {
			number = value.Float()
		}
		if number < 0 || number > most || math.IsNaN(number) {
			return Errorf(BadRequest, "the field %q is %.15g and must be from 0 to %.0f", name, number, most)
		}
		return nil
	}
}

func checkContent(_ string, value reflect.Value) *Error {
	if value.Len() > MaxContent {
		return Errorf(TooLarge, "the request holds %d bytes of data and the limit is %d; "+
			"send a large file in parts with fs.upload", value.Len(), MaxContent)
	}
	return nil
}

func checkMode(name string, value reflect.Value) *Error {
	mode := value.Uint()
	if mode > 0o777 {
		return Errorf(BadRequest, `the field %q is %d (octal %o) and may hold only permission bits; `+
			`write them as a string such as "755"`, name, mode, mode)
	}
	return nil
}

func checkHash(name string, value reflect.Value) *Error {
	const digits = 64
	if value.Len() == digits {
		if _, err := hex.DecodeString(value.String()); err == nil {
			return nil
		}
	}
	return Errorf(BadRequest, "the field %q must be a SHA-256 as 64 hexadecimal digits, as fs.read returns it", name)
}

func (r *Request) checkEnv() *Error {
	total := 0
	for name, value := range r.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return Errorf(BadRequest, `%.64q in "env" is not a variable's name`, name)
		}
		if strings.IndexByte(value, 0) >= 0 || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return Errorf(BadRequest, `%.64q in "env" must be UTF-8 text without NUL characters`, name)
		}
		total += len(name) + len(value)
	}
	if total > MaxCommand {
		return Errorf(TooLarge, `the field "env" has %d bytes and the limit is %d`, total, MaxCommand)
	}
	return nil
}
