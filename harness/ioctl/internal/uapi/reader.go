package uapi

import (
	"context"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/target"
)

// Reader reads headers for some ABIs. It is safe for concurrent use.
type Reader struct {
	toolchains []build.Toolchain
	systemDirs []string
	definers   func() map[string][]File
}

// NewReader returns a reader for the ABIs of the toolchains that toolchain returns for some targets.
func NewReader(ctx context.Context, targets []target.Target, toolchain func(context.Context, target.Target) (build.Toolchain, error)) (*Reader, error) {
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
	r.definers = sync.OnceValue(func() map[string][]File { return indexNames(r.systemDirs) })
	return r, nil
}

// Read reports on a header. That it does not compile is a Problem of the report, and no error.
func (r *Reader) Read(ctx context.Context, h Header) (Report, error) {
	if err := h.Validate(); err != nil {
		return Report{}, err
	}
	sources, err := gather(ctx, h, r.toolchains[0].Compiler.Cache, r.systemDirs)
	if err != nil {
		return Report{}, err
	}
	blank := reading{toolchain: r.toolchains[0], preamble: Preamble{Sources: sources}, stated: h.argumentTypes()}
	first, err := r.settle(ctx, blank, reading{})
	if err != nil {
		return Report{}, err
	}
	if r.hasNothing(first) {
		return Report{Header: h.Name}, nil
	}
	outcomes := make([][]outcome, len(r.toolchains))
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(runtime.GOMAXPROCS(0))
	for i, toolchain := range r.toolchains {
		work.Go(func() (err error) {
			usual, next := first, blank
			if next.toolchain, next.preamble = toolchain, first.preamble; i > 0 {
				if usual, err = r.settle(ctx, next, first.reading); err != nil {
					return err
				}
			}
			outcomes[i], err = r.withOtherTime(ctx, usual)
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return Report{}, err
	}
	return assemble(h.Name, slices.Concat(outcomes...)), nil
}

// outcome is a reading, or why there is none.
type outcome struct {
	reading
	refusal headerError
}

func (o outcome) betterThan(other outcome) bool {
	return o.refusal == "" && (other.refusal != "" || len(o.failures) < len(other.failures))
}

// settle reads with ever more prerequisites, until nothing fails but what failed for the ABI before.
func (r *Reader) settle(ctx context.Context, blank, before reading) (best outcome, err error) {
	macros := before.macros
	try := func(p Preamble) (o outcome) {
		if blank.preamble = p; err == nil {
			o.reading, err = blank.read(ctx, macros)
			macros = o.macros
		}
		if errors.As(err, &o.refusal) {
			err = nil
		}
		return o
	}
	settled := func() bool {
		return err != nil || best.refusal == "" && !slices.ContainsFunc(slices.Collect(maps.Keys(best.failures)), func(name string) bool { return before.failures[name] == "" })
	}
	best = try(blank.preamble)
	// No prerequisite makes up for a file that is missing.
	for p := best.preamble; !settled() && p.level+1 < len(prerequisites) && !strings.Contains(string(best.refusal), "No such file"); {
		p.level++
		if next := try(p); next.betterThan(best) {
			best = next
		}
	}
	if p := best.preamble.withDefiners(best.failures, r.definers); !settled() && len(p.definers) > len(best.preamble.definers) {
		if next := try(p); next.betterThan(best) {
			best = next
		}
	}
	return best, err
}

// withOtherTime adds a reading with the other width of time_t, where an ABI has two and the header can tell.
func (r *Reader) withOtherTime(ctx context.Context, usual outcome) ([]outcome, error) {
	abi, compiles := usual.toolchain.ABI, usual.refusal == ""
	usesLibcTypes := slices.ContainsFunc(usual.files, func(file string) bool { return File(file).is("bits/types.h") })
	mayTell := usesLibcTypes || usual.preamble.inPlace != nil || strings.Contains(r.ownText(usual.reading), "_BITS")
	if abi != target.I386 && abi != target.ARMv7 || !compiles || !mayTell {
		return []outcome{usual}, nil
	}
	blank := usual.reading
	if blank.preamble.timeBits = 64; usual.time64 {
		blank.preamble.timeBits = 32
	}
	other, err := r.settle(ctx, blank, usual.reading)
	return []outcome{usual, other}, err
}

// ownText is the text of the files whose ioctls count. One that has gone since the compiler read it is left out.
func (r *Reader) ownText(of reading) string {
	var all strings.Builder
	for file := range of.preamble.own {
		text, _ := readC(string(file))
		all.WriteString(text)
	}
	for _, file := range of.files {
		if !of.preamble.Header.isUsers() && of.preamble.isOwn(file) {
			text, _ := os.ReadFile(findIn(r.systemDirs, HostPaths(file)))
			all.Write(text)
		}
	}
	return all.String()
}

// hasNothing reports whether a header of the kernel's has no ioctl for this ABI, and no word of one behind an #if.
func (r *Reader) hasNothing(first outcome) bool {
	return first.refusal == "" && len(first.names)+len(first.failures) == 0 && !first.preamble.Header.isUsers() && !strings.Contains(r.ownText(first.reading), "_IO")
}
