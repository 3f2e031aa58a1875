package uapi

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// Reader reads headers for some ABIs. It is safe for concurrent use.
type Reader struct {
	toolchains []build.Toolchain
	systemDirs []string
	nameIndex  func() map[string][]File
}

// NewReader returns a reader for the ABIs of the targets. It calls toolchain for each target.
func NewReader(
	ctx context.Context, targets []target.Target,
	toolchain func(context.Context, target.Target) (build.Toolchain, error),
) (*Reader, error) {
	r := &Reader{toolchains: make([]build.Toolchain, len(targets))}
	var fetches errgroup.Group
	for i, t := range targets {
		fetches.Go(func() (err error) {
			r.toolchains[i], err = toolchain(ctx, t)
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return nil, err
	}

	r.systemDirs = r.toolchains[0].Libc.IncludeDirs
	r.nameIndex = sync.OnceValue(func() map[string][]File { return indexNames(r.systemDirs) })
	return r, nil
}

// Read reads a header for every ABI. A header that does not compile gives a Problem in the report, and not an error.
func (r *Reader) Read(ctx context.Context, h Header) (Report, error) {
	if err := h.Validate(); err != nil {
		return Report{}, err
	}

	sources, err := collectSources(ctx, h, r.toolchains[0].Compiler.Cache, r.systemDirs)
	if err != nil {
		return Report{}, err
	}

	base := compilation{toolchain: r.toolchains[0], preamble: Preamble{Sources: sources}, argTypes: h.argumentTypes()}
	if h.TypesFromComments && sources.Header.isUserFile() {
		base.textWithComments = r.headerText(base)
	}

	var noPrevious compilation
	first, err := r.readWithPrerequisites(ctx, base, noPrevious)
	if err != nil {
		return Report{}, err
	}
	if r.hasNoIoctls(first) {
		return Report{Header: h.Name}, nil
	}

	results := make([][]compileResult, len(r.toolchains))
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(runtime.GOMAXPROCS(0))
	for i, toolchain := range r.toolchains {
		work.Go(func() (err error) {
			defaultResult, next := first, base
			next.toolchain, next.preamble = toolchain, first.preamble
			if i > 0 {
				if defaultResult, err = r.readWithPrerequisites(ctx, next, first.compilation); err != nil {
					return err
				}
			}
			results[i], err = r.withOtherTimeBits(ctx, defaultResult)
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return Report{}, err
	}
	return mergeResults(h.Name, slices.Concat(results...)), nil
}

// compileResult is a compilation, or the error that the header itself caused.
type compileResult struct {
	compilation
	headerErr headerError
}

func (result compileResult) betterThan(other compileResult) bool {
	return result.headerErr == "" && (other.headerErr != "" || len(result.failures) < len(other.failures))
}

// readWithPrerequisites compiles the header, and adds prerequisites (#include lines that headers often omit) one at a
// time while some macros fail. It ignores the macros that also failed in previous, which is the compilation for another
// ABI or another width of time_t.
func (r *Reader) readWithPrerequisites(
	ctx context.Context, base, previous compilation,
) (best compileResult, err error) {
	macros := previous.macros
	try := func(p Preamble) (result compileResult) {
		base.preamble = p
		if err == nil {
			result.compilation, err = base.read(ctx, macros)
			macros = result.macros
		}
		if errors.As(err, &result.headerErr) {
			err = nil
		}
		return result
	}

	done := func() bool {
		isNew := func(name string) bool { return previous.failures[name] == "" }
		return err != nil ||
			best.headerErr == "" && !slices.ContainsFunc(slices.Collect(maps.Keys(best.failures)), isNew)
	}

	best = try(base.preamble)
	for p := best.preamble; !done() && p.lastPrerequisite+1 < len(prerequisites); {
		if strings.Contains(string(best.headerErr), "No such file") {
			break // no prerequisite can replace a missing file
		}
		p.lastPrerequisite++
		if next := try(p); next.betterThan(best) {
			best = next
		}
	}

	p := best.preamble.withExtraHeaders(best.failures, r.nameIndex)
	if !done() && len(p.extraHeaders) > len(best.preamble.extraHeaders) {
		if next := try(p); next.betterThan(best) {
			best = next
		}
	}
	return best, err
}

// withOtherTimeBits adds a compilation with the other width of time_t, if the ABI has two and the
// header may depend on it.
func (r *Reader) withOtherTimeBits(ctx context.Context, defaultResult compileResult) ([]compileResult, error) {
	abi, compiles := defaultResult.toolchain.ABI, defaultResult.headerErr == ""
	usesLibcTypes := slices.ContainsFunc(defaultResult.files,
		func(file string) bool { return File(file).is("bits/types.h") })
	mayUseTime := usesLibcTypes || defaultResult.preamble.inPlace != nil ||
		strings.Contains(r.headerText(defaultResult.compilation), "_BITS") // such as _TIME_BITS or __USE_TIME_BITS64
	if abi != target.I386 && abi != target.ARMv7 || !compiles || !mayUseTime {
		return []compileResult{defaultResult}, nil
	}

	base := defaultResult.compilation
	base.preamble.timeBits = 64
	if defaultResult.time64 {
		base.preamble.timeBits = 32
	}

	other, err := r.readWithPrerequisites(ctx, base, defaultResult.compilation)
	return []compileResult{defaultResult, other}, err
}

// headerText returns the text of the header's own files. It skips a file that was removed after the compiler read it.
func (r *Reader) headerText(cp compilation) string {
	var all strings.Builder
	for file := range cp.preamble.headerParts {
		text, _ := readC(string(file))
		all.WriteString(text)
	}

	for _, file := range cp.files {
		if !cp.preamble.Header.isUserFile() && cp.preamble.isPartOfHeader(file) {
			all.WriteString(textfile.ReadOrEmpty(findIn(r.systemDirs, HostPaths(file))))
		}
	}
	return all.String()
}

// hasNoIoctls reports whether a kernel header has no ioctl for any ABI. That is so if the first ABI has none, and the
// text of the header never mentions _IO, not even inside an #if.
func (r *Reader) hasNoIoctls(first compileResult) bool {
	return first.headerErr == "" && len(first.names)+len(first.failures) == 0 &&
		!first.preamble.Header.isUserFile() && !strings.Contains(r.headerText(first.compilation), "_IO")
}
