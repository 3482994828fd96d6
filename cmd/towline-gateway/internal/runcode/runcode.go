// Package runcode turns a piece of code into a shell script that runs it. The recipes are
// data, so that Python can share them and still send a plain shell.exec to any version.
package runcode

import (
	"cmp"
	_ "embed"
	"strings"
)

//go:embed recipes.txt
var recipes string

var aliases = map[string]string{
	"python3": "python", "py": "python",
	"javascript": "node", "js": "node", "nodejs": "node",
	"golang": "go",
	"sh":     "bash", "shell": "bash",
}

// Script returns a script that holds the code, and leaves the input to it. It reports whether it knows the language.
func Script(language, code string) (string, bool) {
	language = strings.ToLower(language)
	language = cmp.Or(aliases[language], language)
	// A checkout on Windows may have other line endings.
	sections := strings.Split(strings.ReplaceAll(recipes, "\r\n", "\n"), "\n## ")
	for _, section := range sections[1:] {
		name, recipe, _ := strings.Cut(section, "\n")
		if name == language {
			quoted := "'" + strings.ReplaceAll(code, "'", `'\''`) + "'"
			return "code() { printf %s " + quoted + "; }\n" + recipe, true
		}
	}
	return "", false
}
