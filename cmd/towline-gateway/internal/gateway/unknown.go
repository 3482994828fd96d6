package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/towline-dev/towline/protocol"
)

const (
	// strictHandling is the preference of RFC 7240 by which a caller has unknown fields refused.
	strictHandling = "handling=strict"
	ignoredHeader  = "Towline-Ignored"
	// The header names this many fields at most, and this much of each.
	mostIgnored, longestIgnored = 16, 64
)

// unknownFields is what one request does about the fields that the gateway does not
// know. Callers have always been free to send them in JSON, so by default they are
// only named in the answer. A caller who relies on a newer field, which may be there
// to make the request safe, asks for a refusal instead.
type unknownFields struct {
	strict bool
	answer http.Header
}

type unknownFieldsKey struct{}

// withUnknownFields reads the caller's preference, and confirms it in the answer's header.
func withUnknownFields(ctx context.Context, request, answer http.Header) context.Context {
	u := unknownFields{answer: answer}
	for preference := range strings.SplitSeq(strings.Join(request.Values("Prefer"), ","), ",") {
		preference, _, _ = strings.Cut(preference, ";")
		preference = strings.NewReplacer(" ", "", `"`, "").Replace(preference)
		if strings.EqualFold(preference, strictHandling) {
			u.strict = true
			answer.Set("Preference-Applied", strictHandling)
		}
	}
	return context.WithValue(ctx, unknownFieldsKey{}, u)
}

func unknownFieldsOf(ctx context.Context) unknownFields {
	return ctx.Value(unknownFieldsKey{}).(unknownFields)
}

// report refuses the named fields, or tells the caller that they had no effect.
func (u unknownFields) report(names []string) error {
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	if u.strict {
		return protocol.Errorf(protocol.BadRequest,
			"this gateway does not know the field %.64q, so nothing ran; check its spelling, or upgrade the gateway",
			names[0])
	}
	var shown []string
	for _, name := range names[:min(len(names), mostIgnored)] {
		shown = append(shown, url.QueryEscape(fmt.Sprintf("%.*s", longestIgnored, name)))
	}
	u.answer.Set(ignoredHeader, strings.Join(shown, ", "))
	return nil
}

// skipped is a JSON value that is passed over, and takes no memory.
type skipped struct{}

func (skipped) UnmarshalJSON([]byte) error { return nil }

// checkJSON reports the members of an object that are neither fields of the message nor named in also.
func (u unknownFields) checkJSON(data []byte, message protoreflect.Message, also ...string) error {
	var members map[string]skipped
	_ = json.Unmarshal(data, &members) // the message's own decoder reports broken JSON
	fields := message.Descriptor().Fields()
	isKnown := func(name string) bool {
		return fields.ByJSONName(name) != nil || fields.ByTextName(name) != nil || slices.Contains(also, name)
	}
	return u.report(slices.DeleteFunc(slices.Collect(maps.Keys(members)), isKnown))
}

// refuseUnknownNumbers checks a message that came in the binary form. There an unknown
// field is never a stray: it is one that a newer caller has set, and counts on.
func refuseUnknownNumbers(message protoreflect.Message) (err error) {
	if len(message.GetUnknown()) > 0 {
		return protocol.Errorf(protocol.BadRequest,
			"the %s has a field that this gateway does not know; leave it unset, or upgrade the gateway",
			message.Descriptor().Name())
	}
	message.Range(func(_ protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if inner, isMessage := value.Interface().(protoreflect.Message); isMessage {
			err = refuseUnknownNumbers(inner)
		}
		return err == nil
	})
	return err
}
