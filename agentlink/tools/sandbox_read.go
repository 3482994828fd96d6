package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// Some reads are commands. They then see exactly what the sandbox does, wherever a link leads, parse
// nothing outside it, and wait for an owner who approves commands.

// systemPath leaves out every directory that the model can write, since a read must not run its programs.
const systemPath = "PATH=/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin"

// ownFileScript prints the size of $f, and up to %d bytes of it.
const ownFileScript = `f=$(readlink -f -- "$f" || printf %%s "$f")
case $f/ in /tmp/*|"$(readlink -f ~)"/*|/home/towline/*) ;; *) exit 80; esac
[ -e "$f" ] || exit 81; [ ! -d "$f" ] || exit 82; [ -f "$f" ] && [ -r "$f" ] || exit 83
wc -c <"$f" >&2; head -c %d -- "$f"`

// pdfScript prints up to %d bytes of the text of $f.
const pdfScript = `command -v pdftotext >/dev/null || exit 84
pdftotext -layout -enc UTF-8 "$f" - | head -c %d`

// scriptFailures explains the scripts' exit codes. Each sentence follows the path.
var scriptFailures = map[int]*protocol.Error{
	80: {Code: protocol.PermissionDenied, Message: "lies or links outside the sandbox's /tmp and home, which are all " +
		"that read_file reads besides the workspace"},
	81: {Code: protocol.NotFound, Message: "is not in the sandbox; look for it with shell_exec"},
	82: {Code: protocol.BadRequest, Message: "is a directory of the sandbox; list it with shell_exec"},
	83: {Code: protocol.BadRequest, Message: "is not a regular file that can be read"},
	84: {Code: protocol.Unavailable, Message: "is a PDF, and the sandbox has no pdftotext to read it; ask the user " +
		"to install poppler-utils"},
}

// readWith runs a script on the file $f, and returns what it prints.
func (r *run) readWith(ctx context.Context, script, file string) (stdout []byte, stderr string, err error) {
	var out bytes.Buffer
	// A read is always run anew, so it does not take the call's id.
	exit, err := r.client.Exec(agentlink.WithRequestID(ctx, "", ""), agentlink.Command{
		Cmd: "f=" + shellPath(file) + " # read_file\n" + systemPath + "\n" + script, Stdout: &out, Limit: leastBudget,
	})
	r.sayOutcome(exit.Outcome)
	if err != nil {
		return nil, "", err
	}
	stderr = strings.TrimSpace(plain(exit.Stderr))
	if failure := scriptFailures[exit.Code]; failure != nil {
		return nil, "", protocol.Errorf(failure.Code, "%s %s", visible(file), failure.Message)
	}
	if exit.Code != 0 {
		return nil, "", fmt.Errorf("%s cannot be read (%s): %s", visible(file), ending(exit.Code, exit.Signal), stderr)
	}
	return out.Bytes(), stderr, nil
}

// shellPath writes a path as one word that no program takes for an option.
func shellPath(file string) string {
	start := ""
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		start, file = "~/", rest
	} else if !path.IsAbs(file) {
		start, file = "./", path.Clean(file)
	}
	return start + "'" + strings.ReplaceAll(file, "'", `'\''`) + "'"
}

// maybeOwnFile reports whether a read of the workspace failed for a path that the sandbox may have.
func maybeOwnFile(file string, err error) bool {
	return errors.Is(err, protocol.PermissionDenied) && strings.Contains(err.Error(), outsideMark) &&
		(path.IsAbs(file) || strings.HasPrefix(file, "~/"))
}

// fetchOwnFile gets the start of a file in the sandbox's /tmp or home.
func (r *run) fetchOwnFile(ctx context.Context, file string, length int64) fileHead {
	content, report, err := r.readWith(ctx, fmt.Sprintf(ownFileScript, length), file)
	size := int64(len(content))
	if size == length {
		size, _ = strconv.ParseInt(report[strings.LastIndexAny(report, " \n")+1:], 10, 64)
	}
	return fileHead{file, content, size, err}
}

const pdfMark = "%PDF-"

func isPDF(head []byte) bool { return bytes.HasPrefix(head, []byte(pdfMark)) }

// readPDF pages through a PDF's text as through any file's.
func (r *run) readPDF(ctx context.Context, in readInput) error {
	const mostText = 4 << 20
	text, complaint, err := r.readWith(ctx, fmt.Sprintf(pdfScript, mostText), in.Path)
	if err != nil {
		return err
	}
	if len(text) == 0 {
		return fmt.Errorf("pdftotext cannot read %s: %s", visible(in.Path), complaint)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		r.say("[The PDF has no text, so it is probably scanned. To see a page, use shell_exec with " +
			"pdftoppm -png -singlefile -f PAGE FILE /tmp/page, and read /tmp/page.png.]")
		return nil
	}
	var marked []byte
	for i, page := range bytes.Split(bytes.TrimSuffix(text, []byte("\f")), []byte("\f")) {
		marked = fmt.Appendf(marked, "[Page %d]\n%s\n", i+1, bytes.TrimSuffix(page, []byte("\n")))
	}
	r.say("[The text of the PDF, without its pictures.]")
	in.Charset = "utf-8"
	return r.sayPage(in, bytes.ReplaceAll(marked, []byte{0}, nil), r.room, len(text) < mostText)
}
