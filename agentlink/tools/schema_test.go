package tools

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

func toJSON(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

func TestStrictSchemasTakeNullForWhatIsOptional(t *testing.T) {
	samples := map[string]any{"string": "x", "integer": 1, "number": 1.5, "boolean": true, "array": []any{"x"}}
	for _, d := range (Core | Browser | Desktop).definitions() {
		strict := toJSON(schemaOf(d.params).Strict())
		var schema jsonschema.Schema
		if err := json.Unmarshal(strict, &schema); err != nil {
			t.Fatal(err)
		}
		allRequired := slices.Equal(schema.Required, slices.Sorted(maps.Keys(schema.Properties)))
		if !allRequired || schema.Required == nil || !strings.Contains(string(strict), `"additionalProperties":false`) {
			t.Errorf("%s is not strict: %s", d.Name, strict)
		}
		resolved, err := schema.Resolve(nil)
		if err != nil {
			t.Fatal(err)
		}
		input, fields := map[string]any{}, []reflect.StructField{}
		for _, p := range d.params {
			input[p.name] = nil
			if p.required {
				input[p.name] = samples[p.kind]
			}
			fields = append(fields, reflect.StructField{Name: "F" + p.name, Type: reflect.TypeOf(samples[p.kind])})
		}
		if err := resolved.Validate(input); err != nil {
			t.Errorf("%s refuses %s: %v", d.Name, toJSON(input), err)
		}
		if err := decode(toJSON(input), d.params, reflect.New(reflect.StructOf(fields)).Elem()); err != nil {
			t.Errorf("%s cannot decode %s: %v", d.Name, toJSON(input), err)
		}
	}
}

func TestVendorsFormsOfASchema(t *testing.T) {
	schema := schemaOf([]param{{"paths", "P", "array", false}, {"n", "N", "integer", true}})
	plain := string(toJSON(schema))
	for _, c := range []struct {
		form map[string]any
		want string
	}{
		{schema.Gemini(), `{"properties":{"n":{"description":"N","type":"INTEGER"},` +
			`"paths":{"description":"P","items":{"type":"STRING"},"type":"ARRAY"}},"required":["n"],"type":"OBJECT"}`},
		{schema.Strict(), `{"additionalProperties":false,"properties":{"n":{"description":"N","type":"integer"},` +
			`"paths":{"description":"P","items":{"type":"string"},"type":["array","null"]}},` +
			`"required":["n","paths"],"type":"object"}`},
		{schemaOf(nil).Gemini(), `null`},
	} {
		if got := string(toJSON(c.form)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	if string(toJSON(schema)) != plain {
		t.Error("making a form changed the schema")
	}
}
