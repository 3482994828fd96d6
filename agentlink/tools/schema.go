package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// Schema is a JSON Schema for an object. It marshals as one, and its fields fit
// the SDKs that take properties and required names apart.
type Schema struct {
	Type                 string         `json:"type"`
	Properties           map[string]any `json:"properties"`
	Required             []string       `json:"required,omitempty"`
	AdditionalProperties bool           `json:"additionalProperties"`
}

// Strict returns the schema as OpenAI's strict mode needs it: every property is required, and the
// optional ones may be null, which [Set.Call] takes for absent.
func (s Schema) Strict() map[string]any {
	required := append([]string{}, slices.Sorted(maps.Keys(s.Properties))...)
	properties := s.withTypes(func(name, kind string) any {
		if name == "" || slices.Contains(s.Required, name) {
			return kind
		}
		return []string{kind, "null"}
	})
	return map[string]any{"type": s.Type, "properties": properties, "required": required, "additionalProperties": false}
}

// Gemini returns the schema as the parameters of a Gemini function declaration, which are a subset of
// OpenAPI's without additionalProperties. For a tool with no arguments it is nil: leave parameters out.
func (s Schema) Gemini() map[string]any {
	if len(s.Properties) == 0 {
		return nil
	}
	properties := s.withTypes(func(_, kind string) any { return strings.ToUpper(kind) })
	schema := map[string]any{"type": strings.ToUpper(s.Type), "properties": properties}
	if len(s.Required) > 0 {
		schema["required"] = slices.Clone(s.Required)
	}
	return schema
}

// withTypes returns a copy of the properties with each type rewritten. The items of an array have no name.
func (s Schema) withTypes(rewrite func(name, kind string) any) map[string]any {
	var retype func(name string, schema any) any
	retype = func(name string, schema any) any {
		property, _ := schema.(map[string]any)
		kind, typed := property["type"].(string)
		if !typed {
			return schema
		}
		property = maps.Clone(property)
		property["type"] = rewrite(name, kind)
		if items, isArray := property["items"]; isArray {
			property["items"] = retype("", items)
		}
		return property
	}
	properties := map[string]any{}
	for name, property := range s.Properties {
		properties[name] = retype(name, property)
	}
	return properties
}

// A definition's input is a struct, from whose tags come both the schema and
// the decoding: `arg:"name"`, with ",required" where it is, and `doc:"…"`.
type definition struct {
	Tool
	params []param
	run    func(ctx context.Context, r *run, input json.RawMessage) error
}

type param struct {
	name, doc string
	kind      string // its type in JSON Schema
	required  bool
}

var kinds = map[reflect.Kind]string{
	reflect.String: "string", reflect.Int: "integer", reflect.Float64: "number",
	reflect.Bool: "boolean", reflect.Slice: "array",
	reflect.Pointer: "integer", // an *int tells zero from absent
}

func define[Input any](tool Tool, do func(*run, context.Context, Input) error) definition {
	var params []param
	for field := range reflect.TypeFor[Input]().Fields() {
		name, required := strings.CutSuffix(field.Tag.Get("arg"), ",required")
		params = append(params, param{name, field.Tag.Get("doc"), kinds[field.Type.Kind()], required})
	}
	return definition{tool, params, func(ctx context.Context, r *run, raw json.RawMessage) error {
		var input Input
		if err := decode(raw, params, reflect.ValueOf(&input).Elem()); err != nil {
			return fmt.Errorf("%w. Nothing was done. The input of %s is %s", err, tool.Name, usage(params))
		}
		return do(r, ctx, input)
	}}
}

func schemaOf(params []param) Schema {
	schema := Schema{Type: "object", Properties: map[string]any{}}
	for _, p := range params {
		property := map[string]any{"type": p.kind, "description": p.doc}
		if p.kind == "array" {
			property["items"] = map[string]any{"type": "string"}
		}
		schema.Properties[p.name] = property
		if p.required {
			schema.Required = append(schema.Required, p.name)
		}
	}
	return schema
}

func usage(params []param) string {
	parts := make([]string, len(params))
	for i, p := range params {
		parts[i] = p.name + "?: " + p.kind
		if p.required {
			parts[i] = p.name + ": " + p.kind
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// decode refuses an unknown or missing argument, since a misspelt "content"
// would otherwise empty a file.
func decode(raw json.RawMessage, params []param, into reflect.Value) error {
	var given map[string]json.RawMessage
	err := json.Unmarshal(raw, &given)
	// The decoder would replace bytes that are not UTF-8 without a word.
	if len(bytes.TrimSpace(raw)) > 0 && (err != nil || !utf8.Valid(raw)) {
		return errors.New("the input is not a JSON object, or is cut short")
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.ContainsFunc(params, func(p param) bool { return p.name == name }) {
			return fmt.Errorf("there is no argument %.64q", name)
		}
	}
	for i, p := range params {
		value, field := p.mend(given[p.name]), into.Field(i)
		if len(value) == 0 || string(value) == "null" {
			if p.required {
				return fmt.Errorf("the argument %q is missing", p.name)
			}
			continue
		}
		if err := json.Unmarshal(value, field.Addr().Interface()); err != nil {
			return fmt.Errorf("the argument %q must be of type %s", p.name, p.kind)
		}
		field = reflect.Indirect(field)
		if (field.CanInt() && field.Int() < 0) || (field.CanFloat() && field.Float() < 0) {
			return fmt.Errorf("the argument %q must not be negative", p.name)
		}
	}
	return nil
}

// mend undoes what models often do to a value that is not text: they quote it,
// write 10 as 10.0 or true as True, or give one item in place of a list.
func (p param) mend(value json.RawMessage) json.RawMessage {
	var quoted string
	err := json.Unmarshal(value, &quoted)
	if p.kind != "string" && bytes.HasPrefix(value, []byte(`"`)) && err == nil {
		switch {
		case p.kind != "array":
			value = []byte(strings.ToLower(quoted))
		case json.Valid([]byte(quoted)) && strings.HasPrefix(quoted, "["):
			value = []byte(quoted)
		default:
			value = fmt.Appendf(nil, "[%s]", value)
		}
	}
	if p.kind == "integer" {
		value = bytes.TrimSuffix(value, []byte(".0"))
	}
	return value
}
