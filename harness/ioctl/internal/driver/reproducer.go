package driver

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/report"
)

// saveReproducer removes an earlier run's reproducer, and writes a new one if the ioctl is broken.
func (ex *executor) saveReproducer(name string, caller uapi.Caller, f finding, preamble uapi.Preamble) (string, error) {
	// The name of a macro with parameters includes its arguments, so each set of arguments gets its own file.
	name = strings.NewReplacer("(", "-", ",", "-", ")", "").Replace(name)
	folder := ex.Out + "/ioctl"
	if !strings.Contains(folder, "..") {
		folder = filepath.Clean(folder)
	}

	stem := fmt.Sprintf("%s/%s-%s", folder, name, caller)
	if err := removeReproducers(stem); err != nil || f.Verdict != uapi.Broken {
		return "", err
	}

	if _, err := report.MakeFolder(ex.Out); err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}

	// Resolve symbolic links in folder before computing relative #include paths, because the compiler follows ".." from
	// the real folder.
	folder, err := hostpath.Real(folder)
	if err != nil {
		return "", err
	}

	include := func(file uapi.File) string {
		if relative, err := filepath.Rel(folder, string(file)); err == nil {
			return "#include \"" + relative + "\"\n"
		}
		return file.Include()
	}

	return writeReproducer(stem, func(path string) string {
		return ex.instructions(path, f) + "\n" + declarations(preamble, include, ex.Device != "") + ex.program(f)
	})
}

// instructions returns the rest of a reproducer's opening comment: what is broken, and the commands that show it.
func (ex *executor) instructions(path string, f finding) string {
	lines := []string{
		fmt.Sprintf("%s from %s: %s.", f.plan.name, f.plan.views[compat].Caller, f.Evidence),
		"", "Compare what these print:",
	}

	for _, v := range f.plan.views {
		words := []string{
			"abilab", "exec", "--release", string(ex.target.Release),
			"--arch", string(ex.target.Arch), "--abi", string(v.Caller.ABI),
		}
		lines = append(lines, "    "+shellword.Quote(slices.Concat(words, ex.ExecFlags, []string{"--", path})...))
	}
	// Kernel messages and paths may contain "*/", which would end the comment.
	return " *\n * " + strings.NewReplacer("*/", "* /", " \n", "\n").Replace(strings.Join(lines, "\n * ")) + "\n */"
}

func declarations(preamble uapi.Preamble, include func(uapi.File) string, opensDevice bool) string {
	text := "#define _GNU_SOURCE\n" + preamble.Settings() + preamble.Prerequisites(include)
	if preamble.SetupFile != "" {
		text = setupSource(preamble, include)
	}
	if !preamble.SetupIncludesHeader {
		text += include(preamble.Header)
	}

	text += preamble.ExtraIncludes() + "\n"
	for _, name := range []string{
		"errno.h", "fcntl.h", "stdio.h", "string.h", "sys/mman.h", "sys/syscall.h", "unistd.h",
	} {
		// Some of the kernel's headers clash with fcntl.h.
		if name != "fcntl.h" || opensDevice {
			text += "#include <" + name + ">\n"
		}
	}
	return text
}

// code collects the body of a C function.
type code struct{ strings.Builder }

func (c *code) line(format string, values ...any) {
	c.WriteString(strings.TrimRight("\t"+fmt.Sprintf(format, values...), "\t") + "\n")
}

func (ex *executor) program(f finding) string {
	p, c := f.plan, code{}
	c.line("char *memory = mmap((void *)%#x, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);", memoryStart)
	if p.guarded {
		c.line("/* A guard page follows the argument. */")
		c.line("%s *arg = (void *)(memory + SIZE - sizeof(*arg));", cType(p.argument))
	} else {
		c.line("%s *arg = (void *)(memory + SIZE / 2);", cType(p.argument))
	}

	c.line("long result;")
	c.line("int fd = -1;")
	c.line("")
	c.line("mprotect(memory, SIZE, PROT_READ | PROT_WRITE);")
	c.line("setbuf(stdout, NULL);")
	c.open(ex.Device)
	c.assign(p.argument, p.pointerValues())
	if ex.hasSetup {
		c.line("struct ioctl_call call = { %q, %s, %q, fd, arg };", p.name, p.name, ex.Device)
		c.line("setup(&call);")
		c.line("fd = call.fd;")
		c.open(ex.Device)
	}

	for _, t := range p.trials {
		c.trial(p, t, ex.hasSetup, int(ex.limit.Seconds())+1)
	}

	c.printDifference(f.difference)
	return fmt.Sprintf("\nenum { SIZE = %#x };\n\nint main(void)\n{\n%s\treturn 0;\n}\n", memorySize, c.String())
}

func (c *code) open(device string) {
	if device != "" {
		c.line("for (int mode = O_RDWR; mode >= 0 && fd < 0; mode--)")
		c.line("\tfd = open(%q, mode | O_NOCTTY | O_NONBLOCK);", device)
	}
}

// cType returns a C expression for the argument's type, which each ABI compiles to its own layout.
func cType(a argument) string {
	switch v := a.views[native]; {
	case !a.hasKnownType():
		return fmt.Sprintf("__typeof__(char[%d])", a.blocks[0].size[native])
	case v.SizeOfPointer:
		return "__typeof__(*(" + v.Declared + ")0)"
	case strings.ContainsAny(v.Declared, "[(") || strings.HasPrefix(v.Declared, "sizeof"):
		return "__typeof__(" + v.Declared + ")"
	default:
		return strings.TrimPrefix(v.Declared, "const ")
	}
}

func (c *code) assign(a argument, values map[int]int64) {
	for _, i := range slices.Sorted(maps.Keys(values)) {
		switch f := a.fields[i]; {
		case f.target != 0:
			c.line("%s = (void *)(memory + %#x);", f.path, values[i]-memoryStart)
		case f.block != 0 && !f.bitField && !strings.HasPrefix(f.path, "((unsigned char *)"):
			// Use memcpy, because the pointer's target is often declared const.
			c.line("memcpy((void *)&%s, &(long long){ %s }, sizeof(%[1]s));", f.path, formatValue(values[i]))
		default:
			c.line("%s = %s;", f.path, formatValue(values[i]))
		}
	}
}

func (c *code) trial(p plan, t trial, hasSetup bool, seconds int) {
	c.line("")
	argExpr := "arg"
	switch {
	case t.byValue && t.fromSetup && hasSetup:
		argExpr = "call.argument == arg ? NULL : call.argument"
	case t.byValue:
		argExpr = fmt.Sprintf("%dL", t.value)
	case t.fromSetup && hasSetup:
		argExpr = "call.argument"
	case !t.fromSetup:
		c.line("memset(memory, 0, SIZE);")
		c.assign(p.argument, t.values)
	}

	if t.garbage {
		for _, hole := range p.views[compat].Argument.Holes() {
			c.line("if (sizeof(long) == 4)\n\t\tmemset((char *)arg + %d, %#x, %d); /* padding */",
				hole.Offset, garbageByte, hole.Size)
		}
	}

	if t.crossesGuard {
		argExpr = fmt.Sprintf("memmove((char *)arg + %d, arg, sizeof(*arg) - %[1]d)", p.shiftIntoGuard(compat))
	}

	c.line("alarm(%d);", seconds)
	c.call(p.name, argExpr)
}

func (c *code) call(name, argExpr string) {
	c.line("result = syscall(SYS_ioctl, fd, %s, %s);", name, argExpr)
	c.line(`printf("%s: %%ld %%s\n", result, result == -1 ? strerror(errno) : "");`, name)
}

// printDifference adds code that prints the value that differs.
func (c *code) printDifference(d difference) {
	if d.getter != nil {
		c.line("")
		c.line("/*")
		c.line(" * Read the value back. abilab made this call from a native program. If the driver also mishandles")
		c.line(" * this ioctl for 32-bit callers, the two bugs may cancel out, and the value may look correct here.")
		c.line(" */")
		c.line("%s *answer = memset(memory, 0, SIZE);", cType(d.getter.argument))
		c.call(d.getter.name, "answer")
	}

	if d.field != nil && (d.getter == nil || d.field.block == 0) {
		path := d.field.path
		if d.getter != nil {
			path = strings.Replace(path, "arg", "answer", 1)
		}
		c.line(`printf("%s: %%lld\n", (long long)%s);`, d.field.name(), path)
	}
}
