package protocol

import (
	"encoding/json"
	"reflect"
	"strings"
)

// shape is what encoding/json would build from a value: a struct, list or map.
// Anything else, which takes no more memory than its JSON, has a nil shape.
type shape struct {
	kind   reflect.Kind
	fields map[string]*member
	// item is the shape of a list's or map's values, and itemSize the memory that each takes.
	item     *shape
	itemSize int
}

// member is a field of a struct.
type member struct {
	name  string
	index []int
	shape *shape
}

func messageShape(t reflect.Type) *shape { return shapeOf(t, map[reflect.Type]*shape{}) }

func shapeOf(t reflect.Type, seen map[reflect.Type]*shape) *shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	if s := seen[t]; s != nil {
		return s
	}
	s := &shape{kind: t.Kind()}
	switch t.Kind() {
	case reflect.Struct:
		seen[t] = s
		s.fields = map[string]*member{}
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "" && name != "-" {
				s.fields[name] = &member{name, field.Index, shapeOf(field.Type, seen)}
			}
		}
	case reflect.Slice:
		s.item = shapeOf(t.Elem(), seen)
		s.itemSize = int(t.Elem().Size())
	case reflect.Map:
		s.item = shapeOf(t.Elem(), seen)
		s.itemSize = mapEntrySize
	default:
		return nil
	}
	return s
}

// field returns the field that encoding/json, which ignores letter case, gives
// a member of this name. It is nil if there is none.
func (s *shape) field(name string) *member {
	if exact := s.fields[name]; exact != nil {
		return exact
	}
	for _, m := range s.fields {
		if strings.EqualFold(m.name, name) {
			return m
		}
	}
	return nil
}
