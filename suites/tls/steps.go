package tls

import (
	"fmt"

	. "github.com/abilab-dev/abilab/harness"
)

// play runs tls/steps.c. A step calls the file libNAME.so by its NAME.
func play(g *Guest, steps ...Option) Facts {
	template(g, byInitialExec)
	return g.Probe("tls/steps.c", append(steps, dirtyHeap)...)
}

// pageAlign is the largest alignment that a resized block may claim.
const pageAlign = 4096

// template is the library that block resizes.
func template(g *Guest, how access) *File {
	options := []Option{Define("ALIGN", pageAlign), how.flags(g), Named("lib" + string(how) + ".so")}
	if how == byInitialExec {
		// Each copy must use its own block, even where another is shared or preloaded.
		options = append(options, Define("LINKAGE", "static"))
	}
	return g.Library("tls/block.c", options...)
}

// alignedBlock makes a library with one block, and costs no compile.
func alignedBlock(g *Guest, name string, how access, size, align int) Option {
	template(g, how)
	return Args(fmt.Sprintf("resize %s %s %d %d", how, name, size, align))
}

// block is alignedBlock with no alignment, so that the block costs just its size.
func block(g *Guest, name string, how access, size int) Option {
	return alignedBlock(g, name, how, size, 1)
}

// load reports dlerror as the fact NAME.
func load(name string) Option { return loadFile("./lib"+name+".so", name) }

// loadAgain reports it as NAME_again.
func loadAgain(name string) Option { return loadFile("./lib"+name+".so", name+"_again") }

func loadFile(file, fact string) Option { return Args("load " + file + " " + fact) }

// shareDefiner is load("definer") with RTLD_GLOBAL.
var shareDefiner = Args("share definer definer")

// isolate is load with dlmopen, for any file.
func isolate(file, fact string) Option { return Args("isolate " + file + " " + fact) }

func unload(name string) Option { return Args("close " + name) }

func touch(name string) Option { return Args("touch " + name) }

func lookUp(name string) Option { return Args("lookup " + name) }

// misalignment reports the block's address modulo align, as NAME.main, NAME.early and NAME.late.
func misalignment(name string, align int) Option {
	return Args(fmt.Sprintf("align %s %d", name, align))
}

// compare reports whether two libraries find one block, as same_block.main, same_block.early and same_block.late.
func compare(name, other string) Option { return Args("compare " + name + " " + other) }

// measure reports the bytes of static TLS as LABEL.used and LABEL.free.
func measure(label string) Option { return Args("measure " + label) }
