package shellword

import (
	"slices"
	"testing"
)

func TestSplitRemovesQuotesAndExpandsNothing(t *testing.T) {
	for text, want := range map[string][]string{
		" \t\r\n":                  nil,
		`-O0  -I'a b' "" $HOME *`:  {"-O0", "-Ia b", "", "$HOME", "*"},
		`-DA=\"x\" -DB='"y\n"' \ `: {`-DA="x"`, `-DB="y\n"`, " "},
		`"a\"\n" b\` + "\nc":       {`a"\n`, "bc"},
	} {
		if got, err := Split(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("Split(%q) = %q, %v; want %q", text, got, err, want)
		}
	}

	if _, err := Split(`-DA="x`); err == nil {
		t.Error("an unclosed quote was accepted")
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(`a 'b c'`, `"d\"`)
	f.Fuzz(func(t *testing.T, first, second string) {
		_, _ = Split(first)
		if got, err := Split(Quote(first, second)); err != nil || !slices.Equal(got, []string{first, second}) {
			t.Errorf("%q and %q came back as %q, %v", first, second, got, err)
		}
	})
}
