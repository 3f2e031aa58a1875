package report

import (
	"cmp"
	"strings"
)

// Patch is the part of the results that describes the patch under test: its diff, the results without it, and which of
// its changed lines the checks executed.
type Patch struct {
	// Base is the commit that the tree was compared with, and Revision is the user's name for it.
	Base     string `json:"base"`
	Revision string `json:"revision"`
	// Lines are the changed lines that have code, sorted by file and line.
	Lines []ChangedLine `json:"lines"`
	Files []ChangedFile `json:"files"`
	// Before holds the results of the same checks at Base.
	Before *Results `json:"before"`
	// Errors say why Lines is incomplete, for example that a target's coverage could not be read. With any error, the
	// patch cannot pass.
	Errors []string `json:"errors,omitempty"`
	// Notes are remarks for the reader, such as the options that abilab added to the kernel config. They affect no
	// verdict.
	Notes []string `json:"notes,omitempty"`
}

// before returns the results at the base, which are empty if the run ended before it tested the base.
func (p *Patch) before() *Results { return cmp.Or(p.Before, &Results{Format: Format}) }

// LineState says whether a check executed a changed line.
type LineState string

// The states of a changed line.
const (
	Ran      LineState = "ran"
	NotRun   LineState = "not-run"   // it was compiled, and no check reached it
	NotBuilt LineState = "not-built" // no selected target compiled it
	Unknown  LineState = "unknown"   // the machine code does not show whether a check reached it
)

// lineStates lists the states in the order of precedence for merging the results of several targets.
var lineStates = []LineState{Ran, Unknown, NotRun, NotBuilt}

// ChangedLine is a line that a patch added or changed. Deleted lines are represented by an unchanged line next to them.
type ChangedLine struct {
	File string `json:"file"`
	// Line is 0 for a change that has no line, such as a deleted file.
	Line  int       `json:"line"`
	State LineState `json:"state"`
	// Checks are the sorted ids of the checks that executed the line.
	Checks []string `json:"checks"`
	// Reason explains the state, as in "needs CONFIG_PPP" or "code that uses it ran, for example at fs/ioctl.c:912".
	Reason string `json:"reason,omitempty"`
	// Symbol is the function, macro, table or type that the line belongs to.
	Symbol string `json:"symbol,omitempty"`
	// Untested is set if no check entered or used Symbol, or if the file was not built. One such line makes the verdict
	// "patch not tested".
	Untested bool `json:"untested,omitempty"`
}

// position identifies a line of a source tree.
type position struct {
	file string
	line int
}

func (l ChangedLine) position() position { return position{l.File, l.Line} }

func (p position) compare(other position) int {
	return cmp.Or(strings.Compare(p.file, other.file), cmp.Compare(p.line, other.line))
}

// ChangedFile is the diff of one file. Paths are relative to the top of the source tree.
type ChangedFile struct {
	// Path is empty for a deleted file, and OldPath for a new one.
	Path    string `json:"path,omitempty"`
	OldPath string `json:"old_path,omitempty"`
	// Hunks is empty for a binary file, and for a file that was only renamed.
	Hunks []Hunk `json:"hunks,omitempty"`
}

func (f ChangedFile) name() string { return cmp.Or(f.Path, f.OldPath) }

// Hunk is one hunk of a unified diff.
type Hunk struct {
	// OldStart and NewStart are the numbers of the hunk's first line in the old and in the new file.
	OldStart int `json:"old_start"`
	NewStart int `json:"new_start"`
	// Lines each begin with a space, + or -, and have no line ending.
	Lines []string `json:"lines"`
}
