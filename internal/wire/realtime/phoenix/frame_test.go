package phoenix

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type captured struct {
	Step, Dir, Opcode, Text, Hex string
	version                      Version
	data                         []byte
}

func capturedFrames(t testing.TB) (frames []captured) {
	var file struct {
		Captures []struct {
			Vsn    Version
			Frames []captured
		}
	}
	data, err := os.ReadFile("testdata/realtime-js-frames.json")
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil || len(file.Captures) != 2 {
		t.Fatalf("%d captures: %v", len(file.Captures), err)
	}
	for _, capture := range file.Captures {
		for _, frame := range capture.Frames {
			binary, _ := hex.DecodeString(frame.Hex)
			frame.version, frame.data = capture.Vsn, append(binary, frame.Text...)
			frames = append(frames, frame)
		}
	}
	return frames
}

func encode(version Version, frame Frame) ([]byte, error) {
	head, tail, err := frame.envelope(version)
	return slices.Concat(head, frame.Payload, tail), err
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func TestReadsAndRewritesEveryCapturedFrame(t *testing.T) {
	broadcasts := map[string]string{
		"broadcast_json":           `request {"id":"1","method":"fs.read","path":"é.txt"}`,
		"broadcast_binary":         "chunk \x00\x01\x02\xfe\xff",
		"broadcast_uint8array":     `chunk {"0":0,"1":1,"2":2,"3":254,"4":255}`,
		"receive_text_broadcast":   `response {"id":"1"}`,
		"receive_binary_with_meta": `response {"id":"1"}`,
	}
	for _, c := range capturedFrames(t) {
		frame, err := Decode(c.version, c.Opcode == "binary", c.data)
		if err != nil || frame.Topic != "realtime:sandbox:demo" && frame.Topic != SocketTopic {
			t.Fatalf("%s %s %s: %+v, %v", c.version, c.Step, c.Dir, frame, err)
		}
		// Only the order of an object's keys may differ.
		if again, err := encode(c.version, frame); err != nil || !bytes.Equal(again, c.data) &&
			(c.version == V2 || !sameJSON(again, c.data)) {
			t.Errorf("%q was rewritten as %q, %v", c.data, again, err)
		}
		if frame.Event != EventBroadcast {
			continue
		}
		want, raw := broadcasts[c.Step], c.Step == "broadcast_binary"
		if raw && c.version == V1 {
			want, raw = "chunk {}", false // realtime-js loses the bytes
		}
		if name, payload := frame.Broadcast(); name+" "+string(payload) != want || frame.Raw != raw {
			t.Errorf("%s %s %s: got %s %q, raw %v", c.version, c.Step, c.Dir, name, payload, frame.Raw)
		}
	}
}

func TestRefusesBadFrames(t *testing.T) {
	for _, bad := range []struct {
		version Version
		binary  bool
		frames  []string
	}{
		{V1, false,
			[]string{"", "null", "[]", `{"topic":"t","event":"e","payload":{}}`,
				`{"topic":"t","event":"e","ref":"1"}`}},
		{V2, false,
			[]string{"{}", `[null,null,"t","e"]`, `[null,null,"t","e",{},1]`, `[null,null,7,"e",{}]`,
				"[null,null,\"\xff\",\"e\",{}]"}},
		{V1, true, []string{"\x04\x00\x00\x00\x00"}},
		{V2, true,
			[]string{"", "\x03\x00\x00\x00\x00\x00", "\x04\x02\x00\x00\x00t", "\x02\x00\x00\x00\x00\x00\x00",
				"\x04" + strings.Repeat("\x00", MaxFrame)}},
	} {
		for _, data := range bad.frames {
			if _, err := Decode(bad.version, bad.binary, []byte(data)); err == nil {
				t.Errorf("%s accepted %.40q", bad.version, data)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range capturedFrames(f) {
		f.Add(c.version == V2, c.Opcode == "binary", c.data)
	}
	f.Fuzz(func(t *testing.T, current, binary bool, data []byte) {
		version := map[bool]Version{false: V1, true: V2}[current]
		frame, err := Decode(version, binary, data)
		if err != nil {
			return
		}
		frame.Broadcast()
		encoded, err := encode(version, frame)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Decode(version, binary, encoded); err != nil || !reflect.DeepEqual(again, frame) {
			t.Fatalf("%+v came back as %+v, %v", frame, again, err)
		}
	})
}
