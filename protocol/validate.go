package protocol

import (
	"encoding/hex"
	"math"
	"strings"
	"unicode/utf8"
)

// Validate reports, as an *Error, why the daemon would refuse the request
// whatever the workspace holds. A batch is valid only if every step is.
func (r *Request) Validate() error {
	if r.ID == "" && r.Type != "" {
		if _, known := operations[r.Type]; known {
			return Errorf(BadRequest, `the field "id" is missing; give each request a unique string`)
		}
	}
	if err := r.check(); err != nil {
		return err
	}
	if r.Type != OpBatch {
		return nil
	}
	for i, step := range r.Requests {
		switch {
		case step == nil:
			return Errorf(BadRequest, "step %d of the batch is null", i+1)
		case step.Type == OpBatch || step.Type == OpCancel || step.Type == OpUnpair:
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
	op, known := operations[r.Type]
	if !known {
		return Errorf(UnknownType, "there is no operation %.64q; the operations are %s", r.Type, strings.Join(Operations(), ", "))
	}
	for _, need := range op.needs {
		if first, second, _ := strings.Cut(need, "|"); !r.has(first) && !r.has(second) {
			return Errorf(BadRequest, `%s needs the field "%s"`, r.Type, strings.ReplaceAll(need, "|", `" or "`))
		}
	}
	for _, check := range []func() *Error{r.checkText, r.checkNumbers, r.checkEnv, r.checkHashes} {
		if err := check(); err != nil {
			return err
		}
	}
	if len(r.Content) > MaxContent || len(r.Stdin) > MaxContent {
		return Errorf(TooLarge, "the request holds %d bytes of data and the limit is %d; send a large file in parts with fs.upload",
			max(len(r.Content), len(r.Stdin)), MaxContent)
	}
	if len(r.Requests) > MaxBatch {
		return Errorf(TooLarge, "the batch has %d steps and the limit is %d", len(r.Requests), MaxBatch)
	}
	return nil
}

func (r *Request) has(field string) bool {
	switch field {
	case "requests":
		return r.Requests != nil
	case "target":
		return r.Target != ""
	case "path":
		return r.Path != ""
	case "to":
		return r.To != ""
	case "upload":
		return r.Upload != ""
	case "old":
		return r.Old != ""
	case "pattern":
		return r.Pattern != ""
	case "cmd":
		return r.Cmd != ""
	case "shell":
		return r.Shell != ""
	case "proc":
		return r.Proc != ""
	case "rows":
		return r.Rows != 0
	case "cols":
		return r.Cols != 0
	case "port":
		return r.Port != 0
	case "conn":
		return r.Conn != ""
	}
	return false
}

func (r *Request) checkText() *Error {
	const allowNUL, allowBytes = 1, 2
	for _, f := range [...]struct {
		name, value  string
		limit, allow int
	}{
		{"id", r.ID, MaxName, 0}, {"scope", r.Scope, MaxName, 0}, {"task", r.Task, MaxName, 0},
		{"target", r.Target, MaxName, 0}, {"upload", r.Upload, MaxName, 0}, {"shell", r.Shell, MaxName, 0},
		{"proc", r.Proc, MaxName, 0}, {"conn", r.Conn, MaxName, 0}, {"commit", r.Commit, MaxName, 0},
		{"cursor", r.Cursor, MaxName, 0}, {"signal", r.Signal, MaxName, 0}, {"if_version", r.IfVersion, MaxName, 0},
		{"path", r.Path, MaxPath, allowBytes}, {"to", r.To, MaxPath, allowBytes}, {"cwd", r.Cwd, MaxPath, allowBytes},
		{"cmd", r.Cmd, MaxCommand, 0}, {"pattern", r.Pattern, MaxPattern, allowNUL}, {"glob", r.Glob, MaxPattern, 0},
		{"old", r.Old, MaxContent, allowNUL}, {"new", r.New, MaxContent, allowNUL},
	} {
		switch {
		case len(f.value) > f.limit:
			return Errorf(TooLarge, "the field %q has %d bytes and the limit is %d", f.name, len(f.value), f.limit)
		case f.allow != allowNUL && strings.IndexByte(f.value, 0) >= 0:
			return Errorf(BadRequest, "the field %q holds a NUL character", f.name)
		case f.allow != allowBytes && !utf8.ValidString(f.value):
			return Errorf(BadRequest, "the field %q is not valid UTF-8", f.name)
		}
	}
	return nil
}

func (r *Request) checkNumbers() *Error {
	const largestFile = 1 << 53 // the integers that every JSON parser keeps exact
	limit := float64(MaxEntries)
	if r.Type == OpExec {
		limit = MaxOutput
	}
	for _, f := range [...]struct {
		name         string
		value, limit float64
	}{
		{"offset", float64(r.Offset), largestFile}, {"length", float64(r.Length), largestFile},
		{"size", float64(r.Size), largestFile}, {"depth", float64(r.Depth), MaxPath},
		{"context", float64(r.Context), MaxContext}, {"limit", float64(r.Limit), limit},
		{"timeout", r.Timeout, MaxTimeout}, {"wait", r.Wait, MaxWait},
		{"rows", float64(r.Rows), math.MaxUint16}, {"cols", float64(r.Cols), math.MaxUint16},
		{"port", float64(r.Port), math.MaxUint16},
	} {
		if f.value < 0 || f.value > f.limit || math.IsNaN(f.value) {
			return Errorf(BadRequest, "the field %q is %.15g and must be from 0 to %.0f", f.name, f.value, f.limit)
		}
	}
	if r.Mode > 0o777 {
		return Errorf(BadRequest, `the field "mode" is %d (octal %o) and may hold only permission bits; write them as a string such as "755"`, r.Mode, r.Mode)
	}
	return nil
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

func (r *Request) checkHashes() *Error {
	for _, f := range [...]struct{ name, value string }{
		{"if_match", r.IfMatch}, {"if_none_match", r.IfNoneMatch},
	} {
		if f.value == "" {
			continue
		}
		if sum, err := hex.DecodeString(f.value); err != nil || len(sum) != 32 {
			return Errorf(BadRequest, "the field %q must be a SHA-256 as 64 hexadecimal digits, as fs.read returns it", f.name)
		}
	}
	return nil
}
