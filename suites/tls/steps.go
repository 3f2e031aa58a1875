package tls

import (
	"fmt"

	. "github.com/abilab-dev/abilab/harness"
)

// runSteps runs tls/steps.c with the given steps. In a step, NAME refers to the file libNAME.so.
func runSteps(g *Guest, steps ...Option) Facts {
	template(g, byInitialExec)
	return g.Probe("tls/steps.c", append(steps, perturbMalloc)...)
}

// pageAlign is the largest alignment that a resized block may have.
const pageAlign = 4096

// template builds the library that alignedBlock copies and resizes.
func template(g *Guest, kind access) *File {
	options := []Option{Define("ALIGN", pageAlign), kind.flags(g), Named("lib" + string(kind) + ".so")}
	if kind == byInitialExec {
		// Make the variable static, so that each copy of the library uses its own block even if another copy is
		// RTLD_GLOBAL or preloaded.
		options = append(options, Define("LINKAGE", "static"))
	}
	return g.Library("tls/block.c", options...)
}

// alignedBlock is a step that makes a library with one block. It edits a copy of the template, to avoid a compile.
func alignedBlock(g *Guest, name string, kind access, size, align int) Option {
	template(g, kind)
	return Args(fmt.Sprintf("resize %s %s %d %d", kind, name, size, align))
}

// block is alignedBlock with an alignment of 1, so that the block needs no padding.
func block(g *Guest, name string, kind access, size int) Option {
	return alignedBlock(g, name, kind, size, 1)
}

// load is a step that dlopens a library and reports dlerror as the fact NAME.
func load(name string) Option { return loadFile("./lib"+name+".so", name) }

// loadAgain is like load, but reports the fact NAME_again.
func loadAgain(name string) Option { return loadFile("./lib"+name+".so", name+"_again") }

func loadFile(file, fact string) Option { return Args("load " + file + " " + fact) }

// loadDefinerGlobal is like load("definer"), but with RTLD_GLOBAL.
var loadDefinerGlobal = Args("share definer definer")

// loadInNewNamespace is like loadFile, but uses dlmopen.
func loadInNewNamespace(file, fact string) Option { return Args("isolate " + file + " " + fact) }

func unload(name string) Option { return Args("close " + name) }

func touch(name string) Option { return Args("touch " + name) }

func lookUp(name string) Option { return Args("lookup " + name) }

// misalignment reports the block's address modulo align, as NAME.main, NAME.early and NAME.late. The thread "early"
// starts before the first step, and the thread "late" starts in this step.
func misalignment(name string, align int) Option {
	return Args(fmt.Sprintf("align %s %d", name, align))
}

// compare reports whether two libraries find the same block, as same_block.main, same_block.early and same_block.late.
func compare(name, other string) Option { return Args("compare " + name + " " + other) }

// measure reports the bytes of static TLS as LABEL.used and LABEL.free.
func measure(label string) Option { return Args("measure " + label) }
