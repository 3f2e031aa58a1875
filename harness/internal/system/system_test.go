package system_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/target"
)

// board is a valid system file, for a board that is reached with ssh.
const board = `format = 1
arch = "arm64"
libcs = ["mine"]
offers = ["posix"]

[compile]
command = ["bin/cc"]
errno = "__errno"

[run]
command = ["ssh", "board"]
prepare = '''
true
'''
`

func TestParseErrorsGiveTheLineNumber(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{"errno =", "erno =", "board.toml:8: unknown key compile.erno"},
		{"[run]", "[ran]", "board.toml:10: unknown key ran"},
		{"format = 1", "format = 2\nnovelty = 3", "board.toml:1: it has format 2"},
		{"format = 1", "", "board.toml:1: format must be given"},
		{`"arm64"`, `"mips"`, `board.toml:2: arch: unknown arch "mips"`},
		{`"arm64"`, `"arm64`, "board.toml:2: "},
		{`arch = "arm64"`, `arch = "arm64"` + "\nabi = 'x32'", "board.toml:3: abi is not one"},
		{`["bin/cc"]`, `"cc -O2"`, "board.toml:7: compile.command: incompatible types"},
		{`["bin/cc"]`, `[]`, "board.toml:7: compile.command is empty"},
		{`["bin/cc"]`, `["{built}/cc"]`, "debian.setup must be given"},
		{`["ssh", "board"]`, `[]`, "board.toml:11: run.command is empty"},
		{`"__errno"`, `"a b"`, "board.toml:8: compile.errno must be"},
		{`["posix"]`, `["psix"]`, "board.toml:4: offers takes only cancel,"},
		{`["posix"]`, `["linux"]`, "board.toml:4: offers can have linux only in a guest"},
		{`["posix"]`, `["dlopen"]`, "expect.libc_file must be given"},
		{`["mine"]`, `["a/b"]`, "board.toml:3: libcs must name"},
		{"[run]", "[run]\nmachine = 'virt'", "board.toml:11: run.machine is for a guest"},
		{"[run]", "[run]\nremote = false", "board.toml:11: run.remote cannot be false"},
		{"[run]", "[expect]\nerrno_home = ''\n[run]", "board.toml:11: expect.errno_home must be"},
		{"[run]", "[run]\nfolder = 'tmp'", "board.toml:11: run.folder must be an absolute path"},
		{"[run]", "[expect]\nrefusal = 'no'\n[run]", "board.toml:11: expect.refusal would never be checked"},
		{`["posix"]`, "['dlopen', 'tls']\nexpect = { refusal = 'no', reserve_bytes = 0 }",
			"board.toml:5: expect.refusal would never be checked"},
		{`["posix"]`, "['posix', 'dlopen', 'tls']\nexpect.refusal = 'no'",
			"board.toml:5: expect.refusal needs reserve_bytes"},
		{`command = ["bin/cc"]`, `flags = ["-I{here}/include"]`,
			"board.toml:6: compile.command must be given, as {here} is used"},
		{"format = 1", "format = 1\nname = 'Trixie'", "board.toml:2: name is the name of a Debian release"},
	} {
		_, err := system.Parse(strings.Replace(board, c.old, c.replacement, 1), "board.toml", "/here")
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, want %q", c.replacement, err, c.want)
		}
	}
}

func TestGuestKeysAreValidated(t *testing.T) {
	const guest = "format = 1\narch = 'arm64'\nlibcs = ['mine']\ncompile.link = ['-static']\n"
	for line, want := range map[string]string{
		`run.files = { "system/lib" = "lib" }`:                "run.files has system/lib, which must be",
		`run.files = { "/system/../proc" = "lib" }`:           "run.files has /system/../proc, which must be",
		`run.files = { "/dev/null" = "lib" }`:                 "run.files has /dev/null, which must be",
		`run.files = { "/a" = "" }`:                           "run.files names no file of the host for /a",
		`run = { command = ["env"], files = { "/a" = "a" } }`: "run.files is for a guest",
		`run.kernel_needs = ["ANON_VMA_NAME"]`:                "run.kernel_needs must list Kconfig options",
		`debian.source = "musl"`:                              "debian.source needs debian.setup",
		`debian = { source = "musl/woody", setup = "true" }`:  "debian.source must name a source package",
	} {
		NewWithT(t).Expect(system.Parse(guest+line, "a.toml", "/here")).Error().
			To(MatchError(HavePrefix("a.toml:5: " + want)))
	}

	NewWithT(t).Expect(system.Parse(guest+`run.kernel_needs = ["config_net=y"]`, "a.toml", "/here")).
		To(HaveField("Run.KernelNeeds", []string{"CONFIG_NET"}))
}

func TestCRLFByteOrderMarkAndAnyLetterCaseAreAccepted(t *testing.T) {
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "Board.TOML")
	windowsText := strings.NewReplacer("\n", "\r\n", "arm64", "AArch64", "posix", "POSIX", "mine", "Mine", "[run]",
		"[Run]").Replace(board)
	g.Expect(os.WriteFile(file, []byte("\xef\xbb\xbf"+windowsText), 0o644)).To(Succeed())
	s, err := system.Load(file)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(s.Run.Prepare).To(Equal("true\n"))
	g.Expect(s.RemoteShell()).To(BeTrue())
	g.Expect(s.HostCommand(s.Compile.Command)).To(Equal([]string{filepath.Join(filepath.Dir(file), "bin/cc")}))
	g.Expect(s.Targets()).To(HaveExactElements(And(HaveField("String()", "board/arm64/arm64/mine"),
		HaveField("System.Features", target.POSIX))))
}

func TestRemoteShellDetectsSSHAndADBAfterAWrapperCommand(t *testing.T) {
	for command, want := range map[string]bool{
		`["sshpass", "-e", "/usr/bin/ssh", "board"]`: true, `["/mnt/c/sdk/ADB.exe", "shell"]`: true,
		`["qemu-aarch64"]`: false, "['runner', '--over', 'ssh']\nremote = false": false,
	} {
		NewWithT(t).Expect(system.Parse(strings.Replace(board, `["ssh", "board"]`, command, 1), "board.toml", "/here")).
			To(HaveField("RemoteShell()", want), command)
	}
}

func TestSystemWithDebianLibcOffersAllDefaultFeatures(t *testing.T) {
	const text = "format = 1\narch = 'arm64'\nlibcs = ['glibc']\n"
	g := NewWithT(t)
	s, err := system.Parse(text, "cpu.toml", "/here")
	g.Expect(err).NotTo(HaveOccurred())
	for feature := target.POSIX; feature <= target.Windows; feature <<= 1 {
		g.Expect(s.Targets()[0].Offers(feature)).To(Equal(target.Target{}.Offers(feature)), "feature %#x", feature)
	}
	g.Expect(system.Parse(text+"offers = ['posix']", "cpu.toml", "/here")).Error().
		To(MatchError(HavePrefix("cpu.toml:4: offers needs a [compile] table")))
}

func TestBuiltInAndExampleFilesLoad(t *testing.T) {
	g := NewWithT(t)
	examples, err := filepath.Glob("../../../docs/systems/*.toml")
	g.Expect(examples, err).To(HaveLen(4))
	g.Expect(system.BuiltIn()).To(Equal([]string{"armv5", "bionic", "klibc", "uclibc-ng", "wine-msvcrt", "wine-ucrt"}))
	for _, nameOrPath := range append(examples, system.BuiltIn()...) {
		g.Expect(system.Load(nameOrPath)).To(HaveField("Targets()", Not(BeEmpty())))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(board)
	f.Add("compile.command = ['cc']\nrun = { command = ['adb'] }\n[[debian]]")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := system.Parse(text, "board.toml", "/here")
		if err != nil && !strings.HasPrefix(err.Error(), "board.toml:") {
			t.Fatalf("the error does not name the file: %v", err)
		} else if err != nil {
			return
		}
		for _, systemTarget := range s.Targets() {
			if strings.Count(systemTarget.String(), "/") != 3 {
				t.Fatalf("%q is not a valid target id", systemTarget)
			}
		}
	})
}
