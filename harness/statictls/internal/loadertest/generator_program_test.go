package loadertest_test

import (
	"debug/elf"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
)

func (g *generator) program() *elfwriter.File {
	program := &elfwriter.File{ABI: g.libc.ABI, Interpreter: g.libc.Interpreter}
	g.scenario.Program = g.dir + "/bin/program"
	if g.chance(50) {
		program.Block = g.randomBlock()
		if g.chance(30) {
			program.Variables = []elfwriter.Variable{{Name: "common", Binding: elf.STB_GLOBAL}}
		}
	}

	// Every library inherits either the program's RPATH or LD_LIBRARY_PATH, so that all dependencies can be found.
	if folders := pick(g, "$ORIGIN/../lib", "$ORIGIN/../other:$ORIGIN/../lib"); g.chance(50) {
		program.RPath, g.scenario.LibraryPath = folders, pick(g, "", "", g.dir+"/other")
	} else {
		program.RunPath, g.scenario.LibraryPath = pick(g, "", folders),
			pick(g, g.dir+"/lib", g.dir+"/other:"+g.dir+"/lib")
	}

	for _, i := range g.Perm(len(g.libraries)) {
		name := g.libraries[i].Soname
		switch inSecondHalf := i > len(g.libraries)/2; {
		case inSecondHalf && g.chance(35) || g.chance(5):
			program.Needed = append(program.Needed, name)
		case g.chance(7):
			g.scenario.Preload = append(g.scenario.Preload, g.dir+"/lib/"+name)
		case i == 0 || g.chance(60):
			g.scenario.Loads = append(g.scenario.Loads, statictls.Dlopen{
				Name: pick(g, name, g.dir+"/lib/"+name), Global: g.chance(30),
			})
		}
	}

	if !g.isGlibc() && len(g.scenario.Preload) > 0 {
		g.scenario.LibraryPath += ":" + g.dir + "/lib" // in musl a preload inherits no RPATH
	}

	// Add start-up TLS blocks that nothing refers to. Their alignment leaves gaps of many sizes in static TLS, which
	// later blocks may fill.
	for i := range g.IntN(5) {
		filler := &elfwriter.File{
			ABI: g.libc.ABI, Soname: fmt.Sprintf("libfiller%d.so", i), Block: g.randomBlock(),
			Needed: []string{"libc.so.6"},
		}
		program.Needed = append(program.Needed, filler.Soname)
		g.write(filler)
	}
	return program
}

// chooseEnvironment chooses the tunables and the auditors of the scenario.
func (g *generator) chooseEnvironment() {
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
		g.files[name], g.scenario.Audit = g.compiled[auditorLibrary], append(g.scenario.Audit, name)
	}

	// Lazy binding can defer the TLSDESC relocations of a start-up library. That changes the use of static TLS only if
	// there is an auditor, so add such a library only then.
	if len(g.scenario.Audit) > 0 && g.chance(70) {
		lazy := elfwriter.File{
			ABI: g.libc.ABI, Soname: "liblazy.so", Needed: []string{"libc.so.6"},
			Accesses: []elfwriter.Access{{Model: elffile.Descriptor}},
		}
		lazy.Block = elffile.Block{Size: 1 + g.Int64N(200), Align: 1}
		g.write(&lazy)
		g.scenario.Preload = append(g.scenario.Preload, g.dir+"/lib/"+lazy.Soname)
	}
}

// addGCCBuiltLibraries makes the program load some gcc-built libraries, or makes a generated library depend on them.
func (g *generator) addGCCBuiltLibraries() {
	for _, name := range slices.Sorted(maps.Keys(g.compiled)) {
		if name == auditorLibrary || name == muslProgram || !g.chance(15) {
			continue
		}
		b := g.randomBlock()
		g.files[g.dir+"/lib/"+name] = must(elffile.Edit{Size: b.Size, Align: b.Align}.Apply(g.compiled[name]))
		if user := pick(g, g.libraries...); g.chance(50) {
			user.Needed = append(user.Needed, name)
		} else {
			g.scenario.Loads = slices.Insert(g.scenario.Loads, g.IntN(len(g.scenario.Loads)+1),
				statictls.Dlopen{Name: name, Global: g.chance(30)})
		}
	}
}

// addCompetingLoads may load a small TLSDESC library and then a large initial-exec one. Both can take space in static
// TLS, so their order can decide whether a dlopen fails.
func (g *generator) addCompetingLoads() {
	if !g.isGlibc() || !g.chance(30) {
		return
	}

	var loads []statictls.Dlopen
	for i, model := range []elffile.Model{elffile.Descriptor, elffile.InitialExec} {
		lib := elfwriter.File{
			ABI: g.libc.ABI, Soname: fmt.Sprintf("libcompeting%d.so", i),
			Needed: []string{"libc.so.6"}, Accesses: []elfwriter.Access{{Model: model}},
		}
		lib.Block = elffile.Block{Size: []int64{250, 1200}[i] + g.Int64N(300), Align: 1 << g.IntN(5)}
		g.write(&lib)
		loads = append(loads, statictls.Dlopen{Name: lib.Soname})
	}

	g.scenario.Loads = slices.Insert(g.scenario.Loads, g.IntN(len(g.scenario.Loads)+1), loads...)
}
