//go:build linux

package tools_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func arg(name, value string) string {
	input, _ := json.Marshal(map[string]string{name: value})
	return string(input)
}

func TestTheSandboxesOwnFilesAreRead(t *testing.T) {
	t.Parallel()
	owners := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(owners, []byte("CANARY"), 0o600); err != nil {
		t.Fatal(err)
	}
	m := newModel(t, localtest.Files{".env": "CANARY"})
	m.sees("shell_exec", arg("cmd", `cd /tmp; echo one > "it's \$(a) b"; echo two > ~/notes; seq 300000 > long; mkfifo pipe
		truncate -s 1G huge; ln -s /etc/passwd system; ln -s "$OLDPWD/.env" env; ln -s `+owners+` owners`), `exit code 0`)
	m.sees("read_file", arg("path", "/tmp/it's $(a) b"), `^     1\tone$`)
	m.sees("read_file", `{"path":"~/notes"}`, `^     1\ttwo$`)
	m.sees("read_file", `{"path":"/tmp/long","offset":300000}`, `^300000\t300000$`)
	m.sees("read_files", `{"paths":["~/notes","/tmp/long"]}`, `1\ttwo\n==> /tmp/long.*1\t1\n.*of at least`)
	for path, want := range map[string]string{
		"/etc/passwd": "permission_denied", "/tmp/../etc/passwd": "permission_denied", "/tmp/system": "permission_denied",
		"../x": "permission_denied", "/tmp/env": "", "/tmp/owners": "", owners: "", "/tmp/no/such": "not_found",
		"/tmp": "a directory", "/tmp/pipe": "not a regular file", "/tmp/huge": "not text",
	} {
		if text := m.sees("read_file", arg("path", path), `^.*Error.*`+want+`.*`); strings.Contains(text, "CANARY") {
			t.Errorf("%s gave %s", path, text)
		}
	}
}

// pdfOf returns a PDF with a line of text on each page. Readers rebuild the index that it lacks.
func pdfOf(pages ...string) string {
	var kids, objects string
	for i, text := range pages {
		page, content := 10+2*i, fmt.Sprintf("BT /F 12 Tf 20 100 Td (%s) Tj ET", text)
		kids += fmt.Sprintf("%d 0 R ", page)
		objects += fmt.Sprintf("%d 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents %d 0 R"+
			"/Resources<</Font<</F 3 0 R>>>>>> endobj\n", page, page+1)
		objects += fmt.Sprintf("%d 0 obj <</Length %d>> stream\n%s\nendstream endobj\n", page+1, len(content), content)
	}
	return "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n" +
		fmt.Sprintf("2 0 obj <</Type/Pages/Kids[%s]/Count %d>> endobj\n", kids, len(pages)) +
		"3 0 obj <</Type/Font/Subtype/Type1/BaseFont/Helvetica>> endobj\n" + objects + "trailer <</Root 1 0 R>>\n%%EOF\n"
}

func TestAPDFIsReadAsText(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "pdftotext")
	m := newModel(t, localtest.Files{
		"-a b.PDF": pdfOf("First", "Second"), "bare": pdfOf("Bare"), "scan.pdf": pdfOf(""), "torn.pdf": "%PDF-1.4\n\x00",
		"notes.pdf": "only text",
	})
	m.sees("read_file", `{"path":"-a b.PDF"}`, `\[Page 1\]\n.*First\n.*\[Page 2\]\n.*Second$`)
	m.sees("read_file", `{"path":"/workspace/bare"}`, `Bare$`)
	m.sees("read_file", `{"path":"scan.pdf"}`, `no text.*pdftoppm`)
	m.sees("read_file", `{"path":"torn.pdf"}`, `Error.*pdftotext cannot read torn.pdf: .`)
	m.sees("read_file", `{"path":"notes.pdf"}`, `1\tonly text$`)
	m.sees("read_files", `{"paths":["bare"]}`, `is a PDF; read_file`)
	m.sees("shell_exec", `{"cmd":"cp bare /tmp/c.pdf"}`, `exit code 0`)
	m.sees("read_file", `{"path":"/tmp/c.pdf"}`, `Bare$`)
}

func TestLargeImagesAreScaledDown(t *testing.T) {
	t.Parallel()
	wide := image.NewGray(image.Rect(0, 0, 9000, 90))
	for y := range 90 {
		wide.SetGray(4500, y, color.Gray{255})
	}
	noise := image.NewRGBA(image.Rect(0, 0, 1200, 1100))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var widePNG, wideJPEG, heavy bytes.Buffer
	_ = png.Encode(&widePNG, wide)
	_ = jpeg.Encode(&wideJPEG, wide, nil)
	_ = (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&heavy, noise)
	const exif = "\xff\xe1\x00\x0aExif\x00\x00MM"
	claim := bytes.Clone(widePNG.Bytes())
	binary.BigEndian.PutUint32(claim[20:], 900_000) // the height
	binary.BigEndian.PutUint32(claim[29:], crc32.ChecksumIEEE(claim[12:29]))
	m := newModel(t, localtest.Files{
		"wide": widePNG.String(), "photo": "\xff\xd8" + exif + wideJPEG.String()[2:],
		"heavy": heavy.String(), "claim": string(claim),
	})
	for path, want := range map[string]string{"wide": "png 2000x20", "photo": "jpeg 2000x20", "heavy": "jpeg 1200x1100"} {
		result := m.call("read_file", arg("path", path))
		shown, format, err := image.Decode(bytes.NewReader(result.Image))
		if err != nil || result.MediaType != "image/"+format || len(result.Image) > 5<<20/4*3 {
			t.Fatalf("%s gave %d bytes of %s, %v: %s", path, len(result.Image), result.MediaType, err, result.Text)
		}
		if got := fmt.Sprintf("%s %dx%d", format, shown.Bounds().Dx(), shown.Bounds().Dy()); got != want {
			t.Errorf("%s came as %s, want %s", path, got, want)
		}
		if line, _, _, _ := shown.At(1000, 10).RGBA(); path == "wide" && line == 0 {
			t.Error("a thin line was lost")
		}
	}
	if !bytes.Contains(m.call("read_file", `{"path":"photo"}`).Image, []byte(exif)) {
		t.Error("the photo no longer says which way is up")
	}
	m.sees("read_file", `{"path":"wide"}`, `multiply positions by 4\.5\.`)
	m.sees("read_file", `{"path":"claim"}`, `Error.*9000 by 900000 pixels`)
}

func TestAMissingNameSuggestsTheNearOne(t *testing.T) {
	t.Parallel()
	m := newModel(t, localtest.Files{
		"Shot 9.41\u202fAM.txt": "", "cafe\u0301/menu.md": "", "src/Server.go": "", ".env": "", "README": "",
	})
	m.sees("read_file", arg("path", "Shot 9.41 AM.txt"),
		`Error.*mean "Shot 9.41\\u202fAM.txt"\? The names look alike[^\n]*$`)
	m.sees("read_file", arg("path", "café/menu.md"), `Error.*mean "cafe\\u0301/menu.md"`)
	m.sees("edit_file", `{"path":"/workspace/scr/server.go","old":"a","new":"b"}`,
		`Error.*mean "/workspace/src/Server.go"\?$`)
	m.sees("list_dir", `{"path":"srcs"}`, `Error.*mean "src"`)
	m.sees("grep", `{"pattern":"x","path":"readme"}`, `Error.*mean "README"`)
	m.sees("read_files", `{"paths":["src/servr.go"]}`, `mean "src/Server.go"`)
	for _, path := range []string{".env", ".evn", ".ENV", "unlike/anything"} {
		m.sees("read_file", arg("path", path), `^Error \(not_found\): \S+ does not exist\nLook the name up[^\n]*$`)
	}
}

func TestGrepByFileAndAcrossLines(t *testing.T) {
	t.Parallel()
	m := newModel(t, localtest.Files{"f": "0\nfunc a(\r\n\tx,\r\n) {\n5\nfunc b() {\n", "g": "func", ".env": "func"})
	m.sees("grep", `{"pattern":"func","output":"files"}`, `^f\ng$`)
	m.sees("grep", `{"pattern":"func","output":"count"}`, `^f:2\ng:1$`)
	m.sees("grep", `{"pattern":"func","output":"all"}`, `Error.*lines, files or count`)
	m.sees("grep", `{"pattern":"a\\(\\n"}`, `Error.*set multiline`)
	m.sees("grep", `{"pattern":"func.*?\\{","multiline":true,"context":2}`,
		`^f-1-0\nf:2:func a\(\nf:3:\tx,\nf:4:\) \{\nf-5-5\nf:6:func b\(\) \{$`)
}

func TestInstructionsDescribeTheSession(t *testing.T) {
	t.Parallel()
	restricted := func(c *daemon.Config) {
		c.Commit, c.MaxDelta = daemon.CommitReview, 64<<20
		c.Sandbox.AllowHosts = []string{"api.example.test"}
	}
	for m, wanted := range map[*model][]string{
		newModel(t, nil):             {"Network: none", "Commit mode: auto", "120 seconds"},
		newModel(t, nil, restricted): {"api.example.test", "Commit mode: review", "64 MiB of changes"},
	} {
		text, err := m.set.Instructions(t.Context())
		for _, want := range wanted {
			if err != nil || !strings.Contains(text, want) {
				t.Errorf("no %q in %s: %v", want, text, err)
			}
		}
	}
}
