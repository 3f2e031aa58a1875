package build

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// lineTableFlags returns the flags that add DWARF line tables, for coverage. They do not change the machine code, and
// cost far less than -g. At -g1, gcc marks the start of each statement only with -gstatement-frontiers.
func (c Compiler) lineTableFlags() string {
	if c.IsClang() {
		return "-gline-tables-only"
	}
	return "-g1 -gstatement-frontiers"
}

// withLineTables returns flags with lineTableFlags at the front of each named variable, where the user's flags can
// override them.
func (c Compiler) withLineTables(flags Flags, variables ...string) Flags {
	for _, name := range variables {
		value := strings.TrimSpace(c.lineTableFlags() + " " + flags.Value(name))
		setsVariable := func(flag string) bool { return strings.HasPrefix(flag, name+"=") }
		flags = append(slices.DeleteFunc(slices.Clone(flags), setsVariable), name+"="+value)
	}
	return flags
}

// withKernelLineTables adds line tables to kbuild's variables, unless the config already asks for full debug info.
func (c Compiler) withKernelLineTables(flags Flags, config kernel.Config) Flags {
	if config.Has("CONFIG_DEBUG_INFO") {
		return flags
	}
	return c.withLineTables(flags, "KCFLAGS", "KAFLAGS")
}
