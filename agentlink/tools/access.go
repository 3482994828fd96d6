package tools

import (
	"cmp"
	"context"
	"errors"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

var accessTools = []definition{
	define(Tool{
		Name: "request_access",
		Description: "Ask the owner for one host, port or path that you were refused and need. It waits for their " +
			"answer. They are a busy person, so ask only for what the task cannot do without.",
	}, (*run).requestAccess),
}

type accessInput struct {
	Host   string `arg:"host" doc:"A host for commands to reach, such as api.example.com or db.example.com:5432."`
	Port   int    `arg:"port" doc:"A port of the owner's machine, which commands then find on localhost."`
	Path   string `arg:"path" doc:"A file or directory in the workspace."`
	Level  string `arg:"level" doc:"For a path: read or write."`
	Reason string `arg:"reason,required" doc:"Why you need it, in a sentence that the owner will read."`
}

var grantLengths = map[string]string{
	"once":    "Allowed once: for your next command, or your next read or change of the path.",
	"run":     "Allowed until the owner stops sharing the folder.",
	"always":  "Allowed from now on.",
	"already": "The owner's settings allow this already, so they were not asked. A failure has another cause.",
}

func (r *run) requestAccess(ctx context.Context, in accessInput) error {
	res, err := r.client.Do(ctx, &protocol.Request{
		Type: protocol.OpAccessRequest, Host: in.Host, Port: in.Port, Path: in.Path, Level: in.Level, Reason: in.Reason,
	})
	if errors.Is(err, protocol.UnknownType) {
		return errors.New("the owner's Towline is too old to take requests; tell the user what you need")
	}
	if err != nil {
		return err
	}
	r.say("%s", cmp.Or(grantLengths[res.Granted], "Allowed."))
	r.sayOutcome(agentlink.Outcome{Notice: res.Notice})
	return nil
}
