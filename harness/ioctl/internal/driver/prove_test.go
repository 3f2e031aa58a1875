package driver_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/driver"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	fixtures = "../../../../fixtures/compat/"
	// These tests share the host with other tests, so their timeouts are longer.
	timeoutFactor = 3
)

// ioctlCommand is the input of one run of abilab ioctl. Its lists are comma-separated.
type ioctlCommand struct {
	header, modules, device, setup, only string
	arguments                            []string
	release, abis                        string
}

// ioctlResult is a finished run.
type ioctlResult struct {
	uapi.Report
	provisioner *provision.Provisioner
	targets     []target.Target
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func splitCommas(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

func (s ioctlCommand) prove(t *testing.T) ioctlResult {
	t.Helper()
	options, display := must(provision.NewOptions("", "", ""))(t), progress.Writer(io.Discard)
	options.Modules, options.TimeoutFactor = must(provision.LocateModules(splitCommas(s.modules)))(t), timeoutFactor
	options.Poison = true
	provisioner := must(provision.Open(t.Context(), options, display))(t)
	t.Cleanup(func() {
		if err := provisioner.Close(); err != nil {
			t.Error(err)
		}
	})

	targets := must(uapi.TargetsToCompare(must(target.Selection{Release: s.release, ABI: s.abis}.Targets())(t)))(t)
	reader := must(uapi.NewReader(t.Context(), targets, provisioner.Toolchain))(t)
	fullReport := must(reader.Read(t.Context(),
		uapi.Header{Name: s.header, SetupFile: s.setup, Arguments: s.arguments, TypesFromComments: true}))(t)
	selected := must(fullReport.Select(splitCommas(s.only)))(t)
	prover := driver.Prover{Targets: targets, Device: s.device, Timeout: driver.DefaultTimeout / 2, Out: t.TempDir()}
	if err := prover.Prove(t.Context(), provisioner, display, fullReport, selected.Ioctls); err != nil {
		t.Fatal(err)
	}
	return ioctlResult{selected, provisioner, targets}
}

// forEachVerdict calls visit for each ioctl and 32-bit ABI that has a verdict.
func (p ioctlResult) forEachVerdict(visit func(name string, v uapi.View)) {
	for _, ioctl := range p.Ioctls {
		for _, v := range ioctl.Views {
			if v.Proof != nil {
				visit(ioctl.Name, v)
			}
		}
	}
}

// verdicts has the expected proofs, each as "verdict: part of the evidence". The most specific key applies: "IOCTL_NAME
// caller", then "IOCTL_NAME", then "*".
type verdicts map[string]string

// expect compares each proof with want. For a broken ioctl, it also checks that the reproducer shows a difference.
func (p ioctlResult) expect(t *testing.T, want verdicts) {
	t.Helper()
	usedKeys := map[string]bool{}
	p.forEachVerdict(func(name string, v uapi.View) {
		got, key := string(v.Proof.Verdict)+": "+v.Proof.Evidence, "*"
		for _, specificKey := range []string{name, name + " " + v.Caller.String()} {
			if want[specificKey] != "" {
				key = specificKey
			}
		}

		t.Logf("%s %s: %s", name, v.Caller, got)
		verdict, wantEvidence, _ := strings.Cut(want[key], ": ")
		usedKeys[key] = true
		if !strings.Contains(verdict, string(v.Proof.Verdict)) || !strings.Contains(got, wantEvidence) {
			t.Errorf("%s %s should be %s", name, v.Caller, want[key])
		}
		if v.Proof.Verdict == uapi.Broken {
			p.checkReproducer(t, v)
		}
	})

	for key := range want {
		if !usedKeys[key] {
			t.Errorf("%s has no proof", key)
		}
	}
}

func (p ioctlResult) checkReproducer(t *testing.T, v uapi.View) {
	t.Helper()
	nativeOutput, compatOutput := p.reproduce(t, v, v.Caller.Native().ABI), p.reproduce(t, v, v.Caller.ABI)
	t.Logf("its reproducer prints %q natively, and %q", nativeOutput, compatOutput)
	if nativeOutput == compatOutput || nativeOutput == "" {
		source, _ := os.ReadFile(v.Proof.Reproducer)
		t.Errorf("the reproducer shows no difference:\n%s", source)
	}
}

// reproduce runs a reproducer as abilab exec does.
func (p ioctlResult) reproduce(t *testing.T, v uapi.View, abi target.ABI) string {
	t.Helper()
	ctx, on := t.Context(), p.targets[0]
	on.Arch, on.ABI = v.Caller.Kernel(), abi
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}

	toolchain, err := p.provisioner.Toolchain(ctx, on)
	check(err)
	program, err := toolchain.Build(ctx, build.Spec{
		Fixtures: os.DirFS("/"), Source: filepath.Clean(v.Proof.Reproducer)[1:],
		Name: "reproducer", Kind: build.StaticProgram, CompilerDefaults: true,
	})

	check(err)
	machine, err := driver.Machine(ctx, p.provisioner, on)
	check(err)
	vm, err := machine.Start(ctx, io.Discard)
	check(err)
	defer vm.Close()

	check(vm.Copy(ctx, "/reproducer", program.Path))
	var output bytes.Buffer
	status, _ := vm.Run(ctx, backend.Program{
		Args: []string{"/reproducer"}, Dir: "/tmp",
		Limit: 10 * driver.DefaultTimeout, Stdout: &output, Stderr: &output,
	})

	if status.Code() != 0 {
		output.WriteString(status.String())
	}
	return output.String()
}

// ledger returns a command for one of the devices of the test driver fixtures/compat/drivers/ledger.c.
func ledger(device, only, abis string) ioctlCommand {
	return ioctlCommand{
		header: fixtures + "ledger.h", modules: fixtures + "drivers/ledger.c",
		device: "/dev/ledger_" + device, only: only, abis: abis,
	}
}

func TestCorrectDriverIsTranslated(t *testing.T) {
	ledger("correct", "*_SET_SPAN,*_GET_ENTRY,*_CLOCK,*_SYNC,*_CRASH", "armv7").prove(t).expect(t, verdicts{
		"LEDGER_SET_SPAN": "translated: read back: length",
		"LEDGER_CRASH":    "inconclusive: even for a native caller", "*": "translated",
	})
}

func TestSameNumberWithAnotherLayoutIsBroken(t *testing.T) {
	ledger("not_translated", "*_SET_SPAN", "armv7").prove(t).expect(t, verdicts{"*": "broken: receives different data"})
}

func TestDriverThatAlwaysSucceedsIsNotReportedAsTranslated(t *testing.T) {
	ledger("always_succeeds", "*_GET_RATE,*_SYNC", "armv7").prove(t).expect(t, verdicts{
		"LEDGER_GET_RATE": "broken: is 1000 for a native caller", "LEDGER_SYNC": "inconclusive: does not exist",
	})
}

func TestDifferenceThatTheSetupCausesIsNotBlamedOnTheIoctl(t *testing.T) {
	command := ledger("correct", "*_GET_ENTRY", "armv7")
	command.setup = "testdata/abi_dependent_setup.c"
	command.prove(t).expect(t, verdicts{"*": "inconclusive: after the 32-bit program's setup"})
}

func TestValuesThatAreNotWidenedAreBroken(t *testing.T) {
	ioctlCommand{
		header: "testdata/widening.h", modules: "testdata/widening.c", device: "/dev/widening", abis: "armv7",
	}.prove(t).expect(t, verdicts{
		"LIMIT_SET": "broken: bytes = ULONG_MAX", "LEVEL_ADD": "broken: LEVEL_GET",
		"PAGES_ALLOC": "broken: pages = 0x", "*": "translated",
	})
}

// kinds returns a command for one of the devices of the test driver testdata/kinds.c.
func kinds(device, only, abis string) ioctlCommand {
	return ioctlCommand{
		header: "testdata/kinds.h", modules: "testdata/kinds.c", device: "/dev/kinds_" + device, only: only, abis: abis,
	}
}

func TestLeakAndWrongCapabilityAreBroken(t *testing.T) {
	kinds("buggy", "STACK_GET,ADMIN_RESET", "armv7").prove(t).expect(t, verdicts{
		"STACK_GET": "broken: the padding after state", "ADMIN_RESET": "broken: root without CAP_SYS_",
	})
}

func TestSetterWithoutAGetterIsJudgedByItsStores(t *testing.T) {
	kinds("correct", "HIDDEN_SET", "armv7").prove(t).expect(t, verdicts{
		"*": "translated: stored in the same kernel memory: low, high",
	})
}

// arrays returns a command for one of the devices of the test driver testdata/arrays.c.
func arrays(device, only, abis string) ioctlCommand {
	return ioctlCommand{
		header: "testdata/arrays.h", modules: "testdata/arrays.c", device: "/dev/arrays_" + device,
		only: only, abis: abis,
	}
}

func TestLongestArrayAndWideUnionMemberAreTested(t *testing.T) {
	arrays("buggy", "XFER_RUN,TAGGED_SET", "armv7").prove(t).expect(t, verdicts{
		"XFER_RUN": "broken: nmsgs = 42", "TAGGED_SET": "broken: as_big",
	})
}
