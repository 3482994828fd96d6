//go:build linux

package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	js "github.com/chromedp/cdproto/runtime"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

const (
	maxMessages = 200 // kept for each document
	maxNews     = 10  // given with an action's result
	maxRequests = 500 // followed at once
	maxSource   = 300 // bytes
)

// A console holds the messages and the open requests of a tab's document.
type console struct {
	messages []consoleMessage
	requests map[network.RequestID]*request
	// answers counts the awaited requests that have had an answer.
	answers int
	// nextStatus is the HTTP status of a document that is about to replace this one.
	nextStatus int
}

type consoleMessage struct {
	protocol.PageMessage
	told bool
}

type request struct {
	method, url string
	began       time.Time
	// awaited means that the page is likely to change with the answer, which has not come.
	awaited bool
}

func isProblem(level string) bool { return level != "info" && level != "debug" }

func (c *console) add(level, text, source string) {
	if len(c.messages) == maxMessages {
		// A talkative page must not push out its own error.
		oldest := slices.IndexFunc(c.messages, func(m consoleMessage) bool { return !isProblem(m.Level) })
		oldest = max(oldest, 0)
		c.messages = slices.Delete(c.messages, oldest, oldest+1)
	}
	c.messages = append(c.messages, consoleMessage{PageMessage: protocol.PageMessage{
		Level: level, Text: family.Cut(text, maxText), Source: family.Cut(source, maxSource),
	}})
}

// take returns all messages, or else the problems that have not been told, each once.
func (c *console) take(all bool) (taken []protocol.PageMessage, more int) {
	for i, m := range c.messages {
		c.messages[i].told = true
		if all || !m.told && isProblem(m.Level) && !slices.Contains(taken, m.PageMessage) {
			taken = append(taken, m.PageMessage)
		}
	}
	if all || len(taken) <= maxNews {
		return taken, 0
	}
	return taken[:maxNews], len(taken) - maxNews
}

func levelOf(kind string) string {
	switch kind {
	case "error", "assert":
		return "error"
	case "warning":
		return "warning"
	case "debug", "verbose":
		return "debug"
	}
	return "info"
}

func position(url string, line int64) string {
	if url == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", family.Cut(url, maxSource/2), line+1)
}

func (c *console) noteCall(e js.EventConsoleAPICalled) {
	var parts []string
	for _, argument := range e.Args {
		parts = append(parts, family.Cut(display(argument), maxText))
	}
	source := ""
	if e.StackTrace != nil && len(e.StackTrace.CallFrames) > 0 && e.StackTrace.CallFrames[0] != nil {
		source = position(e.StackTrace.CallFrames[0].URL, e.StackTrace.CallFrames[0].LineNumber)
	}
	c.add(levelOf(string(e.Type)), format(parts), source)
}

// format fills in the directives of a console call's first argument, as in console.error("%s failed", name).
func format(parts []string) string {
	if len(parts) == 0 {
		return ""
	}
	var text strings.Builder
	pattern, rest := parts[0], parts[1:]
	for i := 0; i < len(pattern); i++ {
		isDirective := pattern[i] == '%' && i+1 < len(pattern) && strings.IndexByte("sdifoOc", pattern[i+1]) >= 0
		if !isDirective || len(rest) == 0 {
			text.WriteByte(pattern[i])
			continue
		}
		i++
		if pattern[i] != 'c' { // which takes a style
			text.WriteString(rest[0])
		}
		rest = rest[1:]
	}
	return strings.Join(append([]string{text.String()}, rest...), " ")
}

// display writes a value much as a console would.
func display(value *js.RemoteObject) string {
	if value == nil {
		return "undefined"
	}
	var text string
	if value.Type == "string" && json.Unmarshal(value.Value, &text) == nil {
		return text
	}
	if value.Preview == nil || value.Subtype != "" && value.Subtype != "array" {
		return cmp.Or(value.Description, string(value.Value), string(value.Type))
	}
	var members []string
	for _, property := range value.Preview.Properties {
		switch {
		case property == nil:
		case value.Subtype == "array":
			members = append(members, property.Value)
		default:
			members = append(members, property.Name+": "+property.Value)
		}
	}
	if value.Preview.Overflow {
		members = append(members, "…")
	}
	if value.Subtype == "array" {
		return "[" + strings.Join(members, ", ") + "]"
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func thrown(details *js.ExceptionDetails) string {
	if details.Exception == nil {
		return family.Cut(details.Text, maxText)
	}
	return family.Cut(display(details.Exception), maxText)
}

func (c *console) noteException(e js.EventExceptionThrown) {
	if details := e.ExceptionDetails; details != nil {
		c.add("error", "Uncaught "+thrown(details), position(details.URL, details.LineNumber))
	}
}

// noteEntry keeps the browser's own remarks, such as that CORS blocked a request.
func (c *console) noteEntry(e log.EventEntryAdded) {
	// The network's events tell of a failed request better.
	if e.Entry != nil && (e.Entry.NetworkRequestID == "" || e.Entry.Source != "network") {
		c.add(levelOf(string(e.Entry.Level)), e.Entry.Text, position(e.Entry.URL, e.Entry.LineNumber))
	}
}

func (c *console) noteRequest(e network.EventRequestWillBeSent) {
	// The browser asks for an icon by itself, and most servers have none.
	if e.Request == nil || len(e.RequestID) > maxID || strings.HasSuffix(e.Request.URL, "/favicon.ico") {
		return
	}
	if c.requests == nil || len(c.requests) == maxRequests {
		c.requests = map[network.RequestID]*request{}
	}
	awaited := []network.ResourceType{"Document", "Fetch", "Script", "Stylesheet", "XHR"}
	c.requests[e.RequestID] = &request{
		method: family.Cut(e.Request.Method, maxID), url: family.Cut(e.Request.URL, maxSource),
		began: time.Now(), awaited: slices.Contains(awaited, e.Type),
	}
}

// answer returns the request, which is nil if it was not followed.
func (c *console) answer(id network.RequestID) *request {
	r := c.requests[id]
	if r != nil && r.awaited {
		r.awaited = false
		c.answers++
	}
	return r
}

func (c *console) noteResponse(e network.EventResponseReceived) {
	r := c.answer(e.RequestID)
	if r != nil && e.Response != nil && e.Response.Status >= 400 {
		c.add("request", fmt.Sprintf("%s: status %d", r.method, e.Response.Status), r.url)
		delete(c.requests, e.RequestID)
	}
}

func (c *console) noteFailure(e network.EventLoadingFailed) {
	r := c.answer(e.RequestID)
	if r != nil && !e.Canceled {
		c.add("request", r.method+": "+cmp.Or(e.ErrorText, string(e.BlockedReason)), r.url)
	}
	delete(c.requests, e.RequestID)
}

// awaitsSince reports whether a request that began after a time still lacks its answer.
func (c *console) awaitsSince(since time.Time) bool {
	for _, r := range c.requests {
		if r.awaited && r.began.After(since) {
			return true
		}
	}
	return false
}
