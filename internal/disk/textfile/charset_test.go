package textfile

import (
	"strings"
	"testing"
)

// samples hold a phrase in each encoding, as iconv writes it.
var samples = []struct{ charset, text, content string }{
	{"GBK", "目录位置", "\xc4\xbf\xc2\xbc\xce\xbb\xd6\xc3"},
	{"cp936", "数量", "\xca\xfd\xc1\xbf"},
	{"Shift_JIS", "表示する", "\x95\x5c\x8e\xa6\x82\xb7\x82\xe9"},
	{"euc_kr", "한국어", "\xc7\xd1\xb1\xb9\xbe\xee"},
	{"big5", "中文字", "\xa4\xa4\xa4\xe5\xa6\x72"},
	{"cp1251", "Привет", "\xcf\xf0\xe8\xe2\xe5\xf2"},
	{"iso-8859-2", "Łódź", "\xa3\xf3d\xbc"},
	{"latin-1", "café", "caf\xe9"},
	{"cp437", "café", "caf\x82"},
	{"iso-2022-jp", "日本", "\x1b$BF|K\\\x1b(B"},
}

func TestAnEditNeverMixesEncodings(t *testing.T) {
	for _, sample := range samples {
		content := []byte(sample.content + "\nn = 1\n")
		for _, wrong := range []Charset{"", utf8Charset} {
			for _, added := range []string{sample.text, "é", "—"} {
				if wrong != "" && sample.charset == "iso-2022-jp" {
					continue // it is valid UTF-8, so the caller's word stands
				}
				edited, err := wrong.Replace(content, "n = 1", "n = 1 # "+added, false)
				if err == nil || !strings.Contains(err.Error(), "charset") {
					t.Errorf("adding %s to %s as %q gave %q, %v", added, sample.charset, wrong, edited.Content, err)
				}
			}
		}
		if got, _, err := replace(content, "n = 1", "n = 2", false); string(got) != sample.content+"\nn = 2\n" {
			t.Errorf("an edit in ASCII of %s gave %q, %v", sample.charset, got, err)
		}

		charset, err := ParseCharset(sample.charset)
		if err != nil {
			t.Fatal(err)
		}
		if text, enc, _ := charset.Decode(content); text != sample.text+"\nn = 1\n" || enc.Assumed() {
			t.Errorf("%s reads as %q, in %+v", sample.charset, text, enc)
		}
		edited, err := charset.Replace(content, "1", sample.text, false)
		if string(edited.Content) != sample.content+"\nn = "+sample.content+"\n" {
			t.Errorf("an edit in %s gave %q, %v", sample.charset, edited.Content, err)
		}
	}
}

func TestEditsOfADoubtfulFile(t *testing.T) {
	for _, c := range []struct {
		name                    string
		charset                 Charset
		content, old, new, want string
	}{
		{"second byte of a character", "", "\x95\x5c\x8e\xa6\n", `\`, "/", "cut a character in half"},
		{"the same, named", "shift_jis", "\x95\x5c \\\n", `\`, "/", "\x95\x5c /\n"},
		{"copied gibberish", "", "\xca\xfd\xc1\xbf a", "ÊýÁ¿ a", "ÊýÁ¿ —", "two encodings"},
		{"gibberish carried over", "", "\xca\xfd\xc1\xbf a", "ÊýÁ¿ a", "ÊýÁ¿ b", "\xca\xfd\xc1\xbf b"},
		{"UTF-8 under another name", Fallback, "é a", "a", "é", "is valid UTF-8"},
		{"valid in both, confirmed", "gbk", "\xc4\xbf\xc2\xbc", "录", "数", "\xc4\xbf\xca\xfd"},
		{"invalid in the named one", "euc-kr", "caf\xe9 a", "a", "b", "not valid euc-kr"},
		{"two codes for a character", "shift_jis", "\xed\x40 a", "a", "b", "\xed\x40 b"},
		{"a missing character", "windows-1251", "\xcf a", "a", "世", "windows-1251, which has no '世'"},
		{"a mark outranks the name", "gbk", "\ufeffa", "a", "数", "\ufeff数"},
		{"UTF-16 with no ASCII", utf16LE, "\x70\x65\xcf\x91", "量", "a", "\x70\x65a\x00"},
	} {
		edited, err := c.charset.Replace([]byte(c.content), c.old, c.new, true)
		refused := err != nil && edited.Content == nil && strings.Contains(err.Error(), c.want)
		if !refused && string(edited.Content) != c.want {
			t.Errorf("%s: %q, %v; want %q", c.name, edited.Content, err, c.want)
		}
	}
}

func TestUnknownCharsets(t *testing.T) {
	for _, name := range []string{"klingon", " ", "iso-2022-kr", "utf-7", "replacement"} {
		if charset, err := ParseCharset(name); err == nil {
			t.Errorf("%q was taken for %s", name, charset)
		}
	}
}
