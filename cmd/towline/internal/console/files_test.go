//go:build linux

package console

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/towline-dev/towline/daemon"
)

// levelOf returns the level and the reason that the Files view gives a name.
func (r *rig) levelOf(name string) string {
	r.t.Helper()
	r.see("#tree .name", name)
	return evaluate[string](r, `(() => {
		const row = [...document.querySelectorAll("#tree .name")].find((e) => e.textContent === %s).parentNode;
		return row.querySelector(".level").textContent + ": " + row.querySelector(".reason").textContent;
	})()`, name)
}

func TestFilesSaysWhatTheAgentCanReallyDo(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, map[string]string{
		".env": "KEY=1", ".git/config": "", ".vscode/tasks.json": "{}", "src/deep/Cafe\u0301.go": "", "src/a.go": "",
	})
	must(t, os.Symlink(".env", filepath.Join(r.folder, "soft")))
	must(t, os.Symlink("../elsewhere", filepath.Join(r.folder, "out")))
	must(t, os.Link(filepath.Join(r.folder, ".env"), filepath.Join(r.folder, "hard")))
	r.open()
	r.click("#tab-files")
	r.click(`#tree button[data-key="LmdpdA=="]`) // .git
	r.see("#tree", "config")
	r.click(`#tree button[data-key="LnZzY29kZQ=="]`) // .vscode
	r.see("#tree", "tasks.json")
	for name, want := range map[string]string{
		".env":       "none: by the rule none:.env*",
		"soft":       "none: it is a link to .env, by the rule none:.env*",
		"hard":       "view: it is a hard link to a file that the agent may not read",
		"out":        "view: it is a link that leads out of the folder",
		"tasks.json": "held: a change waits for you, since",
		"config":     "held: a change waits for you",
		"src/":       "write: ",
	} {
		if got := r.levelOf(name); !strings.HasPrefix(got, want) {
			t.Errorf("%s is %q, not %q", name, got, want)
		}
	}

	r.do(chromedp.KeyEvent(kb.ArrowDown), chromedp.KeyEvent(kb.ArrowRight))
	r.see(".branch .branch", "a.go")
	r.save("src/later.go", "")
	r.see(".branch .branch", "later.go")
	if got := r.text("#tree :focus .name"); got != "src/" {
		t.Errorf("a refresh moved the focus to %q", got)
	}

	r.do(chromedp.KeyEvent("/"), chromedp.SendKeys("#files input", "src café"))
	r.until("one file is found", func() bool { return r.text("#tree .name") == "src/deep/Cafe\u0301.go" })
}
