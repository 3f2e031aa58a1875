// Package coverage finds the source lines that checks executed. Nothing is instrumented: a QEMU plugin records the
// executed instructions, and the line tables in the debug info map them to source lines.
package coverage

import "iter"

// Files is the coverage of a kernel or a libc on one target. Its keys are paths relative to the top of the source tree,
// and then line numbers. A line that is absent has no machine code.
type Files map[string]map[int]Line

// FileSeq yields the entries of Files in the order of their paths. The entries of a whole kernel would need hundreds of
// megabytes, so the map of lines is reused, and is valid only until the next one is yielded.
type FileSeq iter.Seq2[string, map[int]Line]

// Line is what the line tables say about one source line, and which checks reached it. Each list has sorted check ids.
type Line struct {
	// HasStmtRow is set if the line has a row in the DWARF line table with the is_stmt flag, which gives the address
	// at which a statement begins. A function's opening brace has such a row, and so has each line of assembly.
	// The optimiser may drop the row.
	HasStmtRow bool
	// Confirmed lists the checks in Hit that certainly reached the statement.
	Confirmed []string
	// Hit lists the checks that reached the address of an is_stmt row. A hit is not confirmed if:
	//   - the check jumped to a label at that address, because the statement may be just before the label;
	//   - the instruction at that address is conditional; or
	//   - the kernel replaced that instruction at run time.
	Hit []string
	// Statements has Confirmed and Hit separately for each statement on the line, sorted by column.
	Statements []Statement
	// Unknown is set by patch.RefineCoverage, if its analysis of the source cannot tell whether the statement ran.
	Unknown bool

	// Instructions is set if any instruction belongs to this line.
	Instructions bool
	// Executed lists the checks that executed one of those instructions. This does not prove that the line ran, because
	// the optimiser moves instructions out of branches, and shares them between lines.
	Executed []string
}

// Statement is the coverage of one statement, which begins at Column. Column is 0 if the compiler gave none.
type Statement struct {
	Column         int
	Confirmed, Hit []string
}
