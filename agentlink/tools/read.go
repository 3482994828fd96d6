package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/textfile"
	"github.com/towline-dev/towline/protocol"
)

const (
	pageLines   = 2000
	longestLine = 2000
	// largestImage stays within the 5 MiB of base64 that model APIs commonly take.
	largestImage = 5 << 20 / 4 * 3
	// hugeFileHead is how much is shown of a file too large to fetch for a page of it.
	hugeFileHead = 1 << 20
	mostFiles    = 100
)

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

type readInput struct {
	Path   string `arg:"path,required" doc:"The file, relative to the workspace."`
	Offset int    `arg:"offset" doc:"The first line to show, counting from 1."`
	Limit  int    `arg:"limit" doc:"The most lines to show; 2000 by default."`
}

func (r *run) readFile(ctx context.Context, in readInput) error {
	files, err := r.client.ReadFiles(ctx, in.Path)
	if err != nil {
		return err
	}
	content, err := files[0].Content, files[0].Err
	if errors.Is(err, protocol.TooLarge) {
		return r.readHead(ctx, in)
	} else if err != nil {
		return err
	}
	mediaType := http.DetectContentType(content)
	if !slices.Contains(imageTypes, mediaType) {
		return r.sayPage(in, content, r.room, "")
	}
	if len(content) > largestImage {
		return fmt.Errorf("the image has %d bytes and the limit is %d; make a smaller copy with shell_exec, and read that", len(content), largestImage)
	}
	r.image, r.mediaType = content, mediaType
	r.say("%s (%s, %d bytes)", visible(in.Path), mediaType, len(content))
	return nil
}

func (r *run) readHead(ctx context.Context, in readInput) error {
	file, err := r.client.Open(ctx, in.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, hugeFileHead))
	if err != nil {
		return err
	}
	// Half a character would make the rest look like another encoding.
	end := bytes.LastIndexByte(head, '\n') + 1
	if end == 0 {
		end = boundary(head, max(len(head)-2, 0))
	} else if end%2 == 1 && end < len(head) && head[end] == 0 {
		end++ // the other half of a newline in UTF-16
	}
	r.say("[The file has %d bytes, so only its start can be read here. For the rest use grep, or shell_exec with sed -n or tail.]", file.Size())
	return r.sayPage(in, head[:end], r.room, "at least ")
}

type readManyInput struct {
	Paths []string `arg:"paths,required" doc:"Up to 100 files, relative to the workspace."`
}

func (r *run) readFiles(ctx context.Context, in readManyInput) error {
	if len(in.Paths) == 0 || len(in.Paths) > mostFiles {
		return fmt.Errorf("paths has %d files; give from 1 to %d", len(in.Paths), mostFiles)
	}
	files, err := r.client.ReadFiles(ctx, in.Paths...)
	if err != nil {
		return err
	}
	for i, file := range files {
		left := r.room - r.text.Len()
		if left < leastBudget/8 {
			r.say("[There is no room for the rest; ask again for: %s]", pathList(in.Paths[i:], 0))
			break
		}
		r.say("==> %s <==", visible(file.Path))
		if file.Err == nil {
			file.Err = r.sayPage(readInput{Path: file.Path}, file.Content, fairShare(files[i:], left), "")
		}
		if file.Err != nil {
			r.say("%s", explain(file.Err))
		}
	}
	return nil
}

// fairShare returns the room for the first file: an equal part of what the
// files that are shorter than such a part leave over.
func fairShare(files []agentlink.FileContent, room int) int {
	const perFile, perLine = 100, 7 // a heading and a note; a line's number
	needs := make([]int, len(files))
	for i, file := range files {
		needs[i] = len(file.Content) + perLine*(bytes.Count(file.Content, []byte("\n"))+1)
		room -= perFile
	}
	slices.Sort(needs)
	for len(needs) > 1 && needs[0] <= room/len(needs) {
		room, needs = room-needs[0], needs[1:]
	}
	return max(room/len(needs), leastBudget/10)
}

// sayPage shows the chosen lines of a text file. atLeast qualifies their count.
func (r *run) sayPage(in readInput, content []byte, room int, atLeast string) error {
	text, encoding, ok := textfile.Decode(content)
	if !ok {
		return fmt.Errorf("%s is not text (it looks like %s); inspect it with shell_exec, for example with file or od", visible(in.Path), http.DetectContentType(content))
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
		return fmt.Errorf("offset %d is past the %s that can be read; give a smaller one", first, plural(len(lines), "line"))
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
	if last := first + shown - 1; last < len(lines) {
		r.say("[Lines %d to %d of %s%d. Continue with read_file and offset %d.]", first, last, atLeast, len(lines), last+1)
	}
	if anyCut {
		r.say("[Long lines are cut. For more of one use read_file with its offset and limit 1, or shell_exec with cut -b.]")
	}
	if text != string(content) {
		r.say("[The file is in %s, which edit_file keeps and write_file does not.]", encoding)
	}
	return nil
}
