package loadertest_test

import (
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// generator makes one random test case: a program, a graph of libraries, and the loads. It does not use the prediction
// code. Most files come from elfwriter. Some are built by gcc, and then edited to another size and alignment.
type generator struct {
	*rand.Rand
	libc     sysroot.Libc
	release  target.Release
	compiled map[string][]byte
	dir      string

	libraries []*elfwriter.File
	files     map[string][]byte // by their paths in the root
	scenario  statictls.Scenario
	// smallBlocks makes blocks small, so that a case with many steps does not fail in the first few.
	smallBlocks bool
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) isGlibc() bool { return g.libc.Name == target.Glibc }

// randomBlock returns a random TLS block. The sizes are chosen so that a few blocks together come near the size of the
// static TLS surplus, or near the part that TLSDESC may take.
func (g *generator) randomBlock() elffile.Block {
	b := elffile.Block{
		Size: 1 + g.Int64N(pick[int64](g, 8, 64, 64, 300, 300, 600, 600, 1200, 5000)), Align: 1 << g.IntN(5),
	}

	// Sizes near a limit of the surplus: the part for TLSDESC (512), the part for namespaces (1152), their sum, and
	// that sum with amd64's padding.
	if g.chance(6) {
		b.Size = pick[int64](g, 512, 1152, 1664, 1712) + g.Int64N(5) - 2
	}
	if g.smallBlocks {
		b.Size = 1 + g.Int64N(pick[int64](g, 16, 100, 300))
	}
	if g.chance(15) && (!g.smallBlocks || g.chance(10)) {
		b.Align = 32 << g.IntN(4)
	}
	if g.chance(15) {
		b.AlignOffset = g.Int64N(b.Align)
	}
	return b
}

func (g *generator) accessModel() elffile.Model {
	if !g.isGlibc() && g.chance(50) {
		return elffile.Traditional // otherwise musl would refuse nearly every case, as it has no static TLS surplus
	}
	return pick(g,
		elffile.InitialExec, elffile.InitialExec, elffile.Descriptor, elffile.Descriptor, elffile.Traditional)
}

func (g *generator) generate() {
	g.smallBlocks = g.chance(60)
	for i := range 2 + g.IntN(8) {
		g.libraries = append(g.libraries, g.library(i))
	}

	for i, lib := range g.libraries {
		for j, other := range g.libraries {
			// A dependency on an earlier library may create a cycle.
			if j > i && g.chance(25) || j < i && g.chance(5) {
				lib.Needed = append(lib.Needed, other.Soname)
			}
		}
		g.Shuffle(len(lib.Needed), func(a, b int) { lib.Needed[a], lib.Needed[b] = lib.Needed[b], lib.Needed[a] })
	}

	program := g.program()
	g.chooseEnvironment()
	g.addGCCBuiltLibraries()
	g.addCompetingLoads()
	g.extendLoadSequence()

	for _, lib := range g.libraries {
		g.addAccesses(lib, program)
	}

	g.addNonTLSVariables()

	for _, lib := range g.libraries {
		lib.Needed = append(lib.Needed, "libc.so.6")
		g.write(lib)
	}

	program.Needed = append(program.Needed, "libc.so.6")
	g.files[g.scenario.Program] = program.Bytes()
	if !g.isGlibc() {
		// musl needs real start-up code, so the generated file becomes the only dependency of a compiled program.
		program.Interpreter, program.Soname = "", startLibrary
		g.files[g.scenario.Program], g.files[g.dir+"/bin/"+startLibrary] = g.compiled[muslProgram], program.Bytes()
	}
}

func (g *generator) library(i int) *elfwriter.File {
	lib := &elfwriter.File{ABI: g.libc.ABI, Soname: fmt.Sprintf("lib%d.so", i), Symbolic: g.chance(10)}
	lib.Lazy, lib.NoDelete = g.chance(40), g.chance(4)
	if g.chance(85) {
		lib.Block, lib.Version = g.randomBlock(), pick(g, "", "", "V1", "V2")
		lib.Variables = []elfwriter.Variable{{Name: fmt.Sprint("own", i), Binding: elf.STB_GLOBAL}}
		// Several libraries define the variables "common" and "unique", so that one interposes on another.
		if g.chance(50) {
			lib.Variables = append(lib.Variables, elfwriter.Variable{
				Name: "common", Binding: pick(g, elf.STB_GLOBAL, elf.STB_WEAK),
				Visibility: pick(g, elf.STV_DEFAULT, elf.STV_DEFAULT, elf.STV_PROTECTED),
			})
		}
		if g.chance(30) {
			lib.Variables = append(lib.Variables, elfwriter.Variable{Name: "unique", Binding: elffile.GNUUnique})
		}
	}

	folders := pick(g, "$ORIGIN/../lib", "${ORIGIN}/../other:$ORIGIN/../lib/", "/nowhere:"+g.dir+"/lib")
	if g.chance(25) {
		lib.RunPath = folders
	} else if g.chance(25) {
		lib.RPath = folders
	}
	return lib
}

func (g *generator) addAccesses(lib, program *elfwriter.File) {
	addAccess := func(v elfwriter.Variable) {
		if !slices.ContainsFunc(lib.Variables, func(other elfwriter.Variable) bool { return other.Name == v.Name }) {
			lib.Variables = append(lib.Variables, v)
		}
		lib.Accesses = append(lib.Accesses, elfwriter.Access{Model: g.accessModel(), Variable: v.Name})
	}

	if lib.Block.Size > 0 && g.chance(40) {
		lib.Accesses = append(lib.Accesses, elfwriter.Access{Model: g.accessModel()})
	}

	for _, v := range lib.Variables {
		if g.chance(50) {
			addAccess(v)
		}
	}

	for _, other := range append(slices.Clone(g.libraries), program) {
		for _, v := range other.Variables {
			reference := elfwriter.Variable{Name: v.Name, Binding: elf.STB_GLOBAL, Undefined: true}
			switch {
			case v.Undefined:
			case slices.Contains(lib.Needed, other.Soname) && g.chance(30):
				reference.Version, reference.From = pick(g, other.Version, other.Version, ""), other.Soname
				addAccess(reference)
			case g.isGlibc() && g.chance(4):
				// This weak reference resolves only if the defining library happens to be in the lookup scope. It is
				// generated only for glibc, because musl crashes if it does not resolve.
				reference.Binding = elf.STB_WEAK
				addAccess(reference)
			}
		}
	}

	g.Shuffle(len(lib.Accesses), func(a, b int) { lib.Accesses[a], lib.Accesses[b] = lib.Accesses[b], lib.Accesses[a] })
}

// write adds a library. It may also put a copy with another TLS block size in a second folder. If the prediction then
// finds a different copy than the real loader does, the two disagree about the free static TLS, and the test fails.
func (g *generator) write(lib *elfwriter.File) {
	g.files[g.dir+"/lib/"+lib.Soname] = lib.Bytes()
	secondCopy := *lib
	if secondCopy.Block.Size > 0 {
		secondCopy.Block = g.randomBlock()
	}
	if g.isGlibc() && g.chance(25) {
		secondCopy.ABI = pick(g, target.ABIs...)
	}

	if g.chance(30) {
		g.files[g.dir+"/other/"+lib.Soname] = secondCopy.Bytes()
	}
}
