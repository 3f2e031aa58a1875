package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/coverage"
)

// This file finds the branches of the user's modules that no call took.

// loadedModule is one of the user's modules, at the address that its code has in every guest.
type loadedModule struct {
	*coverage.ModuleLines
	address uint64
}

// locateModules finds the user's modules that have line tables.
func (g *guest) locateModules(ctx context.Context) (modules []loadedModule, err error) {
	for _, module := range g.outOfTreeModules {
		lines, err := coverage.ReadModuleLines(module.Data)
		if errors.Is(err, coverage.ErrNoLineTables) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading the line table of the module %s: %w", module.Name, err)
		}

		var output backend.FirstBytes
		path := "/sys/module/" + strings.ReplaceAll(module.Name, "-", "_") + "/sections/.text"
		program := backend.Program{Args: []string{nativeProgram, path}, Dir: "/", Stdout: &output,
			Limit: 10 * g.gracePeriod()}
		if _, err := g.vm.Run(ctx, program); err != nil {
			return nil, err
		}

		// A kernel without CONFIG_KALLSYMS has no such file.
		if address, err := strconv.ParseUint(strings.TrimSpace(output.String()), 0, 64); err == nil {
			modules = append(modules, loadedModule{lines, address})
		}
	}
	return modules, nil
}

// reachedCode is the kernel code that the calls of an ioctl ran, for either caller.
type reachedCode struct {
	basicBlocks map[uint64]event
	// dispatch has the basic blocks that test the command number. The branches that they did not take belong to other
	// ioctls.
	dispatch map[uint64]bool
}

func (c *comparison) reachedCode() reachedCode {
	code := reachedCode{map[uint64]event{}, map[uint64]bool{}}
	for _, t := range c.finished {
		for s, r := range []run{c.nativeRuns[0], c.compatRun} {
			if tr := r.calls[t][t.testedIndex].trace; tr != nil && t.testedStep().command == c.command {
				code.add(tr, uint64(c.requestNumber(t.testedStep().layoutInRun(side(s)))),
					t.purpose == callsUndefinedCmd)
			}
		}
	}
	return code
}

func (code reachedCode) add(tr *trace, number uint64, isBogus bool) {
	const maxBytesFromCompareToBranch = 32
	isNumber := func(operand uint64) bool { return operand == number || operand == number&0xff }

	for _, b := range tr.basicBlocks {
		if _, seen := code.basicBlocks[b.address]; !seen {
			end := b.address + uint64(b.bytes)
			code.dispatch[b.address] = code.dispatch[b.address] ||
				slices.ContainsFunc(tr.comparisons, func(e event) bool {
					return end-e.address <= maxBytesFromCompareToBranch &&
						(isNumber(e.leftOperand) || isNumber(e.rightOperand))
				})
		}

		if isBogus {
			code.dispatch[b.address] = true
		} else {
			code.basicBlocks[b.address] = b
		}
	}
}

// unreachedLines returns the first line of each branch that no call took, at the end of those basic blocks of a module
// for which from returns true.
func (code reachedCode) unreachedLines(module loadedModule, from func(basicBlock event) bool) []coverage.SourceLine {
	const branchStartBytes = 4 // other code may follow a call that does not return
	reached, unreached := map[coverage.SourceLine]bool{}, map[coverage.SourceLine]bool{}
	for _, b := range code.basicBlocks {
		for _, line := range module.Within(b.address-module.address, uint64(b.bytes)) {
			reached[line] = true
		}
	}

	for _, b := range code.basicBlocks {
		for _, next := range []uint64{b.branchTarget(), b.address + uint64(b.bytes)} {
			if _, ran := code.basicBlocks[next]; ran || b.branchTarget() == 0 || code.dispatch[b.address] || !from(b) {
				continue
			}
			if lines := module.StartingWithin(next-module.address, branchStartBytes); len(lines) > 0 {
				if at := slices.IndexFunc(lines, func(l coverage.SourceLine) bool { return !reached[l] }); at >= 0 {
					unreached[lines[at]] = true
				}
			}
		}
	}

	return slices.SortedFunc(maps.Keys(unreached), func(x, y coverage.SourceLine) int {
		return cmp.Or(cmp.Compare(x.File, y.File), x.Number-y.Number)
	})
}

// describeUnreached names the code of the ioctl's handlers that no call reached, or returns "".
func (c *comparison) describeUnreached() string {
	if len(c.modules) == 0 {
		return ""
	}

	var lines []string
	code := c.reachedCode()
	for _, module := range c.modules {
		for _, line := range code.unreachedLines(module, func(event) bool { return true }) {
			lines = append(lines, line.String())
		}
	}

	if len(lines) == 0 {
		return ""
	}
	return "; never reached: " + strings.Join(lines, ", ")
}

// untestedCompatCode names a branch that only a 32-bit caller can take, and that no call took. It leaves out error
// handling, and branches on values that no call can change, such as a module parameter. If none remains, it returns "".
func (c *comparison) untestedCompatCode() string {
	code, isCompatCode, members := c.reachedCode(), c.isCompatCode(), map[string]bool{}
	for i := range c.fields {
		members[c.fields[i].member] = true
	}

	for _, module := range c.modules {
		lines := code.unreachedLines(module, func(b event) bool {
			last := module.Within(b.address+uint64(b.bytes)-1-module.address, 1)
			return isCompatCode(b.address) &&
				(len(last) == 0 || c.source.canChangeBetweenCalls(c.source.conditionAt(last[0]), members))
		})
		if at := slices.IndexFunc(lines, c.source.isNonErrorBranch); at >= 0 {
			return fmt.Sprintf("no call reached %s in the compat handler; --setup can prepare one that does", lines[at])
		}
	}
	return ""
}

// sourceShowsZeroIsCorrect reports whether the module's source shows that it is correct for a field to be always zero:
// nothing ever sets the field, or the compat handler ran a statement that copies it unchanged.
func (c *comparison) sourceShowsZeroIsCorrect(f *field) bool {
	if len(c.modules) == 0 || f.member == "" {
		return false
	} else if c.source.neverSetsNonZero(f.member) {
		return true
	}

	isCompatCode := c.isCompatCode()
	copies := func(line coverage.SourceLine) bool { return c.source.copies(line, f.member) }
	for _, b := range c.reachedCode().basicBlocks {
		for _, module := range c.modules {
			lines := module.Within(b.address-module.address, uint64(b.bytes))
			if isCompatCode(b.address) && slices.ContainsFunc(lines, copies) {
				return true
			}
		}
	}
	return false
}
