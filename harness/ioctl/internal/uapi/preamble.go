package uapi

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
)

// prerequisites are what headers take for granted. Each is tried only if those before it were not enough,
// since the libc's headers clash with some of the kernel's.
var prerequisites = []string{
	"#include <features.h>\n#include <stddef.h>\n#include <linux/ioctl.h>\n#include <linux/types.h>\n",
	"#include <limits.h>\n#include <stdbool.h>\n#include <stdint.h>\n#include <sys/socket.h>\n#include <sys/time.h>\n#include <sys/types.h>\n#include <time.h>\n",
	"#include <netinet/in.h>\n#include <linux/if.h>\n#include <linux/if_ether.h>\n#include <linux/limits.h>\n",
	"typedef __u8 u8;\ntypedef __u16 u16;\ntypedef __u32 u32;\ntypedef __u64 u64;\ntypedef __s8 s8;\ntypedef __s16 s16;\ntypedef __s32 s32;\ntypedef __s64 s64;\n",
}

// annotations do for a header from a kernel tree what headers_install would.
const annotations = "#define __user\n#define __force\n#define __packed __attribute__((packed))\n"

// Preamble is the C that comes before the use of a header's ioctls.
type Preamble struct {
	Sources
	timeBits int // 0 for the compiler's default
	// level counts the prerequisites beyond the first, and definers are headers that define what its macros use.
	level    int
	definers []File
}

// Settings returns the macros that must precede every #include.
func (p Preamble) Settings() string {
	var text strings.Builder
	for _, define := range p.defines {
		name, value, hasValue := strings.Cut(define, "=")
		if !hasValue {
			value = "1"
		}
		fmt.Fprintf(&text, "#define %s %s\n", name, value)
	}
	if p.timeBits != 0 {
		text.WriteString("#undef _TIME_BITS\n#undef _FILE_OFFSET_BITS\n")
	}
	if p.timeBits == 64 {
		text.WriteString("#define _TIME_BITS 64\n#define _FILE_OFFSET_BITS 64\n")
	}
	return text.String()
}

// Prerequisites returns what must precede the header. include spells an #include line.
func (p Preamble) Prerequisites(include func(File) string) string {
	text := prerequisites[0]
	if p.Header.isUsers() {
		text = annotations + text
	}
	for _, file := range p.includes {
		text += include(file)
	}
	return text + strings.Join(prerequisites[1:p.level+1], "")
}

// Definers returns the #include lines that must follow the header.
func (p Preamble) Definers() (text string) {
	for _, file := range p.definers {
		text += file.Include()
	}
	return text
}

// source includes the header, with a hook that comes after linux/ioctl.h and before any use of it.
func (p Preamble) source(hook string) string {
	return p.Settings() + p.Prerequisites(p.Include) + hook + p.Include(p.Header) + p.Definers()
}

// supplied names the headers that were added because something did not compile without them.
func (p Preamble) supplied() (names []string) {
	for _, match := range includeLine.FindAllStringSubmatch(strings.Join(prerequisites[1:p.level+1], "")+p.Definers(), -1) {
		names = append(names, match[2])
	}
	return names
}

var (
	definedName = regexp.MustCompile(`(?m)^(?:(struct \w+)\s*\{|#define[ \t]+(\w+))`)
	missingName = regexp.MustCompile(`incomplete type '(struct \w+)'|'(\w+)' undeclared`)
)

// indexNames guesses which of the kernel's headers defines each struct and macro. The compiler has the last word.
func indexNames(systemDirs []string) map[string][]File {
	index := map[string][]File{}
	for _, dir := range systemDirs {
		for _, pattern := range []string{"linux/*.h", "linux/*/*.h", "asm-generic/*.h"} {
			names, _ := fs.Glob(os.DirFS(dir), pattern)
			for _, name := range names {
				text, _ := fs.ReadFile(os.DirFS(dir), name) // what cannot be read is only not offered
				for _, match := range definedName.FindAllStringSubmatch(string(text), -1) {
					defined := match[1] + match[2]
					index[defined] = append(index[defined], File(strings.Replace(name, "asm-generic/", "asm/", 1)))
				}
			}
		}
	}
	return index
}

// withDefiners adds the headers that define what the compiler missed.
func (p Preamble) withDefiners(failures map[string]string, index func() map[string][]File) Preamble {
	p.definers = slices.Clone(p.definers)
	for _, message := range failures {
		if match := missingName.FindStringSubmatch(message); match != nil {
			if found := index()[match[1]+match[2]]; len(found) == 1 && found[0] != p.Header {
				p.definers = append(p.definers, found[0])
			}
		}
	}
	slices.SortFunc(p.definers, cmp.Compare)
	p.definers = slices.Compact(p.definers)
	return p
}
