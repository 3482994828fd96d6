package ops

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// Fields reads a request's fields by their names in JSON. A name that the request's
// type lacks is a mistake in the table, and panics; a test tries every row.
type Fields struct {
	request reflect.Value
	index   map[string][]int
}

// indexes holds, for each type of request, the position of each field by name.
var indexes sync.Map

// FieldsOf returns the fields of a *protocol.Request.
func FieldsOf(request any) Fields {
	value := reflect.ValueOf(request).Elem()
	index, found := indexes.Load(value.Type())
	if !found {
		positions := map[string][]int{}
		for _, field := range reflect.VisibleFields(value.Type()) {
			positions[FieldName(field)] = field.Index
		}
		index, _ = indexes.LoadOrStore(value.Type(), positions)
	}
	return Fields{value, index.(map[string][]int)}
}

// FieldName returns a field's name in JSON. One that the codec writes by hand is
// tagged "-", and has its Go name in lower case.
func FieldName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" || name == "-" {
		return strings.ToLower(field.Name)
	}
	return name
}

func (f Fields) field(name string) reflect.Value {
	position, found := f.index[name]
	if !found {
		panic("a request has no field " + name)
	}
	return f.request.FieldByIndex(position)
}

// Has reports whether the field is set.
func (f Fields) Has(name string) bool { return !f.field(name).IsZero() }

// Text returns the field's value. For a list that is not of strings, it is the length.
func (f Fields) Text(name string) string {
	field := f.field(name)
	switch field.Kind() {
	case reflect.String:
		return field.String()
	case reflect.Slice:
		if texts, ok := field.Interface().([]string); ok {
			return strings.Join(texts, ", ")
		}
		return strconv.Itoa(field.Len())
	}
	return fmt.Sprint(field)
}
