package tls

import (
	"fmt"
	"path"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

const layoutProbe = "tls/startup/layout.c"

// startupLibrary is a copy of tls/startup/module.c with its own PT_TLS header.
type startupLibrary struct {
	name    string
	kind    accessKind
	segment tlsSegment
}

func (l startupLibrary) String() string { return fmt.Sprintf("(%s %s)", l.kind, l.segment) }

// startupAuditor is an LD_AUDIT library, a copy of tls/startup/auditor.c. An auditor with initial-exec TLS also traces
// the program's calls.
type startupAuditor struct {
	library      startupLibrary
	dependencies []startupLibrary
	// rejected replaces the auditor with a plain library. The loader finds no la_version in it, and unloads it again.
	rejected bool
}

// startupCase describes the program and libraries of one run of tls/startup/layout.c.
type startupCase struct {
	mode           Mode
	programSegment tlsSegment
	// staticGlibcAlign is set instead of programSegment for a static glibc program, whose PT_TLS cannot be rewritten.
	staticGlibcAlign       int
	dependencies, preloads []startupLibrary
	auditors               []startupAuditor
	replacesMalloc         bool
	dlopened, dlmopened    []startupLibrary
}

func (c startupCase) String() string {
	program := c.programSegment.String()
	if c.staticGlibcAlign > 0 {
		program = fmt.Sprint("linked with align ", c.staticGlibcAlign)
	}

	text := fmt.Sprintf("program: %s\ndependencies: %v\npreloads: %v\nreplaces malloc: %t\ndlopen: %v\ndlmopen: %v",
		program, c.dependencies, c.preloads, c.replacesMalloc, c.dlopened, c.dlmopened)
	for _, a := range c.auditors {
		text += fmt.Sprintf("\nauditor: %v, dependencies: %v, rejected: %t", a.library, a.dependencies, a.rejected)
	}
	return text
}

// startupAccessKinds returns the kinds of TLS access that a startupLibrary can use. It leaves out TLSDESC on x32,
// because of the bug that tlsdesc-finds-block reports.
func startupAccessKinds(g *Guest) []accessKind {
	if g.ABI() == target.X32 {
		return []accessKind{byInitialExec, byTLSGetAddr}
	}
	return []accessKind{byInitialExec, byTLSGetAddr, byDescriptor}
}

// startupFiles builds and installs the files that a startupCase needs. Each library is installed once.
type startupFiles struct {
	g *Guest
	// templates links a file to one library of each access kind. replaceNeeded then overwrites those DT_NEEDED entries.
	templates Option
	installed map[string]bool
}

func newStartupFiles(g *Guest) startupFiles {
	var templates []*File
	for _, kind := range startupAccessKinds(g) {
		templates = append(templates, g.Library("tls/startup/module.c", templateOptions(g, kind)...))
	}
	return startupFiles{g, LinkedTo(templates...), map[string]bool{}}
}

func templateOptions(g *Guest, kind accessKind) []Option {
	// Without RELRO the file has less padding, and is quicker to install.
	options := []Option{kind.flags(g), Flags("-Wl,-z,norelro"), Named(templatePrefix + string(kind) + ".so")}
	if kind == byInitialExec {
		options = append(options, Define("INITIAL_EXEC", 1), Define("TRACE_CALLS", 1))
	}
	return options
}

// install installs the libraries in the guest, and returns their paths relative to the working folder.
func (f startupFiles) install(libraries ...startupLibrary) (paths []string) {
	for _, l := range libraries {
		if !f.installed[l.name] {
			options := append(templateOptions(f.g, l.kind), Edited(l.name, l.segment.writeTo))
			f.g.Library("tls/startup/module.c", options...)
			f.installed[l.name] = true
		}
		paths = append(paths, "./"+l.name)
	}
	return paths
}

// withTLSAndDeps installs the dependencies. It returns an option that sets a file's PT_TLS header to `segment`, and its
// DT_NEEDED entries to those dependencies.
func (f startupFiles) withTLSAndDeps(name string, segment tlsSegment, dependencies []startupLibrary) Option {
	f.install(dependencies...)
	return Edited(name, func(content []byte) {
		segment.writeTo(content)
		replaceNeeded(content, dependencies)
	})
}

func (f startupFiles) installAuditor(a startupAuditor) string {
	if a.rejected {
		return f.install(a.library)[0]
	}

	options := append(templateOptions(f.g, a.library.kind), f.templates, Named("libauditor.so"),
		f.withTLSAndDeps(a.library.name, a.library.segment, a.dependencies))
	return "./" + path.Base(f.g.Library("tls/startup/auditor.c", options...).Path)
}

// run runs a case, and returns its facts.
func (f startupFiles) run(g *Guest, c startupCase) Facts {
	if c.staticGlibcAlign > 0 {
		return g.In(c.mode).Probe(layoutProbe, Define("LINKED_ALIGN", c.staticGlibcAlign))
	} else if c.mode.IsStatic() {
		return g.In(c.mode).Probe(layoutProbe, Edited("layout", c.programSegment.writeTo))
	}

	options := []Option{f.templates, f.withTLSAndDeps("layout", c.programSegment, c.dependencies), perturbMalloc}
	for _, library := range f.install(c.dlopened...) {
		options = append(options, Args("dlopen", library))
	}
	for _, library := range f.install(c.dlmopened...) {
		options = append(options, Args("dlmopen", library))
	}

	preloads := f.install(c.preloads...)
	if c.replacesMalloc {
		kind := byTLSGetAddr
		if len(c.auditors) > 0 {
			kind = byInitialExec
		}
		preloads = append(preloads, replacementMalloc(f.g, kind).Path)
	}

	var auditors []string
	for _, a := range c.auditors {
		auditors = append(auditors, f.installAuditor(a))
	}

	return g.In(c.mode).Probe(layoutProbe, append(options,
		Env("LD_PRELOAD", strings.Join(preloads, ":")), Env("LD_AUDIT", strings.Join(auditors, ":")))...)
}

// replacementMalloc builds tls/startup/allocator.c. If there is an auditor, the allocator must use initial-exec TLS.
// Otherwise its block would be in dynamic TLS, and the loader would have to call this same malloc to allocate it.
func replacementMalloc(g *Guest, kind accessKind) *File {
	return g.Library("tls/startup/allocator.c", kind.flags(g))
}

// expectedBlockCount is the number of TLS blocks that the probe must find. The count detects a preload or an auditor
// that did not load, because the loader only prints a warning for that.
func (c startupCase) expectedBlockCount() int {
	if c.staticGlibcAlign > 0 {
		return 2 // the probe counts .tdata and .tbss
	}

	count := len(c.dependencies) + len(c.preloads) + len(c.dlopened) + len(c.dlmopened) +
		min(c.programSegment.memSize, 1)
	if c.replacesMalloc {
		count++
	}
	for _, a := range c.auditors {
		if !a.rejected {
			count += 1 + len(a.dependencies)
		}
	}
	return count
}

// expectCorrectLayout runs a case and asserts the layout invariants, except those that a known bug breaks.
func (f startupFiles) expectCorrectLayout(g *Guest, c startupCase) {
	want := Want{
		// enum problem in tls/startup/layout.c explains these facts.
		"blocks": Equal(c.expectedBlockCount()), "misaligned": NoError, "overlaps": NoError, "not_initial": NoError,
		"lost": NoError, "libc_broken": NoError, "errno_in_main": NoError, "wrote_outside_stack": No,
		"failed_audit_hooks": Equal(0),
	}

	// With an auditor, a lazy TLSDESC relocation moves a block to static TLS after main has started, as after a dlopen.
	movesAfterMain := len(c.auditors) > 0 && c.mode.Binding == BindLazy && !g.LibcAtLeast("2.34")
	// Before 1.2.3, musl has the bug that the check lookup-by-dl-iterate-phdr reports.
	if g.Is(Glibc) && !movesAfterMain || g.Is(Musl) && g.LibcAtLeast("1.2.3") {
		want["other_dlpi_tls_data"] = NoError
	}
	if keepsAuditorsTLS(g) {
		want["lost_initial_exec_in_auditor"] = NoError
	}
	for _, a := range c.auditors {
		if a.library.kind == byInitialExec && !a.rejected && c.mode.Binding == BindLazy {
			want["calls_traced"] = Yes
		}
	}

	g.ObserveText("modules", strings.ReplaceAll(c.String(), "\n", "; "))
	Expect(f.run(g, c)).To(HaveFacts(want), c.String())
}
