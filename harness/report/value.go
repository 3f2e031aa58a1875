package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Value is the value of a fact: a string or an integer. Values compare with ==.
type Value struct {
	text   string
	number int
	isInt  bool
}

// Text returns a text as a Value. Bytes that are not UTF-8 would not survive JSON, and are replaced.
func Text(text string) Value { return Value{text: strings.ToValidUTF8(text, "\uFFFD")} }

// Int returns an integer as a Value.
func Int(number int) Value { return Value{number: number, isInt: true} }

// Bool returns "yes" or "no" as a Value.
func Bool(truth bool) Value {
	if truth {
		return Text("yes")
	}
	return Text("no")
}

// AsInt returns the integer, if the value is one.
func (v Value) AsInt() (int, bool) { return v.number, v.isInt }

// AsText returns the text, if the value is one.
func (v Value) AsText() (string, bool) { return v.text, !v.isInt }

// String quotes a text, so that it differs from a number and contains no control character.
func (v Value) String() string {
	if v.isInt {
		return strconv.Itoa(v.number)
	}
	return strconv.Quote(v.text)
}

// MarshalJSON writes a JSON string or number.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.isInt {
		return json.Marshal(v.number)
	}
	return json.Marshal(v.text)
}

// UnmarshalJSON reads a JSON string or integer.
func (v *Value) UnmarshalJSON(data []byte) error {
	*v = Value{isInt: !strings.HasPrefix(string(data), `"`)}
	if v.isInt {
		return json.Unmarshal(data, &v.number)
	}
	return json.Unmarshal(data, &v.text)
}

// Facts are what a check observed, by name.
type Facts map[string]Value

// Lines returns "name = value" for each fact, sorted by name.
func (f Facts) Lines() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		lines = append(lines, fmt.Sprintf("%s = %s", name, f[name]))
	}
	return lines
}

func (f Facts) text() string { return strings.Join(f.Lines(), "\n") }
