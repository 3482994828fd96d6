package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/textfile"
)

const (
	fileVersion = 1
	maxFileSize = 1 << 20
)

// Load reads the settings in a config file, in their order, and changes no
// flag. An error starts with the file and line, and gives the likely fix.
func Load(name string, flags *pflag.FlagSet) (Settings, error) {
	text, encoding, err := readText(name)
	if err != nil {
		return nil, err
	}
	tooManyKeys := countKeys(text) > maxKeys
	if !tooManyKeys {
		if err := checkSyntax(name, text); err != nil {
			return nil, err
		}
	}
	// Only the parser knows where a key is. With too many, it names the first wrong one.
	f := &file{name: name, flags: flags, encoding: encoding, lineEnds: lineEnds(text)}
	f.parser.Reset([]byte(text))
	for f.parser.NextExpression() {
		if err := f.expression(f.parser.Expression()); err != nil {
			return nil, err
		}
	}
	if tooManyKeys {
		return nil, fmt.Errorf("%s has more than %d keys; give each key once, with an array for several values", name,
			maxKeys)
	}
	if err := f.parser.Error(); err != nil {
		return nil, err
	}
	if err := f.endRule(); err != nil {
		return nil, err
	}
	return f.settings, nil
}

func readText(name string) (string, textfile.Encoding, error) {
	var content []byte
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	}
	if err != nil {
		return "", textfile.Encoding{}, fmt.Errorf("cannot read the config file: %w", err)
	}
	text, encoding, ok := textfile.Decode(content)
	if !ok || len(content) > maxFileSize {
		return "", encoding, fmt.Errorf("%s is not a config file: it must be TOML text of at most %d KiB",
			name, maxFileSize>>10)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), encoding, nil
}

func lineEnds(text string) (offsets []int) {
	for i := range len(text) {
		if text[i] == '\n' {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// file is a config file being read.
type file struct {
	name     string
	flags    *pflag.FlagSet
	encoding textfile.Encoding
	parser   unstable.Parser
	settings Settings
	// lineEnds holds the offset of each line break. The parser would count them afresh for each value.
	lineEnds []int
	// rule is the rule table being read, or nil.
	rule *ruleTable
}

type ruleTable struct {
	source         string
	level, pattern Setting
}

// source returns the file and line of a node, or of fallback if it has no place.
func (f *file) source(node *unstable.Node, fallback string) string {
	if node.Raw.Length == 0 {
		return fallback
	}
	linesBefore, _ := slices.BinarySearch(f.lineEnds, int(node.Raw.Offset))
	return fmt.Sprintf("%s:%d", f.name, linesBefore+1)
}

// key returns a node's key as a flag would spell it, and where it is.
func (f *file) key(node *unstable.Node) (name, source string) {
	var parts []string
	for it := node.Key(); it.Next(); {
		parts = append(parts, string(it.Node().Data))
		source = f.source(it.Node(), f.name)
	}
	name = strings.ToLower(strings.ReplaceAll(strings.Join(parts, "."), "_", "-"))
	if name == "rules" {
		name = ruleFlag
	}
	return name, source
}

func (f *file) expression(node *unstable.Node) error {
	name, source := f.key(node)
	switch {
	case node.Kind == unstable.KeyValue && f.rule != nil:
		return f.ruleField(node)
	case node.Kind == unstable.KeyValue:
		return f.assignment(name, source, node.Value())
	case name != ruleFlag || f.flags.Lookup(ruleFlag) == nil:
		return fmt.Errorf("%s: there is no table %.64q; "+
			"settings go at the top of the file, and the only table is [[rule]]", source, name)
	case node.Kind == unstable.Table:
		return fmt.Errorf("%s: write [[rule]], with two brackets, above each rule", source)
	}
	err := f.endRule()
	f.rule = &ruleTable{source: source}
	return err
}

func (f *file) keys() (names []string) {
	f.flags.VisitAll(func(flag *pflag.Flag) {
		if !isAction(flag) && flag.Name != configFlag {
			names = append(names, flag.Name)
		}
	})
	return append(names, "version")
}

func (f *file) assignment(name, source string, value *unstable.Node) error {
	flag := f.flags.Lookup(name)
	switch {
	case name == "version":
		if string(value.Data) != strconv.Itoa(fileVersion) {
			return fmt.Errorf("%s: write version = %d, or leave it out", source, fileVersion)
		}
		return nil
	case name == "level" || name == "pattern":
		return fmt.Errorf("%s: %s belongs to a rule; put [[rule]] above it", source, name)
	case flag == nil || isAction(flag) || name == configFlag:
		return fmt.Errorf("%s: there is no setting %.64q%s", source, name,
			cmp.Or(didYouMean(name, f.keys()), "; the settings are "+strings.Join(f.keys(), ", ")))
	}
	if name == writeFlag && value.Kind == unstable.Array && value.Child() == nil {
		return fmt.Errorf(`%s: an empty write would let everything change; `+
			`leave it out, or use preset = "read-only"`, source)
	}
	if _, repeats := flag.Value.(pflag.SliceValue); !repeats {
		if earlier := f.settings.Source(name); earlier != "" {
			return fmt.Errorf("%s: %s is already set at %s; keep one of them", source, name, earlier)
		}
	} else if value.Kind == unstable.Array {
		for it := value.Children(); it.Next(); {
			if err := f.value(flag, f.source(it.Node(), source), it.Node()); err != nil {
				return err
			}
		}
		return nil
	}
	return f.value(flag, source, value)
}

func (f *file) value(flag *pflag.Flag, source string, node *unstable.Node) error {
	text, kind := string(node.Data), flag.Value.Type()
	switch {
	case node.Kind == unstable.InlineTable && flag.Name == ruleFlag:
		f.rule = &ruleTable{source: source}
		for it := node.Children(); it.Next(); {
			if err := f.ruleField(it.Node()); err != nil {
				return err
			}
		}
		return f.endRule()
	case kind == "bool" && node.Kind != unstable.Bool:
		return fmt.Errorf("%s: %s takes true or false, without quotes", source, flag.Name)
	case node.Kind == unstable.Array:
		return fmt.Errorf("%s: %s takes one value here, not an array; remove the brackets", source, flag.Name)
	case node.Kind == unstable.Integer:
		number, _ := strconv.ParseInt(text, 0, 64) // the decoder has checked it
		text = strconv.FormatInt(number, 10)
	case node.Kind == unstable.Float:
		text = strings.ReplaceAll(text, "_", "")
	case node.Kind != unstable.String && kind != "bool":
		return fmt.Errorf("%s: %s takes %s", source, flag.Name, cmp.Or(describeType(kind), "text in quotes"))
	}
	return f.add(Setting{Name: flag.Name, Value: text, Source: source})
}

func (f *file) add(s Setting) (err error) {
	s.Guessed = f.encoding.Assumed() && strings.ContainsFunc(s.Value, func(r rune) bool { return r > unicode.MaxASCII })
	if f.encoding.Garbled(s.Value) || s.Guessed && strings.ContainsRune(s.Value, unicode.ReplacementChar) {
		return fmt.Errorf("%s: this value is in an encoding that cannot be told; save the file as UTF-8", s.Source)
	}
	switch s.Name {
	case ruleFlag:
		_, err = rules.Parse(s.Value, s.Source)
	case presetFlag:
		_, err = rules.New(s.Value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Source, err)
	}
	f.settings = append(f.settings, s)
	return nil
}

func (f *file) ruleField(node *unstable.Node) error {
	name, source := f.key(node)
	field := map[string]*Setting{"level": &f.rule.level, "pattern": &f.rule.pattern}[name]
	switch {
	case field == nil && (f.flags.Lookup(name) != nil || name == "version"):
		return fmt.Errorf("%s: here %s is part of a rule; move it above the first [[rule]]", source, name)
	case field == nil:
		return fmt.Errorf("%s: a rule has a level and a pattern, and no %.64q%s",
			source, name, didYouMean(name, []string{"level", "pattern"}))
	case field.Source != "":
		return fmt.Errorf("%s: %s is already set at %s; start another [[rule]]", source, name, field.Source)
	case node.Value().Kind != unstable.String:
		return fmt.Errorf("%s: %s takes one text in quotes", source, name)
	}
	*field = Setting{Name: name, Value: string(node.Value().Data), Source: source}
	return nil
}

func (f *file) endRule() error {
	rule := f.rule
	f.rule = nil
	if rule == nil {
		return nil
	}
	if rule.level.Source == "" || rule.pattern.Source == "" {
		return fmt.Errorf(`%s: a rule needs both a level and a pattern, `+
			`such as level = "none" and pattern = "*.pem"`, rule.source)
	}
	level, err := rules.ParseLevel(rule.level.Value)
	if err != nil {
		return fmt.Errorf("%s: %w", rule.level.Source, err)
	}
	return f.add(Setting{Name: ruleFlag, Value: level.String() + ":" + rule.pattern.Value, Source: rule.pattern.Source})
}
