package secrets

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/joho/godotenv"

	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/lazy"
)

const (
	maxFileSize = 1 << 20
	// maxValueLines is more than a private key takes.
	maxValueLines = 200
	// dollar stands for $ in a reading that expands nothing. It is a noncharacter, so no text has it.
	dollar = "\uffff"
)

var (
	// trailingComment matches a line with no quote before its comment. The library would cut at the last
	// " #" and not the first, and take a comment for the value where there is none.
	trailingComment = lazy.Regexp(`(?m)^([^'"#\n]*(?:[^'"#\s]#[^'"#\n]*)*?)[ \t]+#.*$`)
	// oddName matches a name that no shell could set, which the library refuses and other readers take.
	oddName   = lazy.Regexp(`(?m)^[ \t]*(export[ \t]+)?[\w.]+-[\w.-]*[ \t]*=`)
	command   = lazy.Regexp("^(`.*`|\\$\\(.*\\))$")
	reference = lazy.Regexp(`\$\{([A-Z0-9_]+)\}`)
)

// A dotenv holds a file's variables twice, since its readers disagree on whether $ begins a reference.
type dotenv struct{ expanded, literal map[string]string }

func readFile(path string) (file dotenv, err error) {
	if path == "" {
		return file, nil
	}
	text, err := readText(path)
	if err != nil {
		return file, err
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) + "\n"
	text = trailingComment().ReplaceAllString(text, "$1")
	text = oddName().ReplaceAllString(text, "not.a.variable=")
	file.expanded, err = godotenv.Unmarshal(text)
	if err == nil {
		file.literal, err = godotenv.Unmarshal(strings.ReplaceAll(text, "$", dollar))
	}
	if err != nil {
		// The library's error quotes the rest of the file.
		return file, fmt.Errorf("line %d is not NAME=value, or has a quote that is never closed", firstBadLine(text))
	}
	return file, nil
}

func readText(path string) (string, error) {
	opened, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", errors.Unwrap(err) // the caller names the path
	}
	defer opened.Close()
	if info, err := opened.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it must be a regular file, since it is read again whenever a setting changes")
	}
	content, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxFileSize {
		return "", fmt.Errorf("it has more than %d MiB", maxFileSize>>20)
	}
	text, _, isText := textfile.Decode(content)
	if !isText {
		return "", errors.New("it is not text")
	}
	return text, nil
}

// firstBadLine returns where the first statement begins that no further line completes.
func firstBadLine(text string) int {
	start, count, statement := 1, 0, ""
	for line := range strings.Lines(text) {
		statement += line
		count++
		if _, err := godotenv.Unmarshal(statement); err == nil {
			start, count, statement = start+count, 0, ""
		}
		if count == maxValueLines {
			break
		}
	}
	return start
}

// lookup refuses a value that could be read in two ways.
func (d dotenv) lookup(name string) (value string, found bool, err error) {
	value, found = d.expanded[name]
	literal := strings.ReplaceAll(d.literal[name], dollar, "$")
	switch {
	case command().MatchString(value):
		return "", true, fmt.Errorf("the value of %s is a command for a shell to run; write the value itself", name)
	case value == literal || !strings.Contains(d.withoutReferences(literal, value), "$"):
		return value, found, nil
	case strings.Count(value, "$") == strings.Count(literal, "$"): // each was escaped
		return value, found, nil
	}
	return "", true, fmt.Errorf("the value of %s has a $, which may be a character or a reference; put the value in "+
		"single quotes, or write ${OTHER} for a variable that the file sets earlier", name)
}

// withoutReferences removes each ${NAME} whose value is in the expanded text.
func (d dotenv) withoutReferences(literal, expanded string) string {
	return reference().ReplaceAllStringFunc(literal, func(match string) string {
		if value, set := d.expanded[match[2:len(match)-1]]; set && strings.Contains(expanded, value) {
			return ""
		}
		return match
	})
}
