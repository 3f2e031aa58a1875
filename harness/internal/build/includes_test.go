package build_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// userTree makes a folder in which home/src is an absolute link to disk/src, and makes it the working folder.
func userTree(t *testing.T, files map[string]string) string {
	t.Helper()
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "my work")
	for _, folder := range []string{"home", "disk/src"} {
		g.Expect(os.MkdirAll(filepath.Join(dir, folder), 0o755)).To(Succeed())
	}

	g.Expect(os.Symlink(dir+"/disk/src", dir+"/home/src")).To(Succeed())

	t.Chdir(dir)
	for name, text := range files {
		write(t, name, text)
	}
	return dir
}

func write(t *testing.T, name, text string) {
	t.Helper()
	NewWithT(t).Expect(os.WriteFile(name, []byte(text), 0o644)).To(Succeed())
}

func hostToolchain(t *testing.T, runner toolbox.Runner) build.Toolchain {
	t.Helper()
	g := NewWithT(t)
	arch, err := target.Host()
	g.Expect(err).NotTo(HaveOccurred())
	toolchain, err := labtest.Open(t, runner).Toolchain(t.Context(), labtest.Target(arch))
	g.Expect(err).NotTo(HaveOccurred())
	return toolchain
}

// buildAndRead builds a spec, and returns the content of the built file.
func buildAndRead(t *testing.T, toolchain build.Toolchain, spec build.Spec) string {
	t.Helper()
	g := NewWithT(t)
	spec.Name = "built"
	artifact, err := toolchain.Build(t.Context(), spec)
	g.Expect(err).NotTo(HaveOccurred())
	content, err := os.ReadFile(artifact.Path)
	g.Expect(err).NotTo(HaveOccurred())
	return string(content)
}

func expectCompiledIn(t *testing.T, content, text, why string) {
	t.Helper()
	if !strings.Contains(content, text) {
		t.Errorf("%s: %q was not compiled in", why, text)
	}
}

const (
	mainThatEmbedsWORD     = "\nconst char word[] = WORD;\nint main(void) { return 0; }\n"
	defineWORDByHasInclude = "#if __has_include(\"extra.h\")\n#define WORD \"it is there\"\n" +
		"#else\n#define WORD \"it is missing\"\n#endif\n"
)

func TestCompilerSeesTheUsersFiles(t *testing.T) {
	labtest.EachRunner(t, testUsersFiles)
	t.Run("host", func(t *testing.T) {
		if _, err := exec.LookPath("gcc"); err != nil {
			t.Skip("the host has no gcc")
		}
		testUsersFiles(t, toolbox.Host)
	})
}

func testUsersFiles(t *testing.T, runner toolbox.Runner) {
	t.Helper()
	toolchain := hostToolchain(t, runner)
	dir := userTree(t, map[string]string{
		"disk/word.h": `#define WORD "on disk"`, "home/word.h": `#define WORD "at home"`,
		"data": "raw bytes", "extra.h": "",
	})

	spec := build.Spec{Fixtures: os.DirFS("/"), Source: dir[1:] + "/home/src/t.c", CompilerDefaults: true}

	for source, want := range map[string]string{
		`#include "../word.h"`:                              "on disk",
		"#define NAME \"../word.h\"\n#include NAME":         "on disk",
		`#include "` + dir + `/home/word.h"`:                "at home",
		`# /* */ include "../../home/word.h"`:               "at home",
		"#define WORD \"\"\nasm(\".incbin \\\"data\\\"\");": "raw bytes",
		"\ufeff#define WORD __FILE__":                       dir + "/home/src/t.c",
	} {
		write(t, "home/src/t.c", source+mainThatEmbedsWORD)
		expectCompiledIn(t, buildAndRead(t, toolchain, spec), want, source)
	}

	write(t, "home/src/t.c", defineWORDByHasInclude+mainThatEmbedsWORD)
	expectCompiledIn(t, buildAndRead(t, toolchain, spec), "it is missing", "the working folder is not searched")
	write(t, "home/src/extra.h", "")
	expectCompiledIn(t, buildAndRead(t, toolchain, spec), "it is there", "a header is added")
	NewWithT(t).Expect(os.Remove("home/src/extra.h")).To(Succeed())
	expectCompiledIn(t, buildAndRead(t, toolchain, spec), "it is missing", "a header is removed")

	write(t, "home/src/t.c", "#define NAME \"../word.h\"\n#include NAME"+mainThatEmbedsWORD)
	write(t, "disk/word.h", `#define WORD "edited"`)
	expectCompiledIn(t, buildAndRead(t, toolchain, spec), "edited", "a header changes")
}

func TestLiteralIncludesNeedNoCompilerTheSecondTime(t *testing.T) {
	toolchain := hostToolchain(t, toolbox.Auto)
	dir := userTree(t, map[string]string{
		"disk/word.h": `#define WORD "literal"`, "disk/src/t.c": `#include "../word.h"` + mainThatEmbedsWORD,
	})
	spec := build.Spec{Fixtures: os.DirFS(dir), Source: "disk/src/t.c"}
	buildAndRead(t, toolchain, spec)

	toolchain.Compiler.StartShell, toolchain.Compiler.HostShell = nil, nil
	expectCompiledIn(t, buildAndRead(t, toolchain, spec), "literal", "the second build comes from the cache")
}

func TestCompilerSeesAllFixtures(t *testing.T) {
	toolchain := hostToolchain(t, toolbox.Auto)
	const probe = defineWORDByHasInclude +
		"#define PROBE \"probe.h\"\n#include PROBE\nint main(void) { fact_bool(WORD, 1); }\n"
	embedded := fstest.MapFS{"disk/t.c": {Data: []byte(probe)}, "disk/extra.h": {}}
	userTree(t, map[string]string{"disk/t.c": probe, "disk/extra.h": ""})

	for _, fixtures := range []fs.FS{embedded, os.DirFS(".")} {
		spec := build.Spec{Fixtures: fixtures, Source: "disk/t.c"}
		expectCompiledIn(t, buildAndRead(t, toolchain, spec), "it is there", "a fixture")
	}
}

func TestKbuildSeesTheUsersFiles(t *testing.T) {
	g := NewWithT(t)
	kbuild, err := labtest.Open(t, toolbox.Auto).Kbuild(t.Context(), labtest.Target(target.ArchARM64), provision.Boot{})
	g.Expect(err).NotTo(HaveOccurred())
	dir := userTree(t, map[string]string{
		"disk/word.h": `#define WORD "on disk"`, "disk/src/Kbuild": "obj-m := m.o\n",
		"disk/src/m.c": "#include <linux/module.h>\n" +
			"#if __has_include(\"../word.h\")\n#include \"../word.h\"\n#endif\n" +
			"MODULE_DESCRIPTION(WORD);\nMODULE_LICENSE(\"GPL\");\n",
	})

	for _, modulePath := range []string{"/home/src/m.c", "/home/src"} {
		modules, err := kbuild.UserModules(t.Context(), dir+modulePath)
		g.Expect(modules, err).To(HaveLen(1))
		expectCompiledIn(t, string(modules[0].Data), "description=on disk", modulePath)
	}

	g.Expect(os.ReadDir("disk/src")).To(HaveLen(2), "the build writes nothing in the source folder")

	write(t, "disk/src/m.c", "#error mine\n")
	_, err = kbuild.UserModules(t.Context(), dir+"/disk/src/m.c")
	g.Expect(err).To(MatchError(ContainSubstring(dir + "/disk/src/m.c:1:2: error: #error mine")))
}

func TestKilledToolIsNotACompileError(t *testing.T) {
	toolchain := hostToolchain(t, toolbox.Auto)
	spec := build.Spec{Fixtures: fstest.MapFS{"t.c": {}}, Source: "t.c", Name: "t", LinkMayFail: true}
	const linkerFailed = "; echo collect2: error: ld returned 1 exit status; exit 1"

	for script, isCompileError := range map[string]bool{
		"echo ld: undefined reference" + linkerFailed:                         true,
		"echo ld: final link failed: No space left on device" + linkerFailed:  false,
		"echo ld: memory exhausted" + linkerFailed:                            false,
		"echo gcc: fatal error: Killed signal terminated program cc1; exit 1": false,
		"kill -9 $$": false,
	} {
		toolchain.CustomCompiler = &build.CustomCompiler{Command: []string{"sh", "-c", script}}
		_, err := toolchain.Build(t.Context(), spec)
		if err == nil || errors.As(err, new(*build.CompileError)) != isCompileError {
			t.Errorf("%s gave %#v", script, err)
		}
	}
}

func FuzzIncludeDirectives(f *testing.F) {
	f.Add("#inc\\\nlude <a.h>\n%: /* */ include NAME\n#include \"b.h\"")
	f.Fuzz(func(t *testing.T, text string) {
		found, _ := build.Includes(text)
		for _, include := range found {
			if include.Name == "" || strings.Contains(include.Name, "\n") {
				t.Errorf("%q led to %q", text, include.Name)
			}
		}
		if _, complete := build.Includes("#include NAME\n" + text); complete {
			t.Errorf("with %q, an #include of a macro was not detected", text)
		}
	})
}
