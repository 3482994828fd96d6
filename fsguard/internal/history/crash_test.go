//go:build linux

package history

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// countdown acts at the nth step.
func countdown(n int, act func(label string) error) func(string) error {
	return func(label string) error {
		if n--; n == 0 {
			return act(label)
		}
		return nil
	}
}

func TestFailureAtEachStep(t *testing.T) {
	for _, layout := range layouts {
		t.Run(layout, func(t *testing.T) {
			w := newWorld(t, layout)
			w.owner(startScript)
			before := snapshot(t, w.dir)
			plan := w.agent(changeScript)
			after := snapshot(t, w.work)
			attempt := func(do func() (*Result, error), from, to tree) {
				for n := 1; ; n++ {
					w.onStep = countdown(n, func(label string) error {
						if label == "linked" {
							label = "" // it cannot fail, so fail the next
							w.onStep = countdown(1, func(string) error { return unix.ENOSPC })
						}
						return fmt.Errorf("at %s: %w", label, unix.ENOSPC)
					})
					_, err := do()
					w.onStep = nil
					equal(t, w.kept(), []string{})
					if err == nil && n > 20 {
						w.expect(to)
						return
					} else if !errors.Is(err, unix.ENOSPC) {
						t.Fatalf("step %d: got %v, want ENOSPC", n, err)
					}
					w.expect(from)
					if receipt, _ := w.Receipt("main"); receipt != nil {
						t.Fatalf("step %d: a commit that failed has a receipt", n)
					}
				}
			}
			attempt(func() (*Result, error) { return w.Commit(plan) }, before, after)
			check(t, w.Acknowledge("main"))
			attempt(func() (*Result, error) { return w.Undo(Selection{}, Label{}) }, after, before)
		})
	}
}

// TestVictim is the process that the tests kill.
func TestVictim(t *testing.T) {
	args := strings.Split(os.Getenv("HISTORY_VICTIM"), "\n")
	if len(args) != 7 {
		t.Skip("runs only as a child of another test")
	}
	w := openWorld(t, args[0], args[1], args[2])
	w.work, w.bases = args[3], args[4]
	n, _ := strconv.Atoi(args[6])
	kill := countdown(n, func(string) error { return unix.Kill(os.Getpid(), unix.SIGKILL) })
	if w.onStep = kill; args[5] == "undo" {
		w.undo(Selection{})
		return
	}
	if plan := victimPlans[args[5]]; plan != nil {
		w.commit(plan(w))
		return
	}
	if args[5] == "rollback" {
		w.onStep = func(label string) error {
			if label != "record" {
				return nil
			}
			w.onStep = kill
			return unix.ENOSPC
		}
	}
	w.seen, w.base = snapshot(t, w.dir), map[string]Identity{}
	for p := range w.seen {
		w.base[p], _ = File{w.folder, p}.identify()
	}
	if _, err := w.Commit(w.plan()); !errors.Is(err, unix.ENOSPC) {
		check(t, err)
	}
}

// kill runs a commit, rollback or undo in a process that dies at the nth step,
// and reports whether there were that many.
func (w *world) kill(layout, what string, n int) bool {
	w.t.Helper()
	cmd := exec.Command(os.Args[0], "-test.run=^TestVictim$")
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0",
		"HISTORY_VICTIM="+strings.Join([]string{w.dir, w.state, layout, w.work, w.bases, what, strconv.Itoa(n)}, "\n"))
	out, err := cmd.CombinedOutput()
	if err != nil && !strings.Contains(err.Error(), "killed") {
		w.t.Fatalf("%v\n%s", err, out)
	}
	return err != nil
}

func TestKillAtEachStep(t *testing.T) {
	for _, layout := range layouts {
		for _, what := range []string{"commit", "rollback", "undo"} {
			t.Run(layout+"/"+what, func(t *testing.T) {
				w := newWorld(t, layout)
				w.owner(startScript)
				before := snapshot(t, w.dir)
				plan := w.agent(changeScript)
				after := snapshot(t, w.work)
				n, landed := 0, false
				for killed := true; killed; {
					if landed && what != "undo" {
						w.undo(Selection{})
						w.expect(before)
					} else if !landed && what == "undo" {
						w.commit(plan)
					}
					if what != "undo" {
						check(t, w.Acknowledge("main"))
					}
					n++
					killed = w.kill(layout, what, n)
					receipt, err := w.Receipt("main") // recovers, as any use does
					check(t, err)
					if landed = receipt != nil; what == "undo" {
						landed = maps.Equal(snapshot(t, w.dir), after)
					}
					if landed {
						w.expect(after)
					} else {
						w.expect(before)
					}
					equal(t, w.kept(), []string{})
					equal(t, snapshot(t, w.work), after)
				}
				if n < 10 || landed != (what == "commit") {
					t.Fatalf("after %d steps, landed is %v", n, landed)
				}
			})
		}
	}
}

func TestRecoveryChecksConflictsAgain(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("echo 1 >a; echo 1 >b")
	w.agent("echo agent >a; echo agent >b")
	const afterFirstFile = 6
	equal(t, w.kill("together", "commit", afterFirstFile), true)
	equal(t, w.owner("cat a b; echo owner >b"), "agent\n1")
	receipt, err := w.Receipt("main")
	check(t, err)
	equal(t, statusOf(receipt, "b"), Overwrote)
	equal(t, w.kept(), []string{"b=owner\n"})

	// An undo stops instead.
	equal(t, w.kill("together", "undo", afterFirstFile), true)
	equal(t, w.owner("cat a b; echo again >b"), "1\nagent")
	equal(t, len(w.kept()), 1)
	equal(t, w.owner("cat a b"), "agent\nagain")
}

func TestFullDisk(t *testing.T) {
	for _, full := range []string{"both", "folder", "state"} {
		t.Run(full, func(t *testing.T) {
			disk := smallDisk(t, "1m")
			dir, state := t.TempDir(), t.TempDir()
			if full != "state" {
				dir = tempDir(t, disk)
			}
			if full != "folder" {
				state = tempDir(t, disk)
			}
			w := openWorld(t, dir, state, "")
			w.owner(startScript)
			before := snapshot(t, w.dir)
			plan := w.agent(changeScript)
			after := snapshot(t, w.work)
			filler := filepath.Join(disk, "filler")
			attempt := func(do func() (*Result, error), from, to tree) {
				if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
					t.Fatalf("filling the disk: %v", err)
				}
				for freed := 0; ; freed++ {
					_, err := do()
					if err == nil && freed > 0 {
						w.expect(to)
						return
					} else if !errors.Is(err, unix.ENOSPC) {
						t.Fatalf("with %d pages free: got %v, want ENOSPC", freed, err)
					}
					w.expect(from)
					info, err := os.Stat(filler)
					check(t, err)
					check(t, os.Truncate(filler, info.Size()-int64(os.Getpagesize())))
				}
			}
			attempt(func() (*Result, error) { return w.Commit(plan) }, before, after)
			attempt(func() (*Result, error) { return w.Undo(Selection{}, Label{}) }, after, before)
		})
	}
}

// Each save has its own text. The owner checks that the last is still there
// before saving over it; if it is not, a commit displaced it and must have it.
func TestOwnerSavesWhileCommitsRace(t *testing.T) {
	for _, c := range []struct {
		layout  string
		inPlace bool
	}{{"together", true}, {"together", false}, {"apart", false}, {"plain rename", false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t, c.layout)
			path, temp := filepath.Join(w.dir, "f"), filepath.Join(w.dir, "temp")
			stop := make(chan struct{})
			var racers sync.WaitGroup
			defer racers.Wait()
			defer close(stop)
			for range 2 {
				other := openWorld(t, w.dir, w.state, c.layout)
				racers.Go(func() {
					for {
						select {
						case <-stop:
							return
						default:
						}
						change := Change{Path: "f", Mode: unix.S_IFREG | 0o644, Content: []byte("agent")}
						if data, _ := os.ReadFile(path); string(data) == "agent" {
							change.Base, _ = File{other.folder, "f"}.identify()
						}
						if _, err := other.Commit(Plan{Changes: []Change{change}}); err != nil && !errors.Is(err, errRaced) {
							t.Error(err)
						}
					}
				})
			}
			var displaced []string
			for i := 0; len(displaced) < 40 && !t.Failed(); i++ {
				text := fmt.Appendf(nil, "owner's save %d", i)
				if c.inPlace {
					check(t, os.WriteFile(path, text, 0o644))
				} else {
					check(t, errors.Join(os.WriteFile(temp, text, 0o644), os.Rename(temp, path)))
				}
				if now, _ := os.ReadFile(path); !bytes.Equal(now, text) {
					displaced = append(displaced, "f="+string(text))
				}
			}
			found := w.kept()
			commits, err := w.List(0, nil)
			check(t, err)
			for _, commit := range commits {
				check(t, w.Versions(commit.ID, nil, func(v Version) error {
					found = append(found, "f="+string(v.Old))
					return nil
				}))
			}
			for _, save := range displaced {
				if !slices.Contains(found, save) {
					t.Errorf("lost %s", save)
				}
			}
		})
	}
}

// A save between the judgement and the rename is what check-then-rename loses.
func TestSaveJustBeforeTheRename(t *testing.T) {
	for _, layout := range layouts {
		for _, agent := range []string{"echo agent >f", "rm f"} {
			w := newWorld(t, layout)
			w.owner("echo start >f")
			plan := w.agent(agent)
			w.onStep = func(label string) error {
				if label == "put" || label == "remove" {
					w.owner("echo owner >f")
				}
				return nil
			}
			equal(t, statusOf(w.commit(plan), "f"), Overwrote)
			equal(t, w.kept(), []string{"f=owner\n"})
		}
	}
}

// A power cut keeps renames but loses unsynced data. This imitates it.
func TestPowerCut(t *testing.T) {
	for name, lost := range map[string]string{"record": "commits/1/record commits/1/after lock", "only the file": "lock"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "together")
			w.owner("mkdir d; echo precious >d/f")
			w.commit(w.agent("echo agent >d/f"))
			w.owner("touch -r d/f time; : >d/f; touch -r time d/f")
			shell(t, w.state+"/history", "truncate -s 0 "+lost)
			w = openWorld(t, w.dir, w.state, "")
			equal(t, w.kept(), []string{"d/f=precious\n"})
			equal(t, w.commit(w.agent("touch new")).ID, "2")
		})
	}
}
