package gateway

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/service"
	"github.com/towline-dev/towline/protocol"
)

const eventStreamType = "text/event-stream"

type outputJSON struct {
	Type           string `json:"type"`
	Stdout         string `json:"stdout"`
	StdoutEncoding string `json:"stdout_encoding,omitzero"`
	Stderr         string `json:"stderr"`
	StderrEncoding string `json:"stderr_encoding,omitzero"`
}

func outputOf(kind string, stdout, stderr []byte) outputJSON {
	out := outputJSON{Type: kind}
	out.Stdout, out.StdoutEncoding = asText(stdout)
	out.Stderr, out.StderrEncoding = asText(stderr)
	return out
}

func asText(data []byte) (text, encoding string) {
	if utf8.Valid(data) {
		return string(data), ""
	}
	return base64.StdEncoding.EncodeToString(data), "base64"
}

type executionJSON struct {
	outputJSON
	ExitCode  int    `json:"exit_code"`
	TimedOut  bool   `json:"timed_out"`
	Truncated bool   `json:"truncated,omitzero"`
	Signal    string `json:"signal,omitzero"`
	Exceeded  string `json:"exceeded,omitzero"`
	outcomeJSON
}

func (g *Gateway) executionOf(exit agentlink.Exit, err error) executionJSON {
	result := executionJSON{
		outputJSON: outputOf("result", exit.Stdout, exit.Stderr), outcomeJSON: succeeded(exit.Outcome),
		ExitCode: exit.Code, TimedOut: service.TimedOut(err), Truncated: exit.Truncated,
		Signal: exit.Signal, Exceeded: exit.Exceeded,
	}
	if err != nil {
		failure := g.failure(err)
		result.OK, result.Error, result.Message = false, failure.Code, failure.Message
	}
	return result
}

func (g *Gateway) execute(w http.ResponseWriter, r *http.Request) error {
	req := new(pb.ExecuteRequest)
	body, err := lenientBody(r, req, "stream")
	if err != nil {
		return err
	}
	var options struct{ Stream bool }
	if body != nil {
		if err := json.Unmarshal(body, &options); err != nil {
			return protocol.Errorf(protocol.BadRequest, `the field "stream" must be true or false`)
		}
	}
	wantsSSE := strings.Contains(r.Header.Get("Accept"), eventStreamType)
	events := eventWriter{w: w, sse: wantsSSE, partial: map[string][]byte{}}
	var output service.Output
	if options.Stream || events.sse {
		output = events.output
	}
	exit, err := g.service.Run(r.Context(), req, output)
	if err != nil && !service.TimedOut(err) && !events.begun {
		return err
	}
	if output == nil {
		return writeJSON(w, g.executionOf(exit, err))
	}
	stdout, stderr := events.partial["stdout"], events.partial["stderr"]
	if len(stdout)+len(stderr) > 0 {
		_ = events.send(outputOf("output", stdout, stderr))
	}
	_ = events.send(g.executionOf(exit, err))
	return nil
}

// eventWriter streams JSON lines or server-sent events. The headers wait for the
// first, so that a refusal still gets its own status.
type eventWriter struct {
	w          http.ResponseWriter
	sse, begun bool
	// partial holds the start of a character that each stream has not finished.
	partial map[string][]byte
}

func (e *eventWriter) output(stream string, data []byte) error {
	data = append(e.partial[stream], data...)
	whole := len(data)
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				whole = i
			}
			break
		}
	}
	e.partial[stream] = data[whole:]
	switch {
	case whole == 0:
		return nil
	case stream == "stderr":
		return e.send(outputOf("output", nil, data[:whole]))
	}
	return e.send(outputOf("output", data[:whole], nil))
}

func (e *eventWriter) send(event any) error {
	line, err := encodeLine(event)
	if err != nil {
		return err
	}
	contentType := "application/x-ndjson"
	if e.sse {
		contentType, line = eventStreamType, []byte("data: "+string(line)+"\n")
	}
	if !e.begun {
		e.w.Header().Set("Content-Type", contentType)
		e.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the output back
		e.begun = true
	}
	if _, err := e.w.Write(line); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}
