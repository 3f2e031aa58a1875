// Package coverage finds the source lines that checks executed. Nothing is instrumented: a QEMU plugin records the
// executed instructions, and the line tables in the debug info map them to source lines.
package coverage

import "iter"

// Files is the coverage of a kernel or a libc on one target. Its keys are paths relative to the top of the source tree,
// and then line numbers. A line that is absent has no machine code.
type Files map[string]map[int]Line

// FileSeq yields the entries of Files in the order of their paths. A whole kernel's would need hundreds of megabytes, so
// each map of lines is valid only until the next is yielded.
type FileSeq iter.Seq2[string, map[int]Line]

// Line is what the line tables say about one source line, and which checks reached it. Checks are sorted ids.
type Line struct {
	// Statement is set if the compiler marked a place in the machine code where a statement on this line begins (DWARF's
	// is_stmt). A function's opening brace has such a mark, and so has each line of assembly. The optimiser may drop it.
	Statement bool
	// Started lists the checks that passed such a place. This is proof that they reached the statement.
	Started []string
	// Passed has Started, and also the checks that reached the address of such a place without proof: they jumped there,
	// and the mark may stand in front of the label; or the instruction is conditional, or was replaced by the kernel.
	Passed []string
	// Marks has the same for each statement on the line, sorted by column.
	Marks []Mark
	// Unknown is set by a reader of the source that cannot tell whether the statement ran.
	Unknown bool

	// Instructions is set if any instruction belongs to this line.
	Instructions bool
	// Executed lists the checks that executed one of them. This is no proof: the optimiser moves instructions out of
	// branches, and shares them between lines.
	Executed []string
}

// Mark is the beginning of one statement. Its Column is 0 if the compiler gave none.
type Mark struct {
	Column          int
	Started, Passed []string
}
