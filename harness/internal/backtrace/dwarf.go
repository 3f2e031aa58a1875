package backtrace

import (
	"debug/dwarf"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/coverage"
)

// framesWithBuildPaths returns the frames at an address, innermost inlined function first, with the source paths that
// the compiler saw. It returns one empty frame if the DWARF does not cover the address, or is damaged.
func (f *DebugFile) framesWithBuildPaths(address uint64) []Frame {
	entries := f.dwarf.Reader()
	unit, err := entries.SeekPC(address)
	if err != nil {
		return []Frame{{}}
	}

	lines, _ := f.dwarf.LineReader(unit)
	if lines == nil {
		return []Frame{{}}
	}

	row := rowAt(lines, address)
	workingDir := coverage.WorkingDir(unit, lines)
	frameAt := func(file *dwarf.LineFile, line int) Frame {
		if file == nil || line == 0 {
			return Frame{}
		}
		return Frame{File: coverage.SourcePath(workingDir, file.Name), Line: line}
	}

	frames := []Frame{frameAt(row.File, row.Line)}
	for _, call := range slices.Backward(f.inlinedCalls(entries, unit, address)) {
		callee := &frames[len(frames)-1]
		callee.Function, callee.Remark = f.nameOf(call), "(inlined)"

		var file *dwarf.LineFile
		if index, ok := call.Val(dwarf.AttrCallFile).(int64); ok && uint64(index) < uint64(len(lines.Files())) {
			file = lines.Files()[index]
		}
		line, _ := call.Val(dwarf.AttrCallLine).(int64)
		frames = append(frames, frameAt(file, int(line)))
	}
	return frames
}

// rowAt returns the line table's row for an address. It reads the whole table, because LineReader.SeekPC assumes that
// the table's sequences are sorted.
func rowAt(lines *dwarf.LineReader, address uint64) dwarf.LineEntry {
	previous := dwarf.LineEntry{EndSequence: true}
	for next := (dwarf.LineEntry{}); lines.Next(&next) == nil; previous = next {
		if !previous.EndSequence && previous.Address <= address && address < next.Address {
			return previous
		}
	}
	return dwarf.LineEntry{}
}

// inlinedCalls returns the inlined calls that contain an address, from the outermost. entries must be positioned
// just after the compilation unit's own entry.
func (f *DebugFile) inlinedCalls(entries *dwarf.Reader, unit *dwarf.Entry, address uint64) (calls []*dwarf.Entry) {
	contains := func(r [2]uint64) bool { return r[0] <= address && address < r[1] }

	for unit.Children {
		entry, err := entries.Next()
		if err != nil || entry == nil || entry.Tag == dwarf.TagCompileUnit {
			break
		}

		// Search a lexical block even if its ranges lack the address, because gcc gives some blocks no range.
		ranges, _ := f.dwarf.Ranges(entry)
		if inside := slices.ContainsFunc(ranges, contains); inside && entry.Tag == dwarf.TagInlinedSubroutine {
			calls = append(calls, entry)
		} else if !inside && entry.Tag != dwarf.TagLexDwarfBlock {
			entries.SkipChildren()
		}
	}
	return calls
}

func (f *DebugFile) nameOf(call *dwarf.Entry) (name string) {
	origin, ok := call.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
	if !ok {
		return ""
	}

	entries := f.dwarf.Reader()
	entries.Seek(origin)
	if entry, _ := entries.Next(); entry != nil {
		name, _ = entry.Val(dwarf.AttrName).(string)
	}
	return name
}
