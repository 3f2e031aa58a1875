package build

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// Toolchain builds programs and libraries for one ABI against one libc.
type Toolchain struct {
	ABI            target.ABI
	Compiler       Compiler
	Libc           sysroot.Libc
	CustomCompiler *CustomCompiler // set if a --system file describes the libc
	// Packages, if set, is the root of Debian packages whose headers and libraries a user's programs can use.
	Packages CachedDir
	// CachesInspections makes Inspect keep its results in the cache.
	CachesInspections bool
}

// FileName returns the conventional file name of a program or library.
func (t Toolchain) FileName(stem string, kind Kind) string {
	windows := t.CustomCompiler != nil && t.CustomCompiler.Windows
	switch {
	case windows && kind == Library:
		return stem + ".dll"
	case windows:
		return stem + ".exe"
	case kind == Library:
		return "lib" + stem + ".so"
	default:
		return stem
	}
}

// Kind is the type of file that a build produces.
type Kind int

// The kinds of output. A program that includes probe.h is linked with the probe runtime, which implements that header.
const (
	Program Kind = iota
	StaticProgram
	Library
	Object
	StaticPIE
)

// IsStatic reports whether the output is a program that contains its libc.
func (k Kind) IsStatic() bool { return k == StaticProgram || k == StaticPIE }

// CachedDir is a folder of headers or libraries in the cache, and a hash of its content.
type CachedDir struct{ Dir, Key string }

// Spec describes how to build one source file, which is at the path Source in Fixtures.
type Spec struct {
	Fixtures fs.FS
	Source   string
	Name     string // the name of the built file, and a library's soname
	Kind     Kind
	Flags    []string
	Headers  []CachedDir
	// CompilerDefaults builds a user's C file as cc would: in the compiler's default dialect, and without -Werror.
	CompilerDefaults bool
	// MoreSources are absolute paths of host files that are compiled and linked with Source. UserFlags follow them, and
	// may name paths relative to the working folder. Both need CompilerDefaults, and an os.DirFS as Fixtures.
	MoreSources, UserFlags []string
	// LinkMayFail is set if a check expects that the link may fail. A link error is then cached, as a built file is.
	LinkMayFail bool
	Libraries   []Artifact // these become DT_NEEDED entries, and are looked for beside the built file
	OtherCRT    bool       // build with CustomCompiler.OtherCRT
	// Runtime, if set, replaces the usual probe runtime. Unlike the usual one, it is linked into libraries too.
	Runtime Runtime

	inPlace bool // compile in the user's working folder
}

// quotedIncludeFlags let #include "..." find probe.h, and other files by their paths from the top of s.Fixtures.
func (s Spec) quotedIncludeFlags() []string {
	if s.inPlace {
		return nil
	}
	return []string{"-iquote", "."}
}

var staticLinkFlag = regexp.MustCompile(`static|\.a\b|-dn\b|non_shared|specs|@`)

// mayLinkStatically reports whether the link may need libc.a.
func (s Spec) mayLinkStatically() bool {
	return s.Kind.IsStatic() || slices.ContainsFunc(slices.Concat(s.Flags, s.UserFlags), staticLinkFlag.MatchString)
}

// Build compiles and links one source file, unless the cache has the result.
func (t Toolchain) Build(ctx context.Context, spec Spec) (Artifact, error) {
	files, err := readSources(spec.Fixtures, spec.Source)
	if err != nil {
		return Artifact{}, err
	}

	if err := t.applyUserFlags(&spec); err != nil {
		return Artifact{}, err
	}

	root := hostDir(spec.Fixtures)
	withAllFiles := func() (Artifact, error) { return t.buildWithAllFiles(ctx, spec, files[probeHeader]) }
	switch {
	case !files.hasAllInputs(spec.Fixtures, spec.Flags) || spec.readsOtherFiles():
		return withAllFiles()
	case root == "":
		return t.compile(ctx, spec, files, "")
	case spec.CompilerDefaults:
		files = files.withOriginalPaths(root)
	}
	return retryWithOriginals(func() (Artifact, error) { return t.compile(ctx, spec, files, "") }, withAllFiles)
}

// buildWithAllFiles compiles host files in place, and embedded ones from a copy of all of spec.Fixtures.
func (t Toolchain) buildWithAllFiles(
	ctx context.Context, spec Spec, probeHeaderText []byte,
) (artifact Artifact, err error) {
	files, root := sources{}, hostDir(spec.Fixtures)
	if root == "" {
		files, err = readAll(spec.Fixtures, isGitDir)
	} else {
		root, err = hostpath.Real(root)
	}
	if err != nil {
		return artifact, err
	}

	if probeHeaderText != nil {
		files[probeHeader] = probeHeaderText
	}

	artifact, err = t.compile(ctx, spec, files, root)

	// If probe.h is included through a macro, only the compiler's error shows that it is needed.
	compileErr, ok := errors.AsType[*CompileError](err)
	if ok && probeHeaderText == nil && strings.Contains(compileErr.Output, probeHeader) {
		if probeHeaderText, err = fs.ReadFile(fixtures.Harness, probeHeader); err == nil {
			return t.buildWithAllFiles(ctx, spec, probeHeaderText)
		}
	}
	return artifact, err
}

// compile builds from copies of the given files. If root is set, the source and the files that it includes are read
// from that host folder instead.
func (t Toolchain) compile(ctx context.Context, spec Spec, files sources, root string) (Artifact, error) {
	runtime, err := t.runtimeFor(ctx, spec, files)
	if err != nil {
		return Artifact{}, err
	}

	linkInputs := slices.Concat(spec.Libraries, runtime)
	if !spec.CompilerDefaults {
		t.Packages = CachedDir{}
	}
	if root == "" && !spec.mayLinkStatically() {
		t.Libc = t.Libc.ForDynamicLink()
	}

	inputs := []string{t.Libc.Key + t.Packages.Key}
	for _, artifact := range linkInputs {
		inputs = append(inputs, artifact.Key)
	}

	for _, headers := range spec.Headers {
		inputs = append(inputs, headers.Key)
	}

	s := step{name: spec.Name, sources: files, outputs: spec.Name, inputs: inputs, cacheLinkError: spec.LinkMayFail}
	if root != "" {
		source := filepath.Join(root, spec.Source)
		hostPaths := append(spec.otherHostPaths(), root, filepath.Dir(source), source)
		t.Compiler, s.hostDir = t.Compiler.WithHostFiles(hostPaths...), root
		if spec.CompilerDefaults {
			// Run in the user's working folder, as cc would.
			spec.Source, spec.inPlace = source, true
			if workingDir, err := hostpath.Real("."); err == nil {
				s.hostDir = workingDir
			}
		}
	}

	s.command = func(toolboxPath pathMapper, workDir string) []string {
		// Write the output beside the source. At the top of spec.Fixtures, the output could have the same name as a
		// subfolder, such as errno/.
		outputArgs := []string{"-o", path.Join(path.Dir(spec.Source), spec.Name)}
		if root != "" {
			outputArgs = []string{"-iquote", toolboxPath(workDir), "-o", toolboxPath(filepath.Join(workDir, spec.Name))}
		}
		if t.CustomCompiler != nil {
			return append(t.CustomCompiler.args(spec, linkInputs, toolboxPath), outputArgs...)
		}
		spec := spec
		spec.Flags = slices.Concat(lineTablesOfProgram(spec, toolboxPath(workDir)), spec.Flags)
		return slices.Concat(t.compileArgs(spec, toolboxPath), t.linkArgs(spec, linkInputs, toolboxPath), outputArgs)
	}
	s.checkOutput = func(output string, toolboxPath pathMapper) (_ string, err error) {
		if spec.Kind != Object && t.CustomCompiler == nil {
			output, err = checkLinkTrace(output, t.Libc, spec, linkInputs, toolboxPath)
		}
		if spec.CompilerDefaults {
			output = t.Compiler.withHostCachePaths(output, toolboxPath)
		}
		return output, err
	}
	return t.Compiler.run(ctx, s)
}

func (t Toolchain) compileArgs(spec Spec, toolboxPath pathMapper) []string {
	args := slices.Concat([]string{t.Compiler.Command}, t.abiFlags(),
		[]string{"-O2", "-pipe", "-pthread"}, spec.quotedIncludeFlags())
	if !spec.CompilerDefaults {
		args = slices.Concat(args, warningFlags, []string{"-std=gnu11", "-D_GNU_SOURCE"})
	}
	if !spec.CompilerDefaults && t.Compiler.IsClang() {
		args = append(args, noBuiltinAllocatorFlags...)
	}

	args = append(args, t.muslFlags()...)
	for _, headers := range spec.Headers {
		args = append(args, "-isystem", toolboxPath(headers.Dir))
	}

	return slices.Concat(args, t.IncludeFlags(toolboxPath), spec.Flags, []string{spec.Source}, spec.MoreSources,
		spec.UserFlags)
}

func (t Toolchain) linkArgs(spec Spec, linkInputs []Artifact, toolboxPath pathMapper) []string {
	args := append(t.sysrootFlags(toolboxPath), "-Wl,--trace")
	switch spec.Kind {
	case Object:
		return append(t.PackageFlags(toolboxPath), "-c")
	case Program:
		args = append(args, "-Wl,-dynamic-linker,"+t.Libc.Interpreter)
	case StaticProgram:
		args = append(args, "-static")
	case StaticPIE:
		args = append(args, t.staticPIEFlags()...)
	case Library:
		args = append(args, "-shared", "-Wl,-soname,"+spec.Name)
	}

	for _, dir := range t.Libc.LinkDirs {
		args = append(args, "-B", toolboxPath(dir), "-L", toolboxPath(dir))
	}

	args = append(args, t.PackageFlags(toolboxPath)...)
	if t.Libc.Name == target.Musl {
		args = append(args, "-static-libgcc") // musl cannot use libgcc_s, which is linked against glibc
	}
	if len(spec.Libraries) > 0 {
		args = append(args, "-Wl,-rpath,$ORIGIN", "-Wl,--allow-shlib-undefined")
	}

	args = append(args, "-Wl,--no-as-needed")
	for _, artifact := range linkInputs {
		args = append(args, toolboxPath(artifact.Path))
	}
	return slices.Concat(args, []string{"-Wl,--as-needed", "-ldl", "-lm"}, t.clangDefaultLibraries(spec))
}
