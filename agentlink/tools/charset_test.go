//go:build linux

package tools_test

import "testing"

func TestAFileInALegacyEncoding(t *testing.T) {
	const saved = "\xc4\xbf\xc2\xbc\xce\xbb\xd6\xc3\nn = 1\n"
	m := newModel(t, nil)
	m.sees("write_file", `{"path":"f","content":"目录位置\nn = 1\n","charset":"gbk"}`, `Wrote 15 bytes`)
	m.sees("read_file", `{"path":"f"}`, `assumed.*give charset`)
	m.sees("grep", `{"pattern":"目录"}`, `No matches.*"f" is not valid UTF-8.*give charset`)
	m.sees("edit_file", `{"path":"f","old":"n = 1","new":"n = 1 # 数量"}`, `Error.*two encodings.*charset`)
	m.sees("edit_file", `{"path":"f","old":"1","new":"2","charset":"klingon"}`, `Error.*no charset "klingon"`)
	if got := m.Host("f"); got != saved {
		t.Fatalf("the file holds %q", got)
	}
	m.sees("edit_file", `{"path":"f","old":"1","new":"2"}`, `Replaced 1.*assumed to be in`)
	m.sees("edit_file", `{"path":"f","old":"2","new":"1\n数量","charset":"gbk"}`, `Replaced 1`)
	if got := m.Host("f"); got != saved+"\xca\xfd\xc1\xbf\n" {
		t.Errorf("the edit left %q", got)
	}
	m.sees("read_file", `{"path":"f","charset":"gbk"}`, `1\t目录位置\n.*3\t数量\n.*encoding gbk`)
	m.sees("read_files", `{"paths":["f"],"charset":"gbk"}`, `3\t数量`)
	m.sees("grep", `{"pattern":"数","charset":"gbk"}`, `^f:3:数量$`)
}
