package system

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"
)

// Errorf blames a key, such as "compile.command". One that is missing is blamed on its table, or on the first line.
func (s *System) Errorf(key, format string, args ...any) error {
	table, _, _ := strings.Cut(key, ".")
	line := max(s.Lines[table], 1)
	if s.Lines[key] > 0 {
		line = s.Lines[key]
	}
	return fmt.Errorf("%s:%d: %w", s.File, line, fmt.Errorf(format, args...))
}

var decoderPlace = regexp.MustCompile(`^toml: line (\d+)(?: \(last key "(.*?)"\))?: `)

func (s *System) syntaxError(err error) error {
	match := decoderPlace.FindStringSubmatch(err.Error())
	if match == nil {
		return fmt.Errorf("%s: %w", s.File, err)
	}
	return fmt.Errorf("%s:%s: %s", s.File, match[1], strings.TrimPrefix(match[2]+": "+err.Error()[len(match[0]):], ": "))
}

// refuser takes no value, because the decoder tells where a key is only in an error.
type refuser struct{}

func (refuser) UnmarshalTOML(any) error { return errors.ErrUnsupported }

// keyLines finds the keys at the top and in the tables there.
func keyLines(layout *toml.MetaData, table map[string]toml.Primitive, prefix string) map[string]int {
	lines := map[string]int{}
	for name, value := range table {
		key := prefix + strings.ToLower(name)
		refusal, _ := errors.AsType[toml.ParseError](layout.PrimitiveDecode(value, &refuser{}))
		lines[key] = refusal.Position.Line
		var inner map[string]toml.Primitive
		if prefix == "" && layout.PrimitiveDecode(value, &inner) == nil {
			maps.Copy(lines, keyLines(layout, inner, key+"."))
		}
	}
	return lines
}
