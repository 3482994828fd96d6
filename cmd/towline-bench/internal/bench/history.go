//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/state/session"
)

const (
	sourceFiles = 20
	// projectScript makes a repository of $1 source files, whose history holds a pack of $2 MB.
	projectScript = `set -e; git init -q; git config user.name bench; git config user.email bench@example.com
		git config core.compression 0; git config maintenance.auto false
		mkdir src; for i in $(seq 0 $(($1 - 1))); do seq 500 >src/$i.txt; done
		printf 'node_modules\ndist\n' >.gitignore; head -c "$2"000000 /dev/urandom >asset
		git add -A; git commit -qm first; git repack -adq; git rm -q asset; git commit -qm second`
	// installScript replaces every dependency: so many files of 50 kB.
	installScript = `rm -rf node_modules; mkdir node_modules
		head -c $((%d * 50000)) /dev/urandom | split -a 3 -b 50000 - node_modules/`
	buildScript = `mkdir -p dist; head -c %d000 /dev/urandom >dist/bundle.js`
	// commitScript stages a blob that the pack has, which makes git touch the pack.
	commitScript = `set -e; git show $(git rev-list --max-parents=0 HEAD):src/0.txt | git hash-object -w --stdin
		git commit -qam edits`
)

// history plays a day's work beside a large pack, and then undoes each edit. It
// measures disk, not time.
func (b *bench) history() error {
	folder := b.path("project")
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	packMB := b.size(400, 4)
	if _, err := b.shell(folder, projectScript, fmt.Sprint(sourceFiles), fmt.Sprint(packMB)); err != nil {
		return err
	}
	relay, err := b.relay()
	if err != nil {
		return err
	}
	limitMiB := b.size(1024, 2)
	s, err := b.share(relay, folder, "--history-size", fmt.Sprint(limitMiB, "m"))
	if err != nil {
		return err
	}
	edits, peak, err := b.workDay(s, folder)
	if err != nil {
		return err
	}
	undone := b.undoEdits(s, edits)
	work := fmt.Sprintf("A day of %d edits beside a %d MB pack", len(edits), packMB)
	b.add(figure(work+": edits undone", float64(undone), "").atLeast(float64(len(edits))),
		figure(work+": state at its largest", peak, "MiB").atMost(float64(limitMiB)*1.25))
	if undone < len(edits) {
		return fmt.Errorf("wrong answer: only %d of %d edits could be undone", undone, len(edits))
	}
	return nil
}

// edit is a commit that changed one source file.
type edit struct {
	commit, file string
	before       []byte
}

// workDay makes edits, with a build after every 2, a git commit after every 5 and an
// install after every 10. It also returns the most that the state took, in MiB.
func (b *bench) workDay(s *share, folder string) (edits []edit, peak float64, err error) {
	chores := []struct {
		every  int
		script string
	}{
		{2, fmt.Sprintf(buildScript, b.size(10_000, 400))},
		{5, commitScript},
		{10, fmt.Sprintf(installScript, b.size(1000, 5))},
	}
	for i := range b.size(200, 20) {
		name := fmt.Sprintf("src/%d.txt", i*i%sourceFiles)
		file := filepath.Join(folder, name)
		before, err := os.ReadFile(file)
		if err != nil {
			return nil, 0, err
		}
		after := strings.Replace(string(before), fmt.Sprintf("\n%d\n", i+2), "\nedited\n", 1)
		outcome, err := s.WriteFile(b.ctx, name, []byte(after))
		if err != nil {
			return nil, 0, err
		}
		edits = append(edits, edit{outcome.Commit, file, before})
		for _, chore := range chores {
			if (i+1)%chore.every != 0 {
				continue
			}
			if _, err := s.shell(chore.script); err != nil {
				return nil, 0, err
			}
			peak = max(peak, b.stateMiB())
		}
	}
	return edits, peak, nil
}

// undoEdits undoes them from the latest on, and counts those whose file is then as it was.
func (b *bench) undoEdits(s *share, edits []edit) (undone int) {
	for i := len(edits) - 1; i >= 0; i-- {
		_, err := s.Undo(b.ctx, agentlink.Selection{Commit: edits[i].commit})
		now, _ := os.ReadFile(edits[i].file) // a missing file is a wrong one
		if err == nil {
			err = same(now, edits[i].before)
		}
		if err != nil {
			b.say("  commit %s: %v", edits[i].commit, err)
			continue
		}
		undone++
	}
	return undone
}

// stateMiB returns the disk that the whole state directory takes.
func (b *bench) stateMiB() float64 { return float64(session.DiskUse(b.path("state"))) / (1 << 20) }
