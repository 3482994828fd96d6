package ops

import "cmp"

var table = map[string]Op{
	"hello": {Access: Reads, Approval: Never},
	// A batch has no effects, access or approval of its own: each step has its row's.
	"batch":  {Needs: needs("requests"), Access: Reads, Approval: Never, Alone: true, subject: steps},
	"cancel": {Needs: needs("target"), Access: Frees, Approval: Never, Alone: true, subject: firstOf("target")},
	"unpair": {Access: Paired, Approval: Never, Alone: true},

	"fs.read": {
		Needs: needs("path"), Access: Reads, Approval: Never, OnePath: true, subject: path, routine: laterRange,
	},
	"fs.list":  {Needs: needs("path"), Access: Reads, Approval: Never, OnePath: true, subject: path},
	"fs.stat":  {Needs: needs("path"), Access: Reads, Approval: Never, OnePath: true, subject: path},
	"fs.grep":  {Needs: needs("pattern"), Access: Reads, Approval: Never, subject: both("pattern", " ", "path")},
	"fs.glob":  {Needs: needs("pattern"), Access: Reads, Approval: Never, subject: both("pattern", " ", "path")},
	"fs.watch": {Access: Reads, Approval: Never, OnePath: true, subject: path, routine: always},

	// The owner is asked about an upload by the fs.write that installs it.
	"fs.upload": {Needs: needs("upload"), Approval: Never, subject: firstOf("upload"), routine: always},
	"fs.write":  write("path"),
	"fs.edit":   write("path", "old"),
	"fs.mkdir":  write("path"),
	"fs.remove": {
		Effects: true, Needs: needs("path"), Access: Frees, Approval: AsWrite, Outcome: true, OnePath: true,
		subject: path,
	},
	"fs.rename": {
		Effects: true, Needs: needs("path", "to"), Approval: AsWrite, Outcome: true,
		subject: both("path", " -> ", "to"),
	},

	"changes.list": {Access: Reads, Approval: Never},
	"changes.diff": {Access: Reads, Approval: Never, SelectsByTask: true, subject: path},
	"changes.undo": {Effects: true, Approval: AsWrite, Outcome: true, SelectsByTask: true, subject: undone},

	"shell.exec": {
		Effects: true, Needs: needs("cmd"), Approval: AsCommand, Outcome: true, Lasts: true, subject: firstOf("cmd"),
	},
	"shell.open":  {Effects: true, Approval: AsCommand},
	"shell.close": {Effects: true, Needs: needs("shell"), Access: Frees, Approval: Never, subject: firstOf("shell")},

	"proc.start":  {Effects: true, Needs: needs("cmd"), Approval: AsCommand, subject: firstOf("cmd")},
	"proc.read":   {Needs: needs("proc|target"), Access: Reads, Approval: Never, subject: process, routine: always},
	"proc.write":  {Effects: true, Needs: needs("proc|target"), Approval: AsCommand, subject: process, routine: always},
	"proc.signal": {Effects: true, Needs: needs("proc"), Access: Frees, Approval: Never, subject: signal},
	"proc.resize": {Needs: needs("proc", "rows", "cols"), Approval: Never, subject: process, routine: always},
	"proc.list":   {Access: Reads, Approval: Never},

	// What listens on a port may run whatever it is sent.
	"net.dial":  {Effects: true, Needs: needs("port"), Approval: AsCommand, subject: port},
	"net.read":  {Needs: needs("conn"), Approval: Never, subject: firstOf("conn"), routine: always},
	"net.write": {Needs: needs("conn"), Approval: Never, subject: firstOf("conn"), routine: always},
	"net.close": {Needs: needs("conn"), Access: Frees, Approval: Never, subject: firstOf("conn"), routine: always},

	// It asks the owner itself.
	"access.request": {Effects: true, Needs: needs("reason"), Approval: Never, Alone: true, subject: wanted},

	"browser.navigate": action(firstOf("url"), "url"),
	"browser.back":     action(nil),
	"browser.click":    action(spot, "ref|x"),
	"browser.hover":    action(spot, "ref|x"),
	"browser.type":     action(ref, "ref"), // the text may be a password, so it stays out of the log
	"browser.press":    action(firstOf("keys"), "keys"),
	"browser.select":   action(ref, "ref", "values"),
	"browser.scroll":   action(firstOf("direction", "ref"), "direction|ref"),
	"browser.drag":     action(both("ref", " -> ", "to"), "ref", "to"),
	"browser.dialog":   action(answer),
	"browser.upload":   action(firstOf("paths"), "paths"),
	"browser.download": action(path, "path"),
	"browser.evaluate": action(firstOf("script"), "script"),
	"browser.resize":   action(both("width", "x", "height"), "width", "height"),
	"browser.close":    {Effects: true, Access: Frees, Approval: Never, subject: firstOf("tab")},
	// These only look, and never start the browser.
	"browser.snapshot":   {Approval: Never, subject: ref},
	"browser.console":    {Approval: Never},
	"browser.wait":       {Approval: Never, subject: firstOf("text")},
	"browser.screenshot": {Approval: Never, Screenshot: true, subject: ref},

	"desktop.start":      action(nil),
	"desktop.click":      action(point),
	"desktop.hover":      action(point),
	"desktop.drag":       action(func(r Fields) string { return point(r) + " -> " + pair(r, "to_x", "to_y") }),
	"desktop.scroll":     action(firstOf("direction"), "direction"),
	"desktop.type":       action(nil, "text"), // as with browser.type, the text stays out of the log
	"desktop.press":      action(firstOf("keys"), "keys"),
	"desktop.stop":       {Effects: true, Access: Frees, Approval: Never},
	"desktop.screenshot": {Approval: Never, Screenshot: true},
}

// write is the row of a change to one path.
func write(fields ...string) Op {
	return Op{Effects: true, Needs: fields, Approval: AsWrite, Outcome: true, OnePath: true, subject: path}
}

// action is the row of something done to a program in the sandbox, which can do all that a command can.
func action(subject func(Fields) string, fields ...string) Op {
	return Op{Effects: true, Needs: fields, Approval: AsCommand, subject: subject}
}

func needs(fields ...string) []string { return fields }

var (
	path    = firstOf("path")
	ref     = firstOf("ref")
	process = firstOf("proc", "target")
	signal  = both("proc", " ", "signal")
)

func steps(r Fields) string { return r.Text("requests") + " steps" }

func port(r Fields) string { return "port " + r.Text("port") }

func wanted(r Fields) string {
	switch {
	case r.Has("host"):
		return "host " + r.Text("host")
	case r.Has("port"):
		return port(r)
	}
	return cmp.Or(r.Text("level"), "read") + " " + r.Text("path")
}

func spot(r Fields) string { return cmp.Or(ref(r), both("x", ",", "y")(r)) }

func point(r Fields) string { return pair(r, "x", "y") }

func pair(r Fields, x, y string) string { return cmp.Or(r.Text(x), "0") + "," + cmp.Or(r.Text(y), "0") }

func answer(r Fields) string {
	if r.Has("accept") {
		return "accept"
	}
	return "dismiss"
}

func undone(r Fields) string { return cmp.Or(r.Text("commit"), r.Text("task"), "the latest commit") }

func firstOf(names ...string) func(Fields) string {
	return func(r Fields) string {
		for _, name := range names {
			if r.Has(name) {
				return r.Text(name)
			}
		}
		return ""
	}
}

func both(first, separator, second string) func(Fields) string {
	return func(r Fields) string {
		if !r.Has(second) {
			return r.Text(first)
		}
		return r.Text(first) + separator + r.Text(second)
	}
}

func always(Fields) bool { return true }

func laterRange(r Fields) bool { return r.Has("if_version") && r.Has("offset") }
