package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/protocol"
)

var readTools = []definition{
	define(Tool{
		Name: "read_file", ReadOnly: true,
		Description: "Read a file in the workspace, or in the sandbox's /tmp or home. Text comes with line numbers, " +
			"which are not part of the file; a long file comes a page at a time. PNG, JPEG, GIF and WebP files come " +
			"as images, and a PDF as its text.",
	}, (*run).readFile),
	define(Tool{
		Name: "read_files", ReadOnly: true,
		Description: "Read several text files at once, which is faster than one by one. They share the space of " +
			"one result, so long files are cut; continue those with read_file.",
	}, (*run).readFiles),
}

const (
	pageLines   = 2000
	longestLine = 2000
	// hugeFileHead is how much is shown of a file too large to fetch for a page of it.
	hugeFileHead = 1 << 20
	mostFiles    = 100
)

type readInput struct {
	Path    string `arg:"path,required" doc:"The file: relative to the workspace, or starting with /tmp/ or ~/."`
	Offset  int    `arg:"offset" doc:"The first line to show, counting from 1."`
	Limit   int    `arg:"limit" doc:"The most lines to show; 2000 by default."`
	Charset string `arg:"charset" doc:"The file's encoding if it is not Unicode, such as gbk, shift_jis or windows-1251."`
}

func (r *run) readFile(ctx context.Context, in readInput) error {
	file := r.fetchFile(ctx, in.Path)
	if file.err != nil {
		return file.err
	}
	if isPDF(file.content) {
		return r.readPDF(ctx, in)
	}
	if !file.whole() {
		r.say("[The file has %d bytes, so only its start can be read here. For the rest use grep, "+
			"or shell_exec with sed -n or tail.]", file.size)
	} else if mediaType := imageType(file.content); mediaType != "" {
		r.image, r.mediaType = file.content, mediaType
		r.say("%s (%s, %d bytes)", visible(in.Path), mediaType, file.size)
		return nil
	}
	return r.sayPage(in, file.content, r.room, file.whole())
}

// fetchFile gets a file whole, or else the start of a huge one, or just enough to know a PDF.
func (r *run) fetchFile(ctx context.Context, name string) fileHead {
	if strings.EqualFold(path.Ext(name), ".pdf") {
		head := r.fetchUpTo(ctx, name, int64(len(pdfMark)))
		if head.err != nil || isPDF(head.content) {
			return head
		}
	}
	files, err := r.client.ReadFiles(ctx, name)
	if err != nil {
		return fileHead{err: err}
	}
	content, err := files[0].Content, files[0].Err
	if errors.Is(err, protocol.TooLarge) {
		return r.fetchHead(ctx, name, hugeFileHead)
	}
	if !maybeOwnFile(name, err) {
		return fileHead{name, content, int64(len(content)), err}
	}
	head := r.fetchOwnFile(ctx, name, hugeFileHead)
	if head.whole() || head.size > protocol.MaxContent {
		return head
	}
	return r.fetchOwnFile(ctx, name, protocol.MaxContent)
}

// fetchUpTo gets the first few bytes of a file, in the workspace or the sandbox.
func (r *run) fetchUpTo(ctx context.Context, name string, length int64) fileHead {
	res, err := r.client.Do(ctx, &protocol.Request{Type: protocol.OpRead, Path: name, Length: length})
	if maybeOwnFile(name, err) {
		return r.fetchOwnFile(ctx, name, length)
	}
	if err != nil {
		return fileHead{err: err}
	}
	return fileHead{path: name, content: res.Content}
}

// fileHead is the start of a file of the given size.
type fileHead struct {
	path    string
	content []byte
	size    int64
	err     error
}

func (h fileHead) whole() bool { return int64(len(h.content)) >= h.size }

func (r *run) fetchHead(ctx context.Context, path string, length int64) fileHead {
	file, err := r.client.Open(ctx, path)
	if err != nil {
		return fileHead{path: path, err: err}
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, length))
	return fileHead{path, content, file.Size(), err}
}

// wholeLines trims the start of a file, since half a character would make it look like another encoding.
func wholeLines(head []byte, charset textfile.Charset) []byte {
	end := bytes.LastIndexByte(head, '\n') + 1
	isUTF16 := charset.Declared(head).Charset().IsUTF16()
	if isUTF16 && end > 0 {
		end += end % 2
	} else if isUTF16 {
		end = len(head)
	} else if end == 0 {
		end = boundary(head, max(len(head)-1, 0))
	}
	return head[:end]
}

type readManyInput struct {
	Paths   []string `arg:"paths,required" doc:"Up to 100 files, relative to the workspace."`
	Charset string   `arg:"charset" doc:"The files' encoding if they are not Unicode, such as gbk, shift_jis or windows-1251."`
}

func (r *run) readFiles(ctx context.Context, in readManyInput) error {
	if len(in.Paths) == 0 || len(in.Paths) > mostFiles {
		return fmt.Errorf("paths has %d files; give from 1 to %d", len(in.Paths), mostFiles)
	}
	files, err := r.fetchHeads(ctx, in.Paths)
	if err != nil {
		return err
	}
	for i, file := range files {
		if maybeOwnFile(file.path, file.err) {
			files[i] = r.fetchOwnFile(ctx, file.path, r.headLength())
		}
	}
	for i, file := range files {
		left := r.room - r.text.Len()
		if left <= 0 {
			r.say("[There is no room for the rest; ask again for: %s]", pathList(in.Paths[i:], 0))
			break
		}
		r.say("==> %s <==", visible(file.path))
		if file.err == nil {
			page := readInput{Path: file.path, Charset: in.Charset}
			file.err = r.sayPage(page, file.content, fairShare(files[i:], left), file.whole())
		}
		if file.err != nil {
			r.say("%s", explain(r.withNearName(ctx, file.err)))
		}
	}
	return nil
}

// headLength is as much of a file as a result could show, even in UTF-16.
func (r *run) headLength() int64 { return 2 * int64(min(r.room, hugeFileHead)) }

// fetchHeads gets the start of each file, however large the files are.
func (r *run) fetchHeads(ctx context.Context, paths []string) (files []fileHead, err error) {
	length := r.headLength()
	steps := make([]*protocol.Request, len(paths))
	for i, path := range paths {
		steps[i] = &protocol.Request{Type: protocol.OpRead, Path: path, Length: length}
	}
	results, err := r.client.Batch(ctx, steps...)
	if errors.Is(err, protocol.TooLarge) { // for one broadcast, in plain mode
		for _, path := range paths {
			files = append(files, r.fetchHead(ctx, path, length))
		}
		return files, ctx.Err()
	}
	for i, res := range results {
		files = append(files, fileHead{paths[i], res.Content, *cmp.Or(res.Size, new(int64)), res.Err()})
	}
	return files, err
}

// fairShare returns the room for the first file: an equal part of what the
// files that are shorter than such a part leave over.
func fairShare(files []fileHead, room int) int {
	const perFile, perLine = 160, 7 // a heading, and a note or an error; a line's number
	needs := make([]int, len(files))
	for i, file := range files {
		needs[i] = len(file.content) + perLine*(bytes.Count(file.content, []byte("\n"))+1)
		room -= perFile + len(file.path)
	}
	slices.Sort(needs)
	for len(needs) > 1 && needs[0] <= room/len(needs) {
		room, needs = room-needs[0], needs[1:]
	}
	return max(room/len(needs), leastBudget/5)
}

// sayPage shows the chosen lines of a text file, of which content is the whole or the start.
func (r *run) sayPage(in readInput, content []byte, room int, whole bool) error {
	charset, err := textfile.ParseCharset(in.Charset)
	if err != nil {
		return err
	}
	atLeast := ""
	if !whole {
		content, atLeast = wholeLines(content, charset), "at least "
	}
	text, encoding, ok := charset.Decode(content)
	if mediaType := imageType(content); mediaType != "" {
		return fmt.Errorf("%s is an image (%s); read_file shows one of up to %d bytes",
			visible(in.Path), mediaType, protocol.MaxContent)
	}
	if isPDF(content) {
		return fmt.Errorf("%s is a PDF; read_file gives its text", visible(in.Path))
	}
	if !ok {
		return fmt.Errorf("%s is not text (it looks like %s); inspect it with shell_exec, for example with file or od",
			visible(in.Path), http.DetectContentType(content))
	}
	if text == "" {
		r.say("[The file is empty.]")
		return nil
	}
	ending := "\n"
	if !strings.Contains(text, "\n") {
		ending = "\r"
	}
	lines := strings.Split(strings.TrimSuffix(text, ending), ending)
	first := max(in.Offset, 1)
	if first > len(lines) {
		return fmt.Errorf("offset %d is past the %s that can be read; give a smaller one",
			first, plural(len(lines), "line"))
	}
	page := lines[first-1:]
	page = page[:min(len(page), cmp.Or(in.Limit, pageLines))]
	// Asking for one line alone shows as much of it as there is room for.
	width := min(longestLine, room)
	if len(page) == 1 {
		width = room
	}
	anyCut := false
	shown := r.sayLines(len(page), room, func(i int) string {
		anyCut = anyCut || len(page[i]) > width
		return fmt.Sprintf("%6d\t%s", first+i, shortLine(strings.TrimSuffix(page[i], "\r"), width))
	})
	if last := first + shown - 1; last < len(lines) || !whole {
		r.say("[Lines %d to %d of %s%d. Continue with read_file and offset %d.]",
			first, last, atLeast, len(lines), last+1)
	}
	if anyCut && len(page) == 1 {
		r.say("[The line is cut. For the rest use shell_exec with cut -b.]")
	} else if anyCut {
		r.say("[Long lines are cut. For more of one use read_file with its offset and limit 1, " +
			"or shell_exec with cut -b.]")
	}
	r.sayConventions(text, encoding)
	return nil
}

// sayConventions tells what a page does not show, and writing the file whole would change.
func (r *run) sayConventions(text string, encoding textfile.Encoding) {
	var unseen []string
	switch {
	case encoding.Assumed() && encoding.Charset() == textfile.Fallback:
		unseen = append(unseen, "an encoding other than UTF-8 (assumed to be Latin-1, that is windows-1252; "+
			"if that looks wrong, give charset)")
	case encoding.Assumed():
		unseen = append(unseen, "stray bytes (shown as \ufffd; UTF-8 is assumed, "+
			"and if that looks wrong, give charset)")
	case encoding != textfile.Encoding{} && encoding.String() != "UTF-8":
		unseen = append(unseen, "the encoding "+encoding.String())
	}
	if strings.Contains(text, "\r\n") {
		unseen = append(unseen, "CRLF line endings")
	} else if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		unseen = append(unseen, "CR line endings")
	}
	if unseen != nil {
		r.say("[The file has %s, which edit_file keeps and write_file does not.]", strings.Join(unseen, " and "))
	}
}
