package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/report"
)

// Runner runs existing tests (the user's, kselftests and glibc's) in QEMU guests.
type Runner struct {
	FindLibraries guestexec.LibraryFinder

	listings map[Folder]*listing
}

// preparedTest is a test that has been read or compiled, with the files that it needs.
type preparedTest struct {
	Test
	exe   executable
	files []qemu.TreeFile
	// note tells the user if some files were not copied into the guest.
	note    string
	command guestexec.Command
	// parallel is set if the guest's CPUs must run in parallel.
	parallel bool
	// isProgram is set if the test is an ELF program that is run directly, so abilab must install its libraries.
	isProgram bool
}

func (r *Runner) run(a *session.Attempt, test Test) {
	if test.SkipReason != "" {
		abort(report.Skip, test.SkipReason)
	} else if test.BuildError != "" {
		session.Must(errors.New(test.BuildError))
	}
	requireKernelOptions(a)

	t, err := r.prepare(a, test)
	session.Must(err)

	a.Setup.ExternalTests, a.Setup.Dir, a.Setup.Boot.Parallel = true, t.dir(), t.parallel
	a.StartGuest = func(boot provision.Boot) (backend.Instance, error) {
		return t.command.StartForTests(a.Context, a.Provisioner, boot, a.Console)
	}

	a.RunSetupStep(func(ctx context.Context, guest backend.Instance) error {
		return t.install(ctx, a, guest.(*qemu.VM))
	})

	result := t.execute(a)
	result.notes = t.note
	if missing := a.Kernel().Config.Lacks(test.KernelOptions...); len(missing) > 0 {
		result.notes += "\n(its config file asks for options that the kernel lacks: " +
			strings.Join(missing, ", ") + ")"
	}
	judge(a, test, result)
}

func (r *Runner) prepare(a *session.Attempt, test Test) (t *preparedTest, err error) {
	t = &preparedTest{Test: test}
	t.command = guestexec.Command{Target: a.Target, Env: test.Env, FindLibraries: r.FindLibraries}
	if t.exe, err = executableOf(a, test); err != nil {
		return nil, err
	}
	if t.files, t.note, err = r.filesFor(test, t.exe); err != nil {
		return nil, err
	}

	t.parallel = a.Settings.Repeat > 1 || t.exe.mayUseThreads()
	if t.isProgram = t.exe.interpreter == nil && test.Command == nil; t.isProgram {
		t.command.Program, err = guestexec.ParseProgram([]string{t.exe.HostPath})
	}
	return t, err
}

// requireKernelOptions skips a test if the kernel cannot run programs of the target's ABI.
func requireKernelOptions(a *session.Attempt) {
	if missing := a.Kernel().Config.Lacks(a.Target.KernelOptions()...); len(missing) > 0 {
		abort(report.Skip, fmt.Sprintf("kernel %s was built without %s", a.Kernel().Name, strings.Join(missing, ", ")))
	}
}

// install copies a test's files and libraries into the guest, unless they are already there.
func (t *preparedTest) install(ctx context.Context, a *session.Attempt, vm *qemu.VM) error {
	if err := vm.CopyTree(ctx, t.files); err != nil || !t.isProgram {
		return err
	}

	libc, err := a.Provisioner.Libc(ctx, a.Target)
	if err != nil {
		return err
	}

	command := t.command
	command.Env = []string{"LD_LIBRARY_PATH=" + strings.Join(t.LibraryDirs, ":")}
	return command.InstallLibraries(ctx, vm, libc)
}

// dir returns the test's working folder in the guest.
func (t *preparedTest) dir() string { return cmp.Or(t.Dir, path.Dir(t.exe.Path)) }

// program says how to start the test, and where its output and its crashes go.
func (t *preparedTest) program(out *output, crashes *backend.Crashes) backend.Program {
	args := t.Command
	if args == nil {
		args = []string{t.exe.Path}
	}

	// A script, a kselftest and glibc's test driver all do the work of the test in a child process.
	crashes.IncludeChildren = !t.isProgram || t.Convention == Kselftest
	return backend.Program{
		Args: args, Env: t.command.Environment(), Dir: t.dir(),
		Stdout: out.stdoutWriter(), Stderr: out, Crashes: crashes,
	}
}

// execute runs a test whose files are already in the guest.
func (t *preparedTest) execute(a *session.Attempt) (result testResult) {
	var out output
	program := t.program(&out, &a.Crashes)
	program.Check, program.Limit = a.Check, cmp.Or(t.Timeout, a.Settings.Timeout)

	a.Setup.Commands = append(a.Setup.Commands, shellword.Quote(slices.Concat(t.Env, program.Args)...))
	result.status, result.err = a.Instance().Run(a.Context, program)

	out.log(a.Console)
	result.stdout, result.lastLines = out.stdout.String(), shorten(out.tail())
	if result.err = cmp.Or(t.exe.missingInterpreter(result), result.err); result.err == nil {
		result.err = a.Finish()
	}
	return result
}
