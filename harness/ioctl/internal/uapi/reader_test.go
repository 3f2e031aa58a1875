package uapi_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/target"
)

func newReader(t *testing.T, provisioner *provision.Provisioner, abis ...string) *uapi.Reader {
	t.Helper()
	selected, err := target.Selection{ABI: strings.Join(abis, ",")}.Targets()
	if err == nil {
		selected, err = uapi.TargetsToCompare(selected)
	}
	if err != nil {
		t.Fatal(err)
	}

	reader, err := uapi.NewReader(t.Context(), selected, provisioner.Toolchain)
	if err != nil {
		t.Fatal(err)
	}
	return reader
}

func read(t *testing.T, reader *uapi.Reader, h uapi.Header) uapi.Report {
	t.Helper()
	r, err := reader.Read(t.Context(), h)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// summarize returns a line for each ioctl and problem: what differs, each caller's size, and the notes' topics.
func summarize(r uapi.Report) string {
	var text strings.Builder
	for _, ioctl := range r.Ioctls {
		fmt.Fprint(&text, ioctl.Name, " ", ioctl.Differs())
		for _, v := range ioctl.Views {
			fmt.Fprintf(&text, " %s=%d", v.Caller, v.Size())
		}
		for _, note := range ioctl.Notes() {
			fmt.Fprint(&text, " ", note.Topic)
		}
		text.WriteString("\n")
	}

	for _, p := range r.Problems {
		fmt.Fprintln(&text, "problem", p.Name, p.Callers)
	}
	return text.String()
}

func expectSummary(t *testing.T, r uapi.Report, want string) {
	t.Helper()
	if got := summarize(r); got != strings.TrimPrefix(want, "\n") {
		t.Errorf("got:\n%s\nwant:%s\nthe report:\n%s", got, want, r)
	}
}

func TestEachKindOfIoctlDefinitionIsRecognised(t *testing.T) {
	r := read(t, newReader(t, labtest.Open(t, toolbox.Auto)), uapi.Header{
		Name: "testdata/kinds.h", Arguments: []string{"PLAIN=long"},
	})

	expectSummary(t, r, `
NO_ARGUMENT [] amd64=0 i386=0 x32=0 arm64=0 armv7=0
WRAPPED [number layout] amd64=8 i386=4 x32=4 arm64=8 armv7=4
ALIAS [number layout] amd64=8 i386=4 x32=4 arm64=8 armv7=4
UNALIGNED [number layout] amd64=16 i386=12 x32=16 arm64=16 armv7=16 u64-alignment padding
ALIGNED [] amd64=16 i386=16 x32=16 arm64=16 armv7=16 padding
BITS [layout] amd64=8 i386=8 x32=8 arm64=8 armv7=8 same-number padding padding
POINTER [number layout] amd64=16 i386=12 x32=16 arm64=16 armv7=16 same-number pointer-as-size u64-alignment padding
NESTED [number layout] amd64=8 i386=4 x32=4 arm64=8 armv7=4 nested-pointer
TIMEVAL [number layout] amd64=16 i386=8 i386-time64=16 x32=16 arm64=16 armv7=16 armv7-time32=8
RAW_IOC [number layout] amd64=8 i386=4 x32=4 arm64=8 armv7=4
TEXT(8) [] amd64=8 i386=8 x32=8 arm64=8 armv7=8
OTHER_STRUCT [] amd64=32 i386=32 x32=32 arm64=32 armv7=32
OTHER_MAGIC [] amd64=0 i386=0 x32=0 arm64=0 armv7=0
CAST [] amd64=2 i386=2 x32=2 arm64=2 armv7=2
ENUMERATED [] amd64=2 i386=2 x32=2 arm64=2 armv7=2
ENUMERATED_CAST [] amd64=2 i386=2 x32=2 arm64=2 armv7=2
PLAIN [layout] amd64=8 i386=4 x32=4 arm64=8 armv7=4 same-number
ARM_ONLY [number] armv7=0 undefined
problem MISSPELT [amd64 i386 x32 arm64 armv7]
problem TRANSPOSED [amd64 i386 x32 arm64 armv7]
problem UNCLOSED [amd64 i386 x32 arm64 armv7]
problem VARIABLE [amd64 i386 x32 arm64 armv7]
`)

	if !slices.Contains(r.Supplied, "linux/fiemap.h") || !slices.Contains(r.Supplied, "sys/time.h") {
		t.Errorf("supplied %v", r.Supplied)
	}
}

func TestIoctlNumbersMatchGoSysUnix(t *testing.T) {
	host, err := target.Host()
	if err != nil {
		t.Fatal(err)
	}

	reader := newReader(t, labtest.Open(t, toolbox.Auto), string(host.Info().ABIs[1]))
	for header, want := range map[string]map[string]uapi.Number{
		"linux/rtc.h":  {"RTC_IRQP_READ": unix.RTC_IRQP_READ, "RTC_WKALM_SET": unix.RTC_WKALM_SET},
		"linux/loop.h": {"LOOP_SET_STATUS64": unix.LOOP_SET_STATUS64},
		"asm/ioctls.h": {"TCGETS": unix.TCGETS, "TCGETS2": unix.TCGETS2},
	} {
		for _, ioctl := range read(t, reader, uapi.Header{Name: header}).Ioctls {
			if v, _ := ioctl.View(uapi.Caller{ABI: host.Native()}); v.Number == want[ioctl.Name] {
				delete(want, ioctl.Name)
			}
		}
		if len(want) > 0 {
			t.Errorf("%s lacks %v", header, want)
		}
	}
}

func TestHeadersWithCRLFOrInUTF16AreRead(t *testing.T) {
	reader, dir := newReader(t, labtest.Open(t, toolbox.Auto), "i386"), filepath.Join(t.TempDir(), "my headers")
	toUTF16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}

	toBOMAndCRLF := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for _, encode := range []func(string) string{strings.Clone, toBOMAndCRLF, toUTF16} {
		for name, text := range map[string]string{
			"top.h": "#include \"parts/types.h\"\n#include <more.h>\n" +
				"#define FIRST \\\n\t_IOR(MAGIC, 1, struct pair)\n",
			"parts/types.h":     "struct pair { word a; WIDE b; void __user *c[0]; };\n",
			"elsewhere/more.h":  "#define SECOND _IO(MAGIC, 2)\n",
			"elsewhere/first.h": "typedef short word;\n#define NOT_OURS _IO(1, 1)\n",
		} {
			if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(dir, name), []byte(encode(text)), 0o644); err != nil {
				t.Fatal(err)
			}
		}

		expectSummary(t, read(t, reader, uapi.Header{
			Name: filepath.Join(dir, "top.h"), IncludeDirs: []string{filepath.Join(dir, "elsewhere")},
			Defines: []string{"MAGIC", "WIDE=long"}, Includes: []string{"first.h"},
		}), `
SECOND [] amd64=0 i386=0
FIRST [number layout] amd64=16 i386=8 nested-pointer padding padding
`)
	}
}

func TestIncludeByMacroAndHasIncludeFindTheUsersFiles(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"top.h": "#define PART <part.h>\n#include PART\n#include <linux/rtc.h>\n" +
			"#if __has_include(\"wide.h\")\n#define WIDE _IOR(1, 2, long)\n#endif\n",
		"wide.h":              "",
		"include/part.h":      "#define PART_OF_IT _IO(1, 1)\n",
		"include/linux/rtc.h": "#define NOT_OURS _IO(1, 3)\n",
	} {
		path := filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}

	reader := newReader(t, labtest.Open(t, toolbox.Auto), "i386")
	expectSummary(t, read(t, reader, uapi.Header{Name: dir + "/top.h", IncludeDirs: []string{dir + "/include"}}), `
PART_OF_IT [] amd64=0 i386=0
WIDE [number layout] amd64=8 i386=4
`)
}

func TestKernelHeadersGetTheirTypesFromTheArgumentFiles(t *testing.T) {
	reader := newReader(t, labtest.Open(t, toolbox.Auto), "i386")
	for header, want := range map[string]string{
		"asm-generic/ioctls.h": `
TCGETS [] amd64=36 i386=36
TIOCGSERIAL [layout] amd64=72 i386=60
TIOCSIG [] amd64=0 i386=0`,
		"linux/sockios.h": `
SIOCGSTAMP [number layout] amd64=16 i386=8 i386-time64=16
SIOCGIFMTU [layout] amd64=40 i386=32`,
		"linux/fs.h":    "\nFS_IOC_GETFLAGS [number] amd64=4 i386=4",
		"scsi/sg.h":     "\nSG_IO [layout] amd64=88 i386=64",
		"xen/privcmd.h": "\nIOCTL_PRIVCMD_MMAPBATCH [number layout] amd64=24 i386=20",
	} {
		r := read(t, reader, uapi.Header{Name: header})
		for line := range strings.Lines(want[1:]) {
			if got := summarize(r); !strings.Contains(got, strings.TrimSpace(line)) || len(r.Problems) > 0 {
				t.Errorf("%s lacks %q, or has a problem:\n%s", header, line, got)
			}
		}

		for _, ioctl := range r.Ioctls {
			if ioctl.Views[0].Argument == nil {
				t.Errorf("%s of %s has no type", ioctl.Name, header)
			}
		}
	}
}

func TestKernelHeadersGetTheirUnionMembersFromTheArgumentFiles(t *testing.T) {
	reader := newReader(t, labtest.Open(t, toolbox.Auto), "i386")
	selected, err := read(t, reader, uapi.Header{Name: "linux/sockios.h"}).Select([]string{"SIOCGIFMTU"})
	if err != nil {
		t.Fatal(err)
	}

	if got := selected.Ioctls[0].Views[0].Usage.UnionMembers; strings.Join(got, " ") != "ifru_mtu" {
		t.Errorf("SIOCGIFMTU uses %q", got)
	}
}

func TestPlainNumbersAndWrappersInAUsersHeader(t *testing.T) {
	reader := newReader(t, labtest.Open(t, toolbox.Auto), "i386")
	expectSummary(t, read(t, reader, uapi.Header{Name: "testdata/plain.h"}), `
I2C_RETRIES [] amd64=0 i386=0
I2C_TIMEOUT [] amd64=0 i386=0
I2C_SLAVE [] amd64=0 i386=0
I2C_FUNCS [layout] amd64=8 i386=4 same-number
I2C_PEC [] amd64=0 i386=0
I2C_NEWER [] amd64=0 i386=0
MY_IOCTL_OLD [] amd64=0 i386=0
MY_PRIVATE [] amd64=0 i386=0
MY_CHANNEL(8) [] amd64=4 i386=4
`)
}
