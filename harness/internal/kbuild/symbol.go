package kbuild

type symbolType uint8

const (
	undefined symbolType = iota // no Kconfig file of this architecture defines it
	boolType
	tristateType
	textType // string, int or hex
)

// symbol is a config option, with all its definitions merged. Each condition below includes the dependencies of the
// Kconfig entry that it came from.
type symbol struct {
	name string // without CONFIG_
	kind symbolType
	expr *expr // the expression that consists of only this symbol

	dependsOn  *expr
	visible    *expr // when the user can set it
	defaults   []conditional
	selectedBy *expr
	impliedBy  *expr
	choice     *choice

	selectCount     int  // how many other options it selects
	onInAllnoconfig bool // "option allnoconfig_y", before Linux 5.13
	probesToolchain bool // its value comes from running the compiler or another tool
}

// conditional is the argument of a default, select or imply line, with the line's "if" condition.
type conditional struct{ value, condition *expr }

// choice is a group of options of which one is on.
type choice struct {
	members  []*symbol
	defaults []conditional
	optional bool
}

// symbolTable maps an option's name, without CONFIG_, to its symbol.
type symbolTable map[string]*symbol

// get returns a symbol, and adds it if it is new.
func (t symbolTable) get(name string) *symbol {
	s := t[name]
	if s == nil {
		s = &symbol{name: name, dependsOn: never, visible: never, selectedBy: never, impliedBy: never}
		s.expr = &expr{op: opSymbol, symbol: s}
		t[name] = s
	}
	return s
}

func (s *symbol) option() string { return optionPrefix + s.name }
