package loader_test

import (
	"debug/elf"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/statictls/forge"
	"github.com/abilab-dev/abilab/harness/statictls/object"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// generator makes one case: a program, a graph of libraries, and the loads. It never asks the model.
// Most files are forged. Some are gcc's own, with another size and alignment written into them.
type generator struct {
	*rand.Rand
	libc     sysroot.Libc
	compiled map[string][]byte
	dir      string

	libraries []*forge.File
	files     map[string][]byte // by their paths in the root
	scenario  statictls.Scenario
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) isGlibc() bool { return g.libc.Name == target.Glibc }

// block draws sizes so that a few blocks together come near the reserve, or near the part that TLSDESC may take.
func (g *generator) block() object.Block {
	b := object.Block{Size: 1 + g.Int64N(pick[int64](g, 8, 64, 64, 300, 300, 600, 600, 1200, 5000)), Align: 1 << g.IntN(5)}
	if g.chance(6) {
		b.Size = pick[int64](g, 512, 1152, 1664, 1712) + g.Int64N(5) - 2
	}
	if g.chance(15) {
		b.Align = 32 << g.IntN(4)
	}
	if g.chance(15) {
		b.Skew = g.Int64N(b.Align)
	}
	return b
}

func (g *generator) model() object.Model {
	if !g.isGlibc() && g.chance(50) {
		return object.Classic // or musl would refuse nearly every case
	}
	return pick(g, object.InitialExec, object.InitialExec, object.Descriptor, object.Descriptor, object.Classic)
}

func (g *generator) generate() {
	for i := range 2 + g.IntN(8) {
		g.libraries = append(g.libraries, g.library(i))
	}
	for i, lib := range g.libraries {
		for j, other := range g.libraries {
			// A need of an earlier library may close a cycle.
			if j > i && g.chance(25) || j < i && g.chance(5) {
				lib.Needed = append(lib.Needed, other.Soname)
			}
		}
		g.Shuffle(len(lib.Needed), func(a, b int) { lib.Needed[a], lib.Needed[b] = lib.Needed[b], lib.Needed[a] })
	}
	program := g.program()
	g.environment()
	g.addCompiled()
	for _, lib := range g.libraries {
		g.addAccesses(lib, program)
	}
	for _, lib := range g.libraries {
		lib.Needed = append(lib.Needed, "libc.so.6")
		g.write(lib)
	}
	program.Needed = append(program.Needed, "libc.so.6")
	if g.files[g.scenario.Program] = program.Bytes(); !g.isGlibc() {
		// musl needs real start-up code, so there the forged file is the one dependency of a compiled program.
		program.Interpreter, program.Soname = "", startLibrary
		g.files[g.scenario.Program], g.files[g.dir+"/bin/"+startLibrary] = g.compiled[muslProgram], program.Bytes()
	}
}

func (g *generator) library(i int) *forge.File {
	lib := &forge.File{ABI: g.libc.ABI, Soname: fmt.Sprintf("lib%d.so", i), Symbolic: g.chance(10)}
	if g.chance(85) {
		lib.Block, lib.Version = g.block(), pick(g, "", "", "V1", "V2")
		lib.Variables = []forge.Variable{{Name: fmt.Sprint("own", i), Binding: elf.STB_GLOBAL}}
		// Several libraries define these, so that one interposes on another.
		if g.chance(50) {
			lib.Variables = append(lib.Variables, forge.Variable{
				Name: "common", Binding: pick(g, elf.STB_GLOBAL, elf.STB_WEAK), Visibility: pick(g, elf.STV_DEFAULT, elf.STV_DEFAULT, elf.STV_PROTECTED),
			})
		}
		if g.chance(30) {
			lib.Variables = append(lib.Variables, forge.Variable{Name: "unique", Binding: object.Unique})
		}
	}
	if folders := pick(g, "$ORIGIN/../lib", "${ORIGIN}/../other:$ORIGIN/../lib/", "/nowhere:"+g.dir+"/lib"); g.chance(25) {
		lib.RunPath = folders
	} else if g.chance(25) {
		lib.RPath = folders
	}
	return lib
}

func (g *generator) program() *forge.File {
	program := &forge.File{ABI: g.libc.ABI, Interpreter: g.libc.Interpreter}
	g.scenario.Program = g.dir + "/bin/program"
	if g.chance(50) {
		program.Block = g.block()
		if g.chance(30) {
			program.Variables = []forge.Variable{{Name: "common", Binding: elf.STB_GLOBAL}}
		}
	}
	// One of the two is inherited by every library, so that each can be found.
	if folders := pick(g, "$ORIGIN/../lib", "$ORIGIN/../other:$ORIGIN/../lib"); g.chance(50) {
		program.RPath, g.scenario.LibraryPath = folders, pick(g, "", "", g.dir+"/other")
	} else {
		program.RunPath, g.scenario.LibraryPath = pick(g, "", folders), pick(g, g.dir+"/lib", g.dir+"/other:"+g.dir+"/lib")
	}
	for _, i := range g.Perm(len(g.libraries)) {
		name := g.libraries[i].Soname
		switch late := i > len(g.libraries)/2; {
		case late && g.chance(35) || g.chance(5):
			program.Needed = append(program.Needed, name)
		case g.chance(7):
			g.scenario.Preload = append(g.scenario.Preload, g.dir+"/lib/"+name)
		case i == 0 || g.chance(60):
			g.scenario.Loads = append(g.scenario.Loads, statictls.Dlopen{Name: pick(g, name, g.dir+"/lib/"+name), Global: g.chance(30)})
		}
	}
	if !g.isGlibc() && len(g.scenario.Preload) > 0 {
		g.scenario.LibraryPath += ":" + g.dir + "/lib" // in musl a preload inherits no RPATH
	}
	// Start-up blocks that nothing refers to leave holes of many sizes, and fill them.
	for i := range g.IntN(5) {
		filler := &forge.File{ABI: g.libc.ABI, Soname: fmt.Sprintf("libfiller%d.so", i), Block: g.block(), Needed: []string{"libc.so.6"}}
		program.Needed = append(program.Needed, filler.Soname)
		g.write(filler)
	}
	return program
}

func (g *generator) environment() {
	var tunables []string
	if g.chance(30) {
		tunables = append(tunables, fmt.Sprint("glibc.rtld.optional_static_tls=", g.IntN(3000)))
	}
	if g.chance(15) {
		tunables = append(tunables, fmt.Sprint("glibc.rtld.nns=", 1+g.IntN(8)))
	}
	if g.chance(20) {
		tunables = append(tunables, "glibc.rtld.dynamic_sort=1")
	}
	g.scenario.Tunables = strings.Join(tunables, ":")
	for g.isGlibc() && len(g.scenario.Audit) < 2 && g.chance(15) {
		name := fmt.Sprintf("%s/lib/auditor%d.so", g.dir, len(g.scenario.Audit))
		g.files[name], g.scenario.Audit = g.compiled[auditor], append(g.scenario.Audit, name)
	}
}

// addCompiled has the program load some of gcc's libraries, or has a forged library need them.
func (g *generator) addCompiled() {
	for _, name := range slices.Sorted(maps.Keys(g.compiled)) {
		if name == auditor || name == muslProgram || !g.chance(15) {
			continue
		}
		b := g.block()
		g.files[g.dir+"/lib/"+name] = must(object.Edit{Size: b.Size, Align: b.Align}.Apply(g.compiled[name]))
		if user := pick(g, g.libraries...); g.chance(50) {
			user.Needed = append(user.Needed, name)
		} else {
			g.scenario.Loads = slices.Insert(g.scenario.Loads, g.IntN(len(g.scenario.Loads)+1), statictls.Dlopen{Name: name, Global: g.chance(30)})
		}
	}
}

func (g *generator) addAccesses(lib, program *forge.File) {
	refer := func(v forge.Variable) {
		if !slices.ContainsFunc(lib.Variables, func(other forge.Variable) bool { return other.Name == v.Name }) {
			lib.Variables = append(lib.Variables, v)
		}
		lib.Accesses = append(lib.Accesses, forge.Access{Model: g.model(), Variable: v.Name})
	}
	if lib.Block.Size > 0 && g.chance(40) {
		lib.Accesses = append(lib.Accesses, forge.Access{Model: g.model()})
	}
	for _, v := range lib.Variables {
		if g.chance(50) {
			refer(v)
		}
	}
	for _, other := range append(slices.Clone(g.libraries), program) {
		for _, v := range other.Variables {
			wanted := forge.Variable{Name: v.Name, Binding: elf.STB_GLOBAL, Undefined: true}
			switch {
			case v.Undefined:
			case slices.Contains(lib.Needed, other.Soname) && g.chance(30):
				wanted.Version, wanted.From = pick(g, other.Version, other.Version, ""), other.Soname
				refer(wanted)
			case g.isGlibc() && g.chance(4):
				// This one is found only if its definer happens to be in scope. musl crashes if it is not.
				wanted.Binding = elf.STB_WEAK
				refer(wanted)
			}
		}
	}
	g.Shuffle(len(lib.Accesses), func(a, b int) { lib.Accesses[a], lib.Accesses[b] = lib.Accesses[b], lib.Accesses[a] })
}

// write may also put a twin in another folder, so that a wrong search shows in the bytes.
func (g *generator) write(lib *forge.File) {
	g.files[g.dir+"/lib/"+lib.Soname] = lib.Bytes()
	twin := *lib
	if twin.Block.Size > 0 {
		twin.Block = g.block()
	}
	if g.isGlibc() && g.chance(25) {
		twin.ABI = pick(g, target.ABIs...)
	}
	if g.chance(30) {
		g.files[g.dir+"/other/"+lib.Soname] = twin.Bytes()
	}
}
