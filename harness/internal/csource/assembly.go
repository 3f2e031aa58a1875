package csource

import (
	"regexp"
	"strings"
)

// AssemblyKind says what a line of assembly does.
type AssemblyKind int

// The kinds of lines of assembly.
const (
	Instruction AssemblyKind = iota // also the use of a macro
	LabelOnly                       // only labels, or the start of a function
	Annotation                      // a directive that produces nothing to execute
	Data
	Conditional // .if, .else, .endif, .rept, .irp, or a change of section
	FunctionEnd
)

// AssemblyLine is one line of assembly.
type AssemblyLine struct {
	Kind AssemblyKind
	// Symbol is the function or the named label that the line begins. Labelled is set if the line has any label, even a
	// local one such as "1:".
	Symbol   string
	Labelled bool
	Labels   []string
	// Operation is the mnemonic, macro or directive after the labels.
	Operation string
	Operands  Tokens
	// Branches is set if an instruction on the line may not continue at the next line. Target is the local label that
	// it jumps to, if the line names one.
	Branches bool
	Target   string
}

var (
	functionStart = regexp.MustCompile(`^(SYM_\w+_START\w*|SYM_DATA\w*|\w*ENTRY(_[A-Z0-9_]+)?|` +
		`PSEUDO(_NOERRNO|_ERRVAL)?)$`)
	functionEnd = regexp.MustCompile(`^(SYM_\w+_END\w*|END(PROC|_\w+)?|PSEUDO_END\w*|\.size|\.endm)$`)
	annotation  = regexp.MustCompile(`^(\.|cfi_|CFI_|UNWIND|ANNOTATE_|EXPORT_|SYM_FUNC_ALIAS|` +
		`\w*hidden_\w+$|\w+_alias$)`)
	dataDirective = regexp.MustCompile(`^\.(byte|short|hword|word|long|int|quad|xword|[248]byte|ascii|asciz|string|` +
		`space|zero|skip|fill|octa|float|double|incbin)$`)
	conditionalDirective = regexp.MustCompile(`^\.(if\w*|else\w*|endif|rept|irpc?|endr|exitm|\w*section|previous|` +
		`text|data)$`)
	branchMnemonic = regexp.MustCompile(`(?i)^(j\w+|loop\w*|[il]?ret\w*|sys(ret|exit)\w*|ud2|hlt|eret\w*|[ct]bn?z|` +
		`tb[bh]|(b|bx|br)(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le|al)?|brk|udf|rfe\w*)$`)
)

// ReadAssemblyLine classifies the tokens of one line.
func ReadAssemblyLine(tokens Tokens) AssemblyLine {
	var line AssemblyLine
	for end := labelEnd(tokens); end > 0; end = labelEnd(tokens) {
		if end == 2 && tokens.IsWord(0) {
			line.Symbol = tokens[0].Text
		}
		line.Labelled, line.Labels, tokens = true, append(line.Labels, tokens[:end-1].String()), tokens[end:]
	}

	operationTokens := min(1, len(tokens))
	if tokens.Is(0, ".") && len(tokens) > 1 {
		operationTokens++
	}
	line.Operation, line.Operands = tokens[:operationTokens].String(), tokens[operationTokens:]

	switch operation := line.Operation; {
	case operation == "":
		line.Kind = LabelOnly
	case functionEnd.MatchString(operation):
		line.Kind = FunctionEnd
	case functionStart.MatchString(operation) && tokens.IsCall(0):
		line.Kind, line.Symbol, line.Labelled = LabelOnly, tokens.Text(2), true
	case strings.HasPrefix(operation, "SYM_INNER_LABEL"):
		line.Kind, line.Labelled = LabelOnly, true
	case dataDirective.MatchString(operation):
		line.Kind = Data
	case conditionalDirective.MatchString(operation):
		line.Kind = Conditional
	case annotation.MatchString(operation) && operation != ".inst" || tokens.Text(1) == "=" || tokens.Text(2) == "req":
		line.Kind = Annotation
	default:
		line.Branches, line.Target = mayJump(tokens)
	}
	return line
}

// mayJump reports whether an instruction or a macro may jump. target is the local label that it names, if any.
func mayJump(tokens Tokens) (jumps bool, target string) {
	for i, token := range tokens {
		switch {
		case token.Kind == Number && strings.HasSuffix(token.Text, "f") && !strings.HasPrefix(token.Text, "0x"):
			return true, strings.TrimSuffix(token.Text, "f")
		case tokens.Is(i-1, ".") && strings.HasPrefix(token.Text, "L"):
			return true, tokens[i-1:].String()
		}
		jumps = jumps || tokens.Is(i-1, "", ";", "(") && branchMnemonic.MatchString(token.Text) || token.Text == "pc"
	}
	return jumps, ""
}

// labelEnd returns the position after the label that tokens begin with, or 0. Labels look like f:, 1:, .L1: or L(x):.
func labelEnd(tokens Tokens) int {
	if tokens.IsCall(0) && tokens.Text(tokens.Skip(1)) == ":" {
		return tokens.Skip(1) + 1
	}
	for i := 1; i < len(tokens); i++ {
		if tokens[i].Text == ":" {
			return i + 1
		}
		if tokens[i].Column != tokens[i-1].Column+len(tokens[i-1].Text) {
			break
		}
	}
	return 0
}

func startsAssemblerDirective(tokens Tokens, i int) bool {
	return tokens.Text(i) == "." && tokens.StartsLine(i) && tokens.IsWord(i+1)
}

// LineEnd returns the position after the last token that is on the line of token i.
func (t Tokens) LineEnd(i int) int {
	for i++; !t.StartsLine(i); {
		i++
	}
	return i
}

// parseAssembly reads one definition: a .macro, a function, or the lines before the next .macro or function. In a C
// header, it reads either a .macro or a single line.
func parseAssembly(tokens Tokens, first int, language Language) *Definition {
	d := &Definition{Kind: AssemblyCode, Span: Span{first, tokens.LineEnd(first)}}
	firstLine := ReadAssemblyLine(tokens.In(d.Span))
	if firstLine.Operation == ".macro" {
		return parseAssemblyMacro(tokens, d)
	}
	if firstLine.Symbol != "" {
		d.Names = []string{firstLine.Symbol}
	}

	// A function that starts with ENTRY() can have named labels inside. Consecutive labels with no code between them
	// are names of the same function.
	startsWithEntryMacro, hasContent := functionStart.MatchString(firstLine.Operation), firstLine.Kind != LabelOnly
	for language != C && d.End < len(tokens) {
		end := tokens.LineEnd(d.End)
		line := ReadAssemblyLine(tokens[d.End:end])
		beginsFunction := line.Symbol != "" &&
			(!startsWithEntryMacro || functionStart.MatchString(line.Operation))
		if line.Operation == ".macro" || beginsFunction && hasContent {
			break
		}

		if beginsFunction {
			d.Names = append(d.Names, line.Symbol)
		}
		d.End, hasContent = end, hasContent || line.Kind == Instruction || line.Kind == Data
		if line.Kind == FunctionEnd && hasContent && d.Names != nil {
			break
		}
	}
	return d
}

func parseAssemblyMacro(tokens Tokens, d *Definition) *Definition {
	d.Kind, d.Names = AssemblyMacro, []string{tokens.Text(d.First + 2)}
	for depth := 1; depth > 0 && d.End < len(tokens); d.End = tokens.LineEnd(d.End) {
		switch tokens.Text(d.End) + tokens.Text(d.End+1) {
		case ".macro":
			depth++
		case ".endm":
			depth--
		}
	}
	return d
}

var assemblySeparators = strings.NewReplacer(`\n`, "\n", `\t`, " ", ";", "\n", `"`, "")

// StringMayBranch reports whether the assembly in a C string contains a branch, an assembler conditional or a change of
// section.
func StringMayBranch(literal string) bool {
	tokens := Scan(assemblySeparators.Replace(literal), Assembly).Tokens
	for i := 0; i < len(tokens); i = tokens.LineEnd(i) {
		if line := ReadAssemblyLine(tokens[i:tokens.LineEnd(i)]); line.Branches || line.Kind == Conditional {
			return true
		}
	}
	return false
}
