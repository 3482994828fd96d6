//go:build linux

package ownercmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func doctorCommand() *cobra.Command {
	kind := string(runtime.Bwrap)
	var image string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can share a folder, and say how to fix what it lacks",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sandbox := runtime.Config{Kind: runtime.Kind(kind), Image: image}
			out, failed := cmd.OutOrStdout(), false
			colours := paletteFor(out)
			show := func(f runtime.Finding) {
				mark := colours.paint(green, "ok  ")
				if !f.OK && f.Optional {
					mark = colours.paint(yellow, "note")
				} else if !f.OK {
					mark, failed = colours.paint(red, "FAIL"), true
				}
				fmt.Fprintf(out, "%s  %s: %s\n", mark, f.Name, indented(f.Detail))
				if !f.OK && f.Fix != "" {
					fmt.Fprintf(out, "      Fix: %s\n", indented(f.Fix))
				}
			}
			for _, finding := range runtime.Check(cmd.Context(), sandbox) {
				show(finding)
			}
			if !failed {
				trial := runtime.Finding{Name: "trial", OK: true}
				trial.Detail = "a command ran in a temporary folder, its file was committed, and .env stayed hidden"
				extras, err := tryOut(cmd.Context(), sandbox)
				if err != nil {
					trial.OK, trial.Detail = false, err.Error()
				}
				for _, finding := range append(extras, trial) {
					show(finding)
				}
			}
			if failed {
				return errors.New("this machine cannot share a folder until that is fixed")
			}
			_, err := fmt.Fprintln(out, "This machine can share a folder: towline up DIR")
			return err
		},
	}
	cmd.Flags().Var(config.Choice(&kind, "bwrap", "docker"), "runtime", "the sandbox to check")
	cmd.Flags().StringVar(&image, "image", "", "the Docker `image` to check")
	return cmd
}

func indented(text string) string {
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n      ")
}

// tryOut does the main job once, which finds whatever the single checks miss. It also looks for extras.
func tryOut(ctx context.Context, sandbox runtime.Config) (extras []runtime.Finding, err error) {
	scratch, err := os.MkdirTemp("", "towline-doctor-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	folder := filepath.Join(scratch, "folder")
	if err := os.Mkdir(folder, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(folder, ".env"), nil, 0o600); err != nil {
		return nil, err
	}
	state := filepath.Join(scratch, "state")
	d, err := daemon.Start(ctx, daemon.Config{Folder: folder, StateDir: state, Sandbox: sandbox})
	if err != nil {
		return nil, err
	}
	defer d.Close()
	const script = "test ! -e .env && echo ok > made"
	res := d.Do(ctx, &protocol.Request{Type: protocol.OpExec, ID: "doctor", Cmd: script, Timeout: 30})
	if err := res.Err(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(folder, "made")); err != nil {
		return nil, fmt.Errorf("a trial command exited with %d and left no file: %s", *res.ExitCode, res.Stderr)
	}
	return findExtras(ctx, d, sandbox.Kind)
}

// findExtras asks the sandbox for the programs that only some of the agent's tools need.
func findExtras(ctx context.Context, d *daemon.Daemon, kind runtime.Kind) (findings []runtime.Finding, err error) {
	hello := d.Do(ctx, &protocol.Request{Type: protocol.OpHello, ID: "hello"})
	pdf := d.Do(ctx, &protocol.Request{Type: protocol.OpExec, ID: "pdf", Cmd: "command -v pdftotext", Timeout: 30})
	if err := errors.Join(hello.Err(), pdf.Err()); err != nil {
		return nil, err
	}
	has := func(feature string) bool { return slices.Contains(hello.Features, feature) }
	for _, extra := range []struct {
		name, ability, packages string
		found                   bool
	}{
		{"browser", "use a browser", "chromium", has(protocol.FeatureBrowser)},
		{"desktop", "use a desktop", "tigervnc-standalone-server novnc openbox", has(protocol.FeatureDesktop)},
		{"OCR", "read the text in a screenshot", "tesseract-ocr", has(protocol.FeatureOCR)},
		{"PDF", "read the text in a PDF", "poppler-utils", *pdf.ExitCode == 0},
	} {
		finding := runtime.Finding{Name: extra.name, OK: extra.found, Optional: true}
		finding.Detail = "the agent can " + extra.ability
		if !extra.found {
			finding.Detail = "the agent cannot " + extra.ability
			finding.Fix = "on Debian, sudo apt install " + extra.packages
		}
		if !extra.found && kind == runtime.Docker {
			finding.Fix = "add Debian's " + extra.packages + " to the image, as deploy/sandbox.Dockerfile does"
		}
		findings = append(findings, finding)
	}
	return findings, nil
}
