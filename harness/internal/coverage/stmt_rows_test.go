package coverage

import (
	"debug/elf"
	"encoding/hex"
	"testing"

	. "github.com/onsi/gomega"
)

func TestStatementHoistedAboveItsBranchDoesNotCountAsRun(t *testing.T) {
	// The code is for arm64: mov; tbz; mov. The function starts at the first instruction, or one instruction earlier.
	const start = 0x1004
	code, err := hex.DecodeString("e10314aa" + "4001f836" + "e10314aa")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	const condition, body, inlined = 0, 1, 2 // indexes into lines
	lines := []sourceLine{condition: {Number: 10}, body: {Number: 11}, inlined: {File: 1, Number: 50}}
	stmtRow := func(line int32, column uint16) row { return row{start, line, column, stmtAfterLabel} }

	for _, test := range []struct {
		name     string
		function uint64
		rows     []row // the second is the row under test
		want     stmtKind
	}{
		{
			"the branch belongs to the condition", start,
			[]row{stmtRow(condition, 2), stmtRow(body, 3), {address: start + 4, line: condition}}, stmtProvesNothing,
		},
		{
			"the branch belongs to the statement itself", start - 4,
			[]row{stmtRow(condition, 2), stmtRow(body, 3), {address: start + 4, line: body}}, stmtAfterLabel,
		},
		{
			"the condition was combined with one in an inlined function", start - 4,
			[]row{stmtRow(condition, 2), stmtRow(body, 3), {address: start, line: inlined}}, stmtProvesNothing,
		},
		{
			"the statement is not indented under the line above", start - 4,
			[]row{stmtRow(condition, 2), stmtRow(body, 2), {address: start, line: inlined}}, stmtAfterLabel,
		},
		{
			"the line above is the function's opening brace", start,
			[]row{stmtRow(condition, 1), stmtRow(body, 2), {address: start, line: inlined}}, stmtAfterLabel,
		},
	} {
		header := tableHeader{Functions: []function{{Address: test.function}}}
		reader := lineTableReader{
			lineTable: &lineTable{Lines: lines, tableHeader: header},
			binary:    &binaryFile{machine: elf.EM_AARCH64, sections: []section{{start, code}}},
		}

		reader.moveHoistedStmts(test.rows)
		NewWithT(t).Expect(test.rows[1].kind).To(Equal(test.want), test.name)
	}
}

func TestLoopBodyCountsAsRunOnlyAtAnInstructionAfterTheBranch(t *testing.T) {
	g := NewWithT(t)
	const start = 0x1000
	code, err := hex.DecodeString("e10314aa" + "4001f836" + "e10314aa" + "e10314aa") // mov; tbz; mov; mov
	g.Expect(err).NotTo(HaveOccurred())

	const condition, body, afterLoop = 0, 1, 2 // indexes into lines
	lines := []sourceLine{condition: {Number: 10}, body: {Number: 11}, afterLoop: {Number: 12}}
	reader := lineTableReader{
		lineTable: &lineTable{Lines: lines, tableHeader: tableHeader{Functions: []function{{Address: start}}}},
		binary:    &binaryFile{machine: elf.EM_AARCH64, sections: []section{{start, code}}},
	}

	for afterBranch, want := range map[row]stmtKind{
		{address: start + 8, line: condition}:     stmtAfterLabel,
		{start + 8, afterLoop, 2, stmtAfterLabel}: notStmt,
	} {
		rows := []row{
			{start, body, 3, stmtMaybeBeforeLabel}, {start, condition, 2, stmtAfterLabel},
			afterBranch, {address: start + 12, line: body},
		}

		reader.moveHoistedStmts(rows)
		g.Expect([]stmtKind{rows[0].kind, rows[3].kind}).To(Equal([]stmtKind{stmtProvesNothing, want}))
	}
}

func TestStatementUnderAConstantConditionCountsAsRunOnlyIfItHasAnInstruction(t *testing.T) {
	const start = 0x1000
	code, err := hex.DecodeString("e10314aa" + "e10314aa") // mov; mov
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	const condition, body, afterBody = 0, 1, 2 // indexes into lines
	lines := []sourceLine{condition: {Number: 10}, body: {Number: 11}, afterBody: {Number: 13}}
	reader := lineTableReader{
		lineTable: &lineTable{Lines: lines, tableHeader: tableHeader{Functions: []function{{Address: start}}}},
		binary:    &binaryFile{machine: elf.EM_AARCH64, sections: []section{{start, code}}},
	}

	for last, want := range map[row]stmtKind{
		{start + 4, afterBody, 2, stmtMaybeBeforeLabel}: stmtProvesNothing,
		{start + 4, body, 9, notStmt}:                   stmtAfterLabel,
	} {
		rows := []row{{start + 4, condition, 2, stmtMaybeBeforeLabel}, {start + 4, body, 3, stmtMaybeBeforeLabel}, last}
		reader.classifyStmtRows(nil, rows)
		NewWithT(t).Expect(rows[1].kind).To(Equal(want))
	}
}
