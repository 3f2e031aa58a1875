package kbuild

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// block holds the conditions that Kconfig entries inherit from an enclosing menu, if or choice.
type block struct {
	dependsOn, visible *expr
	choice             *choice
}

// entry collects the lines of one config, menu, choice or comment. They are applied only at the end of the entry,
// because "depends on" may come last.
type entry struct {
	block

	symbol           *symbol // set for a config
	opensBlock       bool
	prompt           *expr // the prompt's "if" condition; never if the entry has no prompt
	defaults         []conditional
	selects, implies []conditional
}

type kconfigReader struct {
	files       fs.FS
	symbols     symbolTable
	macros      *strings.Replacer
	blocks      []block
	entry       *entry
	sourceStack []string // the chain of files that source each other
}

// readKconfig reads a tree's top Kconfig and all that it sources. It skips statements that it does not know, so that
// it can read a newer kernel.
func readKconfig(files fs.FS, arch string) (symbolTable, error) {
	r := kconfigReader{
		files: files, symbols: symbolTable{}, blocks: []block{{dependsOn: always, visible: always}},
		macros: strings.NewReplacer("$(SRCARCH)", arch, "$(ARCH)", arch, "$(SUBARCH)", arch),
	}
	return r.symbols, r.readFile("Kconfig")
}

func (r *kconfigReader) readFile(name string) error {
	if slices.Contains(r.sourceStack, name) {
		return fmt.Errorf("%s sources itself", name)
	}
	r.sourceStack = append(r.sourceStack, name)
	defer func() { r.sourceStack = r.sourceStack[:len(r.sourceStack)-1] }()

	text, err := readText(r.files, name)
	for err == nil && text != "" {
		var statement string
		if statement, text = cutStatement(text); strings.Contains(statement, "ARCH)") {
			statement = r.macros.Replace(statement)
		}

		line := &kconfigLine{rest: statement, symbols: r.symbols}
		switch keyword := line.next(); keyword {
		case "help", "---help---":
			text = skipHelp(text)
		case "source":
			r.endEntry()
			err = r.readFile(path.Clean(unquote(line.next())))
		default:
			r.readStatement(keyword, line)
		}
	}

	r.endEntry()
	return err
}

// cutStatement returns the first line of text, joined with its backslash continuation lines.
func cutStatement(text string) (statement, rest string) {
	statement, rest, _ = strings.Cut(text, "\n")
	if !strings.HasSuffix(statement, `\`) {
		return statement, rest
	}

	var joined strings.Builder
	for strings.HasSuffix(statement, `\`) {
		joined.WriteString(statement[:len(statement)-1] + " ")
		statement, rest, _ = strings.Cut(rest, "\n")
	}
	return joined.String() + statement, rest
}

// skipHelp skips a help text, which ends at a line that is indented less than its first line.
func skipHelp(text string) string {
	for helpIndent := 0; text != ""; {
		line, rest, _ := strings.Cut(text, "\n")
		if indent, blank := indentation(line); !blank {
			if indent == 0 || indent < helpIndent {
				break
			} else if helpIndent == 0 {
				helpIndent = indent
			}
		}
		text = rest
	}
	return text
}

func indentation(line string) (columns int, blank bool) {
	const tabWidth = 8
	for i := range len(line) {
		switch line[i] {
		case ' ':
			columns++
		case '\t':
			columns += tabWidth - columns%tabWidth
		default:
			return columns, false
		}
	}
	return columns, true
}

func (r *kconfigReader) readStatement(keyword string, line *kconfigLine) {
	switch keyword {
	case "config", "menuconfig":
		r.beginEntry().symbol = r.symbols.get(line.next())
	case "comment":
		r.beginEntry()
	case "menu":
		r.beginEntry().opensBlock = true
	case "choice":
		e := r.beginEntry()
		e.opensBlock, e.choice = true, &choice{}
	case "if":
		e := r.beginEntry()
		e.opensBlock, e.dependsOn = true, and(e.dependsOn, line.expression())
	case "endmenu", "endchoice", "endif":
		r.endEntry()
		r.blocks = r.blocks[:max(len(r.blocks)-1, 1)]
	default:
		if r.entry != nil {
			r.entry.readAttribute(keyword, line)
		}
	}
}

var symbolTypes = map[string]symbolType{
	"bool": boolType, "tristate": tristateType, "string": textType, "int": textType, "hex": textType,
	"def_bool": boolType, "def_tristate": tristateType,
}

func (e *entry) readAttribute(keyword string, line *kconfigLine) {
	switch keyword {
	case "bool", "tristate", "string", "int", "hex", "prompt":
		if line.next() != "" {
			e.prompt = line.condition()
		}
	case "default", "def_bool", "def_tristate":
		e.defaults = append(e.defaults, conditional{line.expression(), line.condition()})
	case "depends":
		line.accept("on")
		dependency := line.expression()
		if line.accept("if") {
			dependency = or(dependency, equal(line.expression(), never))
		}
		e.dependsOn = and(e.dependsOn, dependency)
	case "visible":
		e.visible = and(e.visible, line.condition())
	case "select":
		e.selects = append(e.selects, conditional{line.symbols.get(line.next()).expr, line.condition()})
	case "imply":
		e.implies = append(e.implies, conditional{line.symbols.get(line.next()).expr, line.condition()})
	case "optional":
		if e.choice != nil {
			e.choice.optional = true
		}
	}

	if s := e.symbol; s != nil {
		if s.kind == undefined {
			s.kind = symbolTypes[keyword]
		}
		s.probesToolchain = s.probesToolchain || line.sawMacro
		s.onInAllnoconfig = s.onInAllnoconfig || keyword == "option" && line.accept("allnoconfig_y")
	}
}

func (r *kconfigReader) beginEntry() *entry {
	r.endEntry()
	r.entry = &entry{block: r.blocks[len(r.blocks)-1], prompt: never}
	return r.entry
}

func (r *kconfigReader) endEntry() {
	e := r.entry
	if e == nil {
		return
	}

	r.entry = nil
	for i := range e.defaults {
		e.defaults[i].condition = and(e.dependsOn, e.defaults[i].condition)
	}

	switch {
	case e.symbol != nil:
		e.define(e.symbol)
	case e.opensBlock:
		if e.choice != r.blocks[len(r.blocks)-1].choice {
			e.choice.defaults, e.dependsOn = e.defaults, and(e.dependsOn, e.prompt)
		}
		r.blocks = append(r.blocks, e.block)
	}
}

// define merges the entry into the symbol s, which other entries may also define.
func (e *entry) define(s *symbol) {
	s.dependsOn = or(s.dependsOn, e.dependsOn)
	s.visible = or(s.visible, and(e.dependsOn, and(e.visible, e.prompt)))
	s.defaults = append(s.defaults, e.defaults...)
	s.selectCount += len(e.selects)

	if e.choice != nil && e.prompt != never && s.choice == nil {
		s.choice, e.choice.members = e.choice, append(e.choice.members, s)
		if s.kind == undefined {
			s.kind = boolType
		}
	}

	enabled := and(s.expr, e.dependsOn)
	for _, selected := range e.selects {
		other := selected.value.symbol
		other.selectedBy = or(other.selectedBy, and(enabled, selected.condition))
	}
	for _, implied := range e.implies {
		other := implied.value.symbol
		other.impliedBy = or(other.impliedBy, and(enabled, implied.condition))
	}
}
