package uapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// prerequisites are declarations that headers often use without including them. Each is added only if the earlier ones
// were not enough, because the libc's headers conflict with some of the kernel's.
var prerequisites = []string{
	"#include <features.h>\n#include <stddef.h>\n#include <linux/ioctl.h>\n#include <linux/types.h>\n",
	"#include <limits.h>\n#include <stdbool.h>\n#include <stdint.h>\n" +
		"#include <sys/socket.h>\n#include <sys/time.h>\n#include <sys/types.h>\n#include <time.h>\n",
	"#include <netinet/in.h>\n#include <linux/if.h>\n#include <linux/if_ether.h>\n#include <linux/limits.h>\n",
	"typedef __u8 u8;\ntypedef __u16 u16;\ntypedef __u32 u32;\ntypedef __u64 u64;\n" +
		"typedef __s8 s8;\ntypedef __s16 s16;\ntypedef __s32 s32;\ntypedef __s64 s64;\n",
}

// annotations defines the macros that headers_install would remove from a header in a kernel tree.
const annotations = "#define __user\n#define __force\n#define __packed __attribute__((packed))\n"

// Preamble is the #define and #include lines that a C file needs before it can use a header's ioctls.
type Preamble struct {
	Sources
	timeBits int // 0 for the compiler's default
	// lastPrerequisite is the index of the last entry of prerequisites that is in use. extraHeaders define the names
	// that the header's macros use.
	lastPrerequisite int
	extraHeaders     []File
	// typeHeaders define the types that knownHeaders gives for the ioctls.
	typeHeaders []File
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

// Prerequisites returns the code that must precede the header. include formats an #include line.
func (p Preamble) Prerequisites(include func(File) string) string {
	text := prerequisites[0]
	if p.Header.isUserFile() {
		text = annotations + text
	}

	for _, file := range p.includes {
		text += include(file)
	}
	if p.Header.isXenHeader() {
		text += xenTypes
	}
	return text + strings.Join(prerequisites[1:p.lastPrerequisite+1], "")
}

// ExtraIncludes returns the #include lines that must follow the header.
func (p Preamble) ExtraIncludes() (text string) {
	for _, file := range slices.Concat(p.typeHeaders, p.extraHeaders) {
		if guard := conflictingGuards[file]; guard != "" {
			text += "#ifndef " + guard + "\n" + file.Include() + "#endif\n"
		} else {
			text += file.Include()
		}
	}
	return text
}

// conflictingGuards has, for a header, the include guard of another header that defines the same structs. A --setup
// file may have included the other header already.
var conflictingGuards = map[File]string{
	"asm/termbits.h": "_TERMIOS_H", "net/route.h": "_LINUX_ROUTE_H", "net/if_arp.h": "_LINUX_IF_ARP_H",
}

// addTypeHeaders adds those of the files that the release has, and reports whether any is new.
func (p *Preamble) addTypeHeaders(files []File) (added bool) {
	for _, file := range files {
		if !slices.Contains(p.typeHeaders, file) && findIn(p.systemDirs, string(file)) != "" {
			p.typeHeaders, added = append(slices.Clip(p.typeHeaders), file), true
		}
	}
	return added
}

// source returns C code that includes the header. beforeHeader is code to insert after linux/ioctl.h.
func (p Preamble) source(beforeHeader string) string {
	return p.Settings() + p.Prerequisites(p.Include) + beforeHeader + p.Include(p.Header) + p.ExtraIncludes()
}

// addedHeaders names the headers that were added because something did not compile without them.
func (p Preamble) addedHeaders() (names []string) {
	p.typeHeaders = nil // the header itself does not need them
	added := strings.Join(prerequisites[1:p.lastPrerequisite+1], "") + p.ExtraIncludes()
	for _, match := range includeLine.FindAllStringSubmatch(added, -1) {
		names = append(names, match[2])
	}
	return names
}

var (
	definedName = regexp.MustCompile(`(?m)^(?:(struct \w+)\s*\{|#define[ \t]+(\w+))`)
	missingName = regexp.MustCompile(`incomplete type '(struct \w+)'|'(\w+)' undeclared`)
)

// indexNames guesses which kernel header defines each struct and macro. A wrong guess is harmless, because
// readWithPrerequisites keeps the added headers only if they reduce the compile errors.
func indexNames(systemDirs []string) map[string][]File {
	index := map[string][]File{}
	for _, dir := range systemDirs {
		for _, pattern := range []string{"linux/*.h", "linux/*/*.h", "asm-generic/*.h"} {
			for _, name := range hostpath.Glob(dir, pattern) {
				text := textfile.ReadOrEmpty(dir + "/" + name) // an unreadable header is left out of the index
				for _, match := range definedName.FindAllStringSubmatch(text, -1) {
					cName := match[1] + match[2]
					index[cName] = append(index[cName], File(strings.Replace(name, "asm-generic/", "asm/", 1)))
				}
			}
		}
	}
	return index
}

// withExtraHeaders adds the headers that define the names that the compiler reported as missing.
func (p Preamble) withExtraHeaders(failures map[string]string, index func() map[string][]File) Preamble {
	p.extraHeaders = slices.Clone(p.extraHeaders)
	for _, message := range failures {
		if match := missingName.FindStringSubmatch(message); match != nil {
			if found := index()[match[1]+match[2]]; len(found) == 1 && found[0] != p.Header {
				p.extraHeaders = append(p.extraHeaders, found[0])
			}
		}
	}

	p.extraHeaders = strutil.SortedSet(p.extraHeaders)
	return p
}
