package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing/fstest"
	"time"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/memo"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/target"
)

// The guest's own timer ends a call that blocks. This much more is left to it before the guest is given up.
const grace = 10 * time.Second

// bench runs plans on one kernel, each in a fresh guest. It is safe for concurrent use.
type bench struct {
	Prover
	target   target.Target // the native one
	machine  qemu.Machine
	programs map[uapi.Caller][]byte
	limit    time.Duration // of one call, scaled

	seen memo.Map[transcript]
	boot atomic.Pointer[backend.BootLog]
}

func (p Prover) newBench(ctx context.Context, provisioner *provision.Provisioner, targets []target.Target, preambles map[uapi.Caller]uapi.Preamble) (*bench, error) {
	b := &bench{Prover: p, target: targets[0], programs: map[uapi.Caller][]byte{}}
	var err error
	if b.machine, err = Machine(ctx, provisioner, b.target); err != nil {
		return nil, err
	}
	b.limit = time.Duration(float64(p.Timeout) * b.machine.TimeoutFactor)
	for _, t := range targets {
		if lacking := b.machine.Kernel.Config.Lacks(t.KernelOptions()...); len(lacking) > 0 {
			return nil, fmt.Errorf("kernel %s cannot run %s programs: it was built without %s", b.machine.Kernel.Name, t.ABI, strings.Join(lacking, ", "))
		}
		for caller, preamble := range preambles {
			if caller.ABI != t.ABI {
				continue
			}
			if b.programs[caller], err = buildCaller(ctx, provisioner, t, preamble); err != nil {
				return nil, err
			}
		}
	}
	return b, nil
}

// Machine returns the machine that proofs run on. The user's modules are in its snapshot, since there are many restores.
func Machine(ctx context.Context, provisioner *provision.Provisioner, t target.Target) (qemu.Machine, error) {
	t.ABI = t.Arch.Native()
	m, err := provisioner.Machine(ctx, t, provision.Boot{})
	if err != nil {
		return m, err
	}
	modules, err := provisioner.UserModules(ctx, t, provision.Boot{})
	if len(modules) > 0 {
		m.BeforeSnapshotKey = kernel.ModulesKey(modules)
		m.BeforeSnapshot = func(ctx context.Context, vm *qemu.VM) error { return vm.Load(ctx, modules...) }
	}
	return m, err
}

func callHeader() string {
	text, _ := fs.ReadFile(fixtures.Prover, "prover/call.h") // it is embedded
	return string(text)
}

// buildCaller links statically, which starts fastest and needs no libc in the guest.
func buildCaller(ctx context.Context, provisioner *provision.Provisioner, t target.Target, preamble uapi.Preamble) ([]byte, error) {
	toolchain, err := provisioner.Toolchain(ctx, t)
	if err != nil {
		return nil, err
	}
	spec := build.Spec{Fixtures: fixtures.Prover, Source: "prover/caller.c", Name: "caller", Kind: build.StaticProgram}
	if preamble.Companion != "" {
		spec.Name, spec.Kind = "caller.o", build.Object
		object, err := toolchain.Build(ctx, spec)
		if err != nil {
			return nil, err
		}
		toolchain = preamble.Toolchain(toolchain)
		// The reference makes a setup.c without a setup() fail to link.
		text := setupSource(preamble, preamble.Include) + "void (*const abilab_setup)(struct ioctl_call *) = setup;\n"
		spec = build.Spec{
			Fixtures: fstest.MapFS{"setup.c": {Data: []byte(text)}}, Source: "setup.c", Name: "caller", Kind: build.StaticProgram,
			Plain: true, Headers: preamble.Headers, Libraries: []build.Artifact{object},
		}
	}
	program, err := toolchain.Build(ctx, spec)
	if refusal, refused := errors.AsType[*build.RefusedError](err); refused && preamble.Companion != "" {
		if strings.Contains(refusal.Output, "undefined reference to `setup'") {
			return nil, fmt.Errorf("%s must define void setup(struct ioctl_call *call)", preamble.Companion)
		}
		return nil, fmt.Errorf("%s does not build for %s:\n%s", preamble.Companion, t.ABI, strings.TrimSpace(uapi.HostPaths(refusal.Output)))
	} else if err != nil {
		return nil, err
	}
	return os.ReadFile(program.Path)
}

func setupSource(preamble uapi.Preamble, include func(uapi.File) string) string {
	return "#define _GNU_SOURCE\n" + preamble.Settings() + preamble.Prerequisites(include) + "\n" + callHeader() + include(preamble.Companion)
}

// transcript is what came out of a guest.
type transcript struct {
	output, trouble string
	faulted         bool
	// lost is the wall time that the host kept from the guest.
	lost time.Duration
}

// run makes one side go through a plan, in a guest of its own.
func (b *bench) run(ctx context.Context, p plan, on side) (run, error) {
	said, err := b.execute(ctx, p, on)
	return p.finish(on, said), err
}

// once is run, but shares its guest with all who ask for the same calls.
func (b *bench) once(ctx context.Context, p plan, on side) (run, error) {
	key := p.views[on].Caller.String() + p.script(on, b.limit) + p.readback(b.limit)
	said, err := b.seen.Get(key, func() (transcript, error) { return b.execute(ctx, p, on) })
	return p.finish(on, said), err
}

func (p plan) finish(on side, said transcript) run {
	r := p.parse(on, said.output)
	if r.trouble, r.faulted = said.trouble, said.faulted; !r.ready || len(r.calls) < len(p.trials) && !r.blocked() {
		r.trouble = cmp.Or(r.trouble, "the caller ended early")
	}
	return r
}

// execute returns an error only if our own tools failed. What the guest did wrong is trouble.
func (b *bench) execute(ctx context.Context, p plan, on side) (transcript, error) {
	return untilFair(b.limit, func(limit time.Duration) (transcript, error) { return b.attempt(ctx, p, on, limit) })
}

var blockedCall = regexp.MustCompile(`(?m)^call \S+ \S+ 1$`)

// untilFair repeats a run with a longer limit if a call ran out of time that the guest did not get.
// The guest's timer goes by the wall clock.
func untilFair(wanted time.Duration, attempt func(limit time.Duration) (transcript, error)) (transcript, error) {
	const attempts, growth, unmeasurable = 5, 4, 250 * time.Millisecond

	limit := wanted
	for range attempts {
		said, err := attempt(limit)
		fair := limit-said.lost >= wanted/2 || said.lost < unmeasurable
		if err != nil || fair || !blockedCall.MatchString(said.output) {
			return said, err
		}
		limit = min(wanted+2*said.lost, growth*max(limit, unmeasurable))
	}
	return transcript{}, errors.New("the host is too busy to tell whether an ioctl blocks: run again")
}

func (b *bench) attempt(ctx context.Context, p plan, on side, limit time.Duration) (said transcript, err error) {
	vm, err := b.machine.Start(ctx, io.Discard)
	if err != nil {
		return said, err
	}
	defer vm.Close()
	b.boot.Store(new(vm.BootLog()))

	const program = guestFolder + "caller"
	files := map[string][]byte{program: b.programs[p.views[on].Caller], scriptFile: []byte(p.script(on, limit))}
	if len(p.getters) > 0 {
		files[readbackCaller], files[readbackScript] = b.programs[p.views[native].Caller], []byte(p.readback(limit))
	}
	for name, content := range files {
		if err := vm.Put(ctx, name, 0o755, content); err != nil {
			return said, err
		}
	}
	reported, complaints := &backend.FirstBytes{Limit: maxReportBytes}, &backend.FirstBytes{Limit: maxComplaintBytes}
	started, got := time.Now(), vm.Time().Got
	status, err := vm.Run(ctx, backend.Program{
		Args: []string{program, scriptFile, b.Device}, Dir: "/tmp", Stdout: reported, Stderr: complaints,
		Limit: time.Duration(len(p.trials))*time.Duration(float64(limit)/b.machine.TimeoutFactor) + grace,
	})
	said.output, said.lost = reported.String(), time.Since(started)-(vm.Time().Got-got)
	if fault, isFault := errors.AsType[*backend.Fault](err); isFault {
		said.trouble, _, _ = strings.Cut(strings.ReplaceAll(fault.Summary, program, "the test"), "\n")
		said.faulted, err = true, nil
	} else if err == nil && status.Code() != 0 {
		said.trouble = strings.TrimSuffix(fmt.Sprintf("the caller ended with %s: %s", status, strings.Join(strings.Fields(complaints.String()), " ")), ": ")
	}
	return said, err
}

const maxReportBytes, maxComplaintBytes = 64 << 20, 400
