package kbuild

// tristate is the value of an option: n, m or y.
type tristate int8

const (
	no tristate = iota
	module
	yes
)

func (t tristate) String() string { return "nmy"[t : t+1] }

func parseTristate(text string) tristate {
	switch text {
	case "y":
		return yes
	case "m":
		return module
	}
	return no
}

type operator uint8

const (
	opConstant operator = iota
	opSymbol
	opNot
	opAnd
	opOr
	opEqual
	opLess
)

// expr is an expression of Kconfig's language. The conditions in Makefiles are translated to it too.
type expr struct {
	op          operator
	text        string  // for opConstant
	symbol      *symbol // for opSymbol
	left, right *expr

	// Many conditions share subexpressions, so each expression caches its value for the config that last evaluated it.
	cachedFor *config
	cached    tristate
}

var (
	always     = constant("y")
	never      = constant("n")
	onlyModule = constant("m")
)

func constant(text string) *expr { return &expr{op: opConstant, text: text} }

func not(e *expr) *expr {
	switch {
	case e == always:
		return never
	case e == never:
		return always
	case e.op == opNot:
		return e.left
	}
	return &expr{op: opNot, left: e}
}

func and(a, b *expr) *expr {
	switch {
	case a == never || b == always || a == b:
		return a
	case a == always || b == never:
		return b
	}
	return &expr{op: opAnd, left: a, right: b}
}

func or(a, b *expr) *expr {
	switch {
	case a == always || b == never || a == b:
		return a
	case a == never || b == always:
		return b
	}
	return &expr{op: opOr, left: a, right: b}
}

func equal(a, b *expr) *expr { return &expr{op: opEqual, left: a, right: b} }

func less(a, b *expr) *expr { return &expr{op: opLess, left: a, right: b} }
