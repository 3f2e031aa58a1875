package uapi

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// markerMacros redefines _IOC and sizeof, so that in the preprocessor's output words such as abilab_number surround
// each ioctl number and the type whose size it encodes. These words are undefined and so count as 0 in an #if. A header
// that tests a number therefore still sees the right value.
const markerMacros = `#undef _IOC
#define _IOC(dir, type, nr, size) (abilab_number + \
	(((dir) << _IOC_DIRSHIFT) | ((type) << _IOC_TYPESHIFT) | \
	((abilab_command + (nr) + abilab_command_end) << _IOC_NRSHIFT) | \
	((abilab_size + (size) + abilab_size_end) << _IOC_SIZESHIFT)) + abilab_number_end)
#define sizeof(...) abilab_type __VA_ARGS__ abilab_type_end
`

// disableDecoders makes _IOC_NR and the like expand to 0, so that a macro such as _IOC_NR(FOO) is not taken for an
// ioctl.
const disableDecoders = `#undef _IOC_DIR
#undef _IOC_TYPE
#undef _IOC_NR
#undef _IOC_SIZE
#define _IOC_DIR(number) 0
#define _IOC_TYPE(number) 0
#define _IOC_NR(number) 0
#define _IOC_SIZE(number) 0
`

// A macro with parameters, such as EVIOCGNAME(len), is expanded with parameterMarker for each parameter, and compiled
// with sampleParameter.
const (
	parameterMarker = "abilab_parameter"
	sampleParameter = "8"
)

// macro is a #define as the preprocessor reports it.
type macro struct {
	name       string
	parameters int // -1 if it has no parentheses
	body       string
}

func (m macro) isFunctionLike() bool { return m.parameters >= 0 }

// invocation returns C code that invokes the macro, with parameter for each of its arguments.
func (m macro) invocation(parameter string) string {
	if !m.isFunctionLike() {
		return m.name
	}
	return m.name + "(" + strings.Join(slices.Repeat([]string{parameter}, m.parameters), ",") + ")"
}

// expansionQuery returns C code that shows a macro's expansion. The quotes keep its name from being expanded.
func (m macro) expansionQuery() string {
	return fmt.Sprintf("#ifdef %s\nabilab_macro %q %s abilab_macro_end\n#endif\n",
		m.name, m.name, m.invocation(parameterMarker))
}

// preprocessed is the parsed output of cc -E -dD for a header.
type preprocessed struct {
	files      []string // all the files that the preprocessor read
	macros     []macro  // the macros that the header itself defines
	code       string   // the header's own C, with macros expanded
	expansions map[string]string
	time64     bool // _TIME_BITS is 64
	// usesIO is set if an included file other than asm-generic/ioctl.h mentions _IO, _IOR and so on.
	usesIO bool
}

var (
	lineMarker  = regexp.MustCompile(`^# \d+ "(.*)"( 1)?`)
	definition  = regexp.MustCompile(`^#define (\w+)(?:\(([^)]*)\))? ?(.*)`)
	queryResult = regexp.MustCompile(`(?s)abilab_macro "(\w+)"(.*?)abilab_macro_end`)
)

func parsePreprocessed(output string, isPartOfHeader func(path string, includedByHeader bool) bool) preprocessed {
	p := preprocessed{expansions: map[string]string{}}
	var code, queryResults strings.Builder
	inHeader, inQuery, inIncludedFile := false, false, false

	for line := range strings.Lines(output) {
		p.usesIO = p.usesIO || inIncludedFile && strings.Contains(line, "_IO")
		switch {
		case strings.HasPrefix(line, "# "):
			if match := lineMarker.FindStringSubmatch(line); match != nil {
				// In a preprocessor line marker, the flag 1 marks the start of an included file.
				inHeader = isPartOfHeader(unescape(match[1]), inHeader && match[2] != "")
				inQuery = strings.HasPrefix(match[1], snippetFilePrefix)
				inIncludedFile = filepath.IsAbs(match[1]) && !File(match[1]).is("asm-generic/ioctl.h")
				p.files = append(p.files, match[1])
			}
		case strings.HasPrefix(line, "#define _TIME_BITS "), strings.HasPrefix(line, "#undef _TIME_BITS\n"):
			p.time64 = strings.HasSuffix(line, " 64\n")
		case inHeader && strings.HasPrefix(line, "#"):
			p.define(line)
		case inHeader:
			code.WriteString(line)
		case inQuery:
			queryResults.WriteString(line)
		}
	}

	p.files, p.code = strutil.SortedSet(p.files), code.String()
	for _, match := range queryResult.FindAllStringSubmatch(queryResults.String(), -1) {
		p.expansions[match[1]] = strings.TrimSpace(match[2])
	}
	return p
}

// unescape removes the quoting of a line marker. Older compilers write non-ASCII bytes there in octal.
func unescape(name string) string {
	if unquoted, err := strconv.Unquote(`"` + name + `"`); err == nil {
		return unquoted
	}
	return name
}

func (p *preprocessed) define(line string) {
	match := definition.FindStringSubmatch(line)
	if match == nil {
		return
	}

	m := macro{name: match[1], parameters: -1, body: match[3]}
	if strings.HasPrefix(line, "#define "+m.name+"(") {
		m.parameters = len(strutil.Split(match[2], ","))
	}

	p.macros = append(p.macros, m)
}
