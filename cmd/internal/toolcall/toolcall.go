// Package toolcall offers agentlink/tools to programs that are not in Go, as three more
// requests in the protocol's form. `towline call` and the gateway answer them, on the
// agent's side, so they work with a daemon of any version. docs/gateway.md has their fields.
package toolcall

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/protocol"
)

const (
	opList         = "tools.list"
	opCall         = "tools.call"
	opInstructions = "tools.instructions"

	// maxBudget keeps a result's text within one message, however it is escaped.
	maxBudget = 4 << 20
)

// Handles reports whether req is for [Runner.Do] rather than for a daemon.
func Handles(req *protocol.Request) bool {
	return req.Type == opList || req.Type == opCall || req.Type == opInstructions
}

// Do answers a request that [Handles] accepts. A tool's failure is text for the model, in a result that is ok.
//
// What the tool changes is requested under req's own id and scope. So a repeat runs nothing, and a
// cancel that names req reaches the command.
func (r *Runner) Do(ctx context.Context, client *agentlink.Client, req *protocol.Request) *protocol.Result {
	answer := r.call
	switch req.Type {
	case opList:
		answer = list
	case opInstructions:
		answer = instructions
	}
	result, err := answer(agentlink.WithRequestID(ctx, req.Scope, req.ID), client, req)
	if err != nil {
		return protocol.Failure(req.ID, err)
	}
	result.ID, result.OK = req.ID, true
	return result
}

type description struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Schema      any    `json:"schema"`
	ReadOnly    bool   `json:"read_only"`
}

var forms = map[string]func(tools.Schema) any{
	"":       func(s tools.Schema) any { return s },
	"strict": func(s tools.Schema) any { return s.Strict() },
	"gemini": func(s tools.Schema) any { return s.Gemini() },
}

func list(ctx context.Context, client *agentlink.Client, req *protocol.Request) (*protocol.Result, error) {
	var groups, form string
	var features []string
	err := decode(req, map[string]any{"groups": &groups, "features": &features, "form": &form})
	if err != nil {
		return nil, err
	}
	inForm, known := forms[form]
	if !known {
		return nil, protocol.Errorf(protocol.BadRequest, `the field "form" is %.32q and must be strict or gemini`, form)
	}
	set := tools.Set{Client: client}
	set.Groups, err = chooseGroups(groups, features)
	if err != nil {
		return nil, err
	}
	offered, err := set.List(ctx)
	if err != nil {
		return nil, err
	}
	described := make([]description, len(offered))
	for i, tool := range offered {
		described[i] = description{tool.Name, tool.Description, inForm(tool.Schema), tool.ReadOnly}
	}
	return resultWith(map[string]any{"tools": described})
}

// chooseGroups returns the named groups, or else those that work by the features of a hello that the
// caller has had. With neither it returns none, and the daemon is asked.
func chooseGroups(names string, features []string) (tools.Groups, error) {
	if names != "" {
		groups, err := tools.ParseGroups(names)
		if err != nil {
			return 0, protocol.Errorf(protocol.BadRequest, "%v", err)
		}
		return groups, nil
	}
	if features == nil {
		return 0, nil
	}
	groups := tools.Core
	for _, feature := range features {
		named, _ := tools.ParseGroups(feature) // most features name no group
		groups |= named
	}
	return groups, nil
}

func instructions(ctx context.Context, client *agentlink.Client, req *protocol.Request) (*protocol.Result, error) {
	var wait maxWait
	if err := decode(req, map[string]any{"max_wait": &wait}); err != nil {
		return nil, err
	}
	text, err := tools.Set{Client: client, MaxWait: time.Duration(wait)}.Instructions(ctx)
	return &protocol.Result{Text: text}, err
}

// maxWait is [tools.Set.MaxWait], given in seconds.
type maxWait time.Duration

func (w *maxWait) UnmarshalJSON(data []byte) error {
	var seconds float64
	if json.Unmarshal(data, &seconds) != nil || seconds < 0 || seconds > protocol.MaxTimeout {
		return fmt.Errorf("give from 0 to %d seconds", protocol.MaxTimeout)
	}
	*w = maxWait(seconds * float64(time.Second))
	return nil
}

func (r *Runner) call(ctx context.Context, client *agentlink.Client, req *protocol.Request) (*protocol.Result, error) {
	set := tools.Set{Client: client, Task: req.Task}
	var use tools.Call
	err := decode(req, map[string]any{
		"name": &use.Name, "input": &use.Input, "budget": &set.Budget, "max_wait": (*maxWait)(&set.MaxWait),
	})
	if err != nil {
		return nil, err
	}
	if set.MaxWait > 0 && !r.OneClient {
		return nil, protocol.Errorf(protocol.BadRequest, `a gateway keeps no call beyond its answer, so it takes no `+
			`"max_wait"; repeat the request with its id to wait on, or use process_start`)
	}
	if use.Name == "" {
		return nil, protocol.Errorf(protocol.BadRequest, `%s needs the field "name"; %s gives the names`, opCall, opList)
	}
	if set.Budget < 0 || set.Budget > maxBudget {
		return nil, protocol.Errorf(protocol.BadRequest, `the field "budget" must be from 0 to %d`, maxBudget)
	}
	outcome := r.run(ctx, req, set, use)
	members := map[string]any{"is_error": outcome.IsError}
	if outcome.Image != nil {
		members["media_type"] = outcome.MediaType
	}
	result, err := resultWith(members)
	if err != nil {
		return nil, err
	}
	result.Text, result.Content = outcome.Text, outcome.Image
	return result, nil
}

// decode fills fields from the members that the protocol does not have. It refuses any other, since
// a misspelt "input" would run the tool with its defaults.
func decode(req *protocol.Request, fields map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(req.Unknown)) {
		field, known := fields[name]
		if !known {
			return protocol.Errorf(protocol.BadRequest, "%s has no field %.64q", req.Type, name)
		}
		if err := json.Unmarshal(req.Unknown[name], field); err != nil {
			return protocol.Errorf(protocol.BadRequest, "the field %q is not valid: %.200v", name, err)
		}
	}
	return nil
}

func resultWith(members map[string]any) (*protocol.Result, error) {
	result := &protocol.Result{Unknown: map[string]json.RawMessage{}}
	for name, value := range members {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		result.Unknown[name] = encoded
	}
	return result, nil
}
