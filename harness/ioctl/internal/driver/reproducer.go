package driver

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/report"
)

// saveReproducer writes the file for a broken ioctl, and removes an earlier run's for any other.
func (b *bench) saveReproducer(name string, caller uapi.Caller, f finding, preamble uapi.Preamble) (string, error) {
	// Each form of a macro with parameters has a file of its own.
	name = strings.NewReplacer("(", "-", ",", "-", ")", "").Replace(name)
	folder := b.Out + "/ioctl"
	if !strings.Contains(folder, "..") {
		folder = filepath.Clean(folder)
	}
	stem := fmt.Sprintf("%s/%s-%s", folder, name, caller)
	if err := removeReproducers(stem); err != nil || f.Verdict != uapi.Broken {
		return "", err
	}

	if _, err := report.MakeFolder(b.Out); err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	// The ".." of an #include starts from where the folder really is.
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
		return b.instructions(path, f) + "\n" + declarations(preamble, include, b.Device != "") + b.program(f)
	})
}

func (b *bench) instructions(path string, f finding) string {
	lines := []string{fmt.Sprintf("%s from %s: %s.", f.plan.name, f.plan.views[narrow].Caller, f.Evidence), "", "Compare what these print:"}
	for _, v := range f.plan.views {
		words := []string{"abilab", "exec", "--release", string(b.target.Release), "--arch", string(b.target.Arch), "--abi", string(v.Caller.ABI)}
		lines = append(lines, "    "+shellword.Quote(slices.Concat(words, b.ExecFlags, []string{"--", path})...))
	}
	// The evidence may quote the kernel, and the commands hold paths.
	return " *\n * " + strings.NewReplacer("*/", "* /", " \n", "\n").Replace(strings.Join(lines, "\n * ")) + "\n */"
}

func declarations(preamble uapi.Preamble, include func(uapi.File) string, opens bool) string {
	text := "#define _GNU_SOURCE\n" + preamble.Settings() + preamble.Prerequisites(include)
	if preamble.Companion != "" {
		text = setupSource(preamble, include)
	}
	if !preamble.CompanionHasHeader {
		text += include(preamble.Header)
	}
	text += preamble.Definers() + "\n"
	for _, name := range []string{"errno.h", "fcntl.h", "stdio.h", "string.h", "sys/mman.h", "sys/syscall.h", "unistd.h"} {
		// Some of the kernel's headers clash with fcntl.h.
		if name != "fcntl.h" || opens {
			text += "#include <" + name + ">\n"
		}
	}
	return text
}

// code is the body of a function.
type code struct{ strings.Builder }

func (c *code) line(text string) { c.WriteString(strings.TrimRight("\t"+text, "\t") + "\n") }

func (b *bench) program(f finding) string {
	p, c := f.plan, code{}
	c.line(fmt.Sprintf("char *memory = mmap((void *)%#x, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);", memoryStart))
	if p.guarded {
		c.line("/* A hole follows the argument. */")
		c.line(cType(p.argument) + " *arg = (void *)(memory + SIZE - sizeof(*arg));")
	} else {
		c.line(cType(p.argument) + " *arg = (void *)(memory + SIZE / 2);")
	}
	c.line("long result;")
	c.line("int fd = -1;")
	c.line("")
	c.line("mprotect(memory, SIZE, PROT_READ | PROT_WRITE);")
	c.line("setbuf(stdout, NULL);")
	open := fmt.Sprintf("for (int mode = O_RDWR; mode >= 0 && fd < 0; mode--)\n\t\tfd = open(%s, mode | O_NOCTTY | O_NONBLOCK);", strconv.Quote(b.Device))
	if b.Device != "" {
		c.line(open)
	}
	if c.assign(p.argument, p.links()); b.hasSetup {
		c.line(fmt.Sprintf("struct ioctl_call call = { %q, %s, %q, fd, arg };", p.name, p.name, b.Device))
		c.line("setup(&call);")
		if c.line("fd = call.fd;"); b.Device != "" {
			c.line(open)
		}
	}
	for _, t := range p.trials {
		c.trial(p, t, b.hasSetup, int(b.limit.Seconds())+1)
	}
	c.look(f.difference)
	return fmt.Sprintf("\nenum { SIZE = %#x };\n\nint main(void)\n{\n%s\treturn 0;\n}\n", memorySize, c.String())
}

// cType spells the argument's type so that each ABI gets its own.
func cType(a argument) string {
	switch v := a.views[native]; {
	case !a.typed():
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
		switch f := a.cells[i]; {
		case f.target != 0:
			c.line(fmt.Sprintf("%s = (void *)(memory + %#x);", f.path, values[i]-memoryStart))
		case f.block != 0 && !f.bitField && !strings.HasPrefix(f.path, "((unsigned char *)"):
			// What a pointer points at is often const.
			c.line(fmt.Sprintf("memcpy((void *)&%s, &(long long){ %s }, sizeof(%[1]s));", f.path, show(values[i])))
		default:
			c.line(fmt.Sprintf("%s = %s;", f.path, show(values[i])))
		}
	}
}

func (c *code) trial(p plan, t trial, hasSetup bool, seconds int) {
	c.line("")
	passed := "arg"
	switch {
	case t.byValue && t.given && hasSetup:
		passed = "call.argument == arg ? NULL : call.argument"
	case t.byValue:
		passed = fmt.Sprintf("%dL", t.value)
	case t.given && hasSetup:
		passed = "call.argument"
	case !t.given:
		c.line("memset(memory, 0, SIZE);")
		c.assign(p.argument, t.values)
	}
	if t.garbage {
		for _, hole := range p.views[narrow].Argument.Holes() {
			c.line(fmt.Sprintf("if (sizeof(long) == 4)\n\t\tmemset((char *)arg + %d, %#x, %d); /* padding */", hole.Offset, garbageByte, hole.Size))
		}
	}
	if t.short {
		passed = fmt.Sprintf("memmove((char *)arg + %d, arg, sizeof(*arg) - %[1]d)", p.overhang(narrow))
	}
	c.line(fmt.Sprintf("alarm(%d);", seconds))
	c.call(p.name, passed)
}

func (c *code) call(name, passed string) {
	c.line(fmt.Sprintf("result = syscall(SYS_ioctl, fd, %s, %s);", name, passed))
	c.line(fmt.Sprintf(`printf("%s: %%ld %%s\n", result, result == -1 ? strerror(errno) : "");`, name))
}

// look prints the value that differs.
func (c *code) look(d difference) {
	if d.getter != nil {
		c.line("")
		c.line("/* abilab made this call from a native program. If its layout differs too, it can hide the fault from a 32-bit one. */")
		c.line(cType(d.getter.argument) + " *answer = memset(memory, 0, SIZE);")
		c.call(d.getter.name, "answer")
	}
	if d.cell != nil && (d.getter == nil || d.cell.block == 0) {
		path := d.cell.path
		if d.getter != nil {
			path = strings.Replace(path, "arg", "answer", 1)
		}
		c.line(fmt.Sprintf(`printf("%s: %%lld\n", (long long)%s);`, d.cell.name(), path))
	}
}
