package csource

import (
	"slices"
	"strings"
)

var attributes = wordSet(`asm __asm __asm__ ElfW __ELF_NATIVE_CLASS __acquires __releases __must_hold __cond_acquires
	__printf __scanf __aligned __section __packed __nonnull __wur __THROW __THROWNL __read_mostly __ro_after_init __init
	__initdata __initconst __exitdata __meminitdata __refdata __maybe_unused __always_unused __used __weak __visible
	__user __rcu __percpu __iomem __force __must_check __cold __pure __noreturn __nonstring __counted_by __free
	__randomize_layout __no_randomize_layout __alloc_size __realloc_size __malloc __nosavedata __initdata_memblock
	__private __deprecated hidden weak attribute_hidden attribute_relro attribute_tls_model_ie attribute_protected
	attribute_compat_text_section`)

// isAttribute reports whether a word in a declaration is a well-known macro, such as __init, that must not be mistaken
// for the declared name.
func isAttribute(word string) bool {
	return attributes[word] || strings.HasPrefix(word, "__attr") || strings.HasPrefix(word, "__page_aligned") ||
		strings.Contains(word, "__cacheline_")
}

// aggregateKeyword returns the position of the struct, union or enum that the brace at open belongs to, or -1.
func aggregateKeyword(tokens Tokens, first, open int) int {
	keyword := -1
	for i := first; i < open; i = tokens.Skip(i) {
		switch text := tokens[i].Text; {
		case text == "struct" || text == "union" || text == "enum":
			keyword = i
		case text == "(" && !isAttribute(tokens.Text(i-1)):
			keyword = -1
		}
	}
	return keyword
}

// declaratorName returns the position of the name that one declarator declares, or -1.
func declaratorName(tokens Tokens, span Span) int {
	tokens = tokens[:span.End]
	name := -1
	for i := span.First; i < span.End; i = tokens.Skip(i) {
		switch text := tokens[i].Text; {
		case text == "=" || text == ":" || text == "[":
			return name
		case text == "{":
			name = -1
		case text == "(" && isNestedDeclarator(tokens, i, name):
			return declaratorName(tokens, Span{i + 1, tokens.Skip(i)})
		case !tokens.IsWord(i) || keywords[text] || isAttribute(text) || tokens.IsTag(i):
		case !tokens.IsCall(name) || tokens.IsCall(i) || tokens.Text(i-1) == "*":
			name = i
		}
	}
	return name
}

// isNestedDeclarator reports whether the bracket at open holds the name, as in (*f)(void), (*table)[2] and (f)(void).
func isNestedDeclarator(tokens Tokens, open, nameSoFar int) bool {
	if isAttribute(tokens.Text(open - 1)) {
		return false
	}

	hasParameters := tokens.Text(tokens.Skip(open)) == "("
	if tokens.Text(open+1) == "*" {
		return hasParameters || !tokens.IsCall(nameSoFar)
	}
	return hasParameters && tokens.Text(open+2) == ")" && !tokens.IsCall(open-1)
}

// IsTag reports whether token i comes after struct, union or enum.
func (t Tokens) IsTag(i int) bool { return t.Is(i-1, "struct", "union", "enum") }

// IsMember reports whether token i comes after . or ->.
func (t Tokens) IsMember(i int) bool { return t.Is(i-1, ".", "->") }

// macroDeclaredName returns the variable that a use of a macro such as DEFINE_MUTEX(name) declares, or "".
func macroDeclaredName(tokens Tokens, macro int) string {
	name := tokens[macro].Text
	declares := strings.Contains(name, "DEFINE_") || strings.Contains(name, "DECLARE_") ||
		strings.HasSuffix(name, "_HEAD")
	if !declares || !tokens.IsCall(macro) {
		return ""
	}

	for _, argument := range tokens.Split(Span{macro + 2, tokens.Skip(macro+1) - 1}, ",") {
		isType := strings.Contains(name, "PER_CPU") && argument.First == macro+2
		if !isType && tokens.IsWord(argument.First) && !keywords[tokens[argument.First].Text] {
			return tokens[argument.First].Text
		}
	}
	return ""
}

func declaredNames(tokens Tokens, span Span) []string {
	var names []string
	for _, declarator := range tokens.Split(span, ",") {
		if i := declaratorName(tokens, declarator); i >= 0 {
			if name := macroDeclaredName(tokens, i); name != "" {
				names = append(names, name)
			} else {
				names = append(names, tokens[i].Text)
			}
		}
	}
	return names
}

// functionName returns the name of a function. Token i is either that name, or a macro such as SYSCALL_DEFINE1 that
// defines the function.
func functionName(tokens Tokens, i int) string {
	name := tokens[i].Text
	if prefix, _, found := strings.Cut(name, "SYSCALL_DEFINE"); found {
		return strings.ToLower(prefix) + "sys_" + tokens.Text(i+2)
	}
	if IsUpperCase(name) && tokens.IsCall(i) && tokens.IsWord(i+2) && tokens.Is(i+3, ",", ")") &&
		!keywords[tokens[i+2].Text] {
		return tokens[i+2].Text
	}
	return name
}

// parseDeclaration reads a top-level declaration, which ends with a semicolon.
func parseDeclaration(tokens Tokens, span Span) *Definition {
	d := &Definition{Span: span, Names: declaredNames(tokens, span)}
	beforeInitialiser := tokens.Split(span, "=")[0]
	if beforeInitialiser.End < span.End {
		d.Body = Span{beforeInitialiser.End + 1, span.End}
	}
	d.Static, d.Extern = tokens.In(beforeInitialiser).Has("static"), tokens.In(beforeInitialiser).Has("extern")
	d.readMembers(tokens, beforeInitialiser, 0)

	name := declaratorName(tokens, tokens.Split(span, ",")[0])
	switch {
	case tokens.In(beforeInitialiser).Has("typedef") ||
		name < 0 && (d.Members != nil || tokens.IsTag(span.First+1)):
		d.Kind = Type
		if tokens.IsTag(span.First+1) && tokens.IsWord(span.First+1) && d.Tag == "" && d.Members == nil {
			d.Tag, d.Extern = tokens[span.First+1].Text, true
		}
		if d.Tag != "" {
			d.Names = slices.Insert(d.Names, 0, d.Tag)
		}
	case name < 0 || name == span.First && macroDeclaredName(tokens, name) == "":
		d.Kind, d.Names = MacroCall, nil
	case tokens.IsCall(name) && macroDeclaredName(tokens, name) == "" && beforeInitialiser == span:
		d.Kind = Prototype
	}
	return d
}

// readMembers adds the members of the struct, union or enum that a declaration defines. The members of a nested
// struct or union are added before the member that contains them.
func (d *Definition) readMembers(tokens Tokens, span Span, depth int) {
	open := span.First + tokens.In(span).Index("{")
	if open < span.First || depth > maxNesting {
		return
	}
	keyword := aggregateKeyword(tokens, span.First, open)
	if keyword < 0 {
		return
	}

	if depth == 0 && tokens.IsWord(open-1) && open-1 > keyword && !isAttribute(tokens[open-1].Text) {
		d.Tag = tokens[open-1].Text
	}

	body := Span{open + 1, max(open+1, tokens[:span.End].Skip(open)-1)}
	if tokens[keyword].Text == "enum" {
		for _, constant := range tokens.Split(body, ",") {
			if tokens[:constant.End].IsWord(constant.First) {
				names := []string{tokens[constant.First].Text}
				d.Members = append(d.Members, Member{Span: constant, Names: names, Constant: true})
			}
		}
		return
	}

	for _, member := range tokens.Split(body, ";") {
		d.readMembers(tokens, member, depth+1)
		if names := declaredNames(tokens, member); len(names) > 0 {
			d.Members = append(d.Members, Member{Span: member, Names: names})
		}
	}
}

// Declares reports whether token i looks like the name in a declaration of a variable or a parameter.
func (t Tokens) Declares(i int) bool {
	if !t.IsWord(i) || t.IsTag(i) || !t.Is(i+1, ";", ",", "=", "[", ")") {
		return false
	}

	typeName := i - 1
	for t.Text(typeName) == "*" {
		typeName--
	}
	switch word := t.Text(typeName); {
	case !t.IsWord(typeName) || jumpKeywords[word] || word == "else" ||
		word == "sizeof" || word == "case" || word == "do":
		return false
	case typeName == i-1 || t.IsWord(typeName-1) && t.Text(typeName-1) != "return":
		return true
	}
	// "a * b" could also be a multiplication. Treat it as a declaration if it begins a statement, or if it is written
	// "a *b".
	return t.Is(typeName-1, ";", "{", "}") || t[i].Column == t[i-1].Column+1 &&
		t[typeName+1].Column > t[typeName].Column+len(t[typeName].Text)
}
