package external

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/report"
)

// Runner runs tests in the guests of a session.
type Runner struct {
	FindLibraries guestexec.LibraryFinder

	listings map[Folder]*listing
}

// executable is the program or script of a test.
type executable struct {
	qemu.TreeFile
	// interpreter is what follows a script's "#!". It is empty for a program.
	interpreter []string
}

func (r *Runner) run(a *session.Attempt, test Test) {
	if test.SkipReason != "" {
		abort(report.Skip, test.SkipReason)
	} else if test.BuildError != "" {
		session.Must(errors.New(test.BuildError))
	}
	requireKernelOptions(a)

	exe, err := executableOf(a, test)
	session.Must(err)
	files, note, err := r.filesFor(test, exe)
	session.Must(err)

	command := guestexec.Command{Target: a.Target, Env: test.Env, FindLibraries: r.FindLibraries}
	a.Setup.ExternalTests, a.Setup.Dir = true, cmp.Or(test.Dir, path.Dir(exe.Path))
	a.Setup.Boot.Parallel = a.Settings.Repeat > 1 || exe.mayUseThreads()
	a.StartGuest = func(boot provision.Boot) (backend.Instance, error) {
		return command.StartForTests(a.Context, a.Provisioner, boot, a.Console)
	}

	a.Do(func(ctx context.Context, guest backend.Instance) error {
		return install(ctx, a, guest.(*qemu.VM), command, test, exe, files)
	})

	end := execute(a, test, exe, command.Environment())
	if missing := a.Kernel().Config.Lacks(test.KernelOptions...); len(missing) > 0 {
		note += "\n(its config file asks for options that the kernel lacks: " + strings.Join(missing, ", ") + ")"
	}

	end.notes = note
	judge(a, test, end)
}

// requireKernelOptions skips a test if the kernel cannot run programs of the target's ABI.
func requireKernelOptions(a *session.Attempt) {
	if missing := a.Kernel().Config.Lacks(a.Target.KernelOptions()...); len(missing) > 0 {
		abort(report.Skip, fmt.Sprintf("kernel %s was built without %s", a.Kernel().Name, strings.Join(missing, ", ")))
	}
}

// executableOf reads a test's program or script. It compiles a C file.
func executableOf(a *session.Attempt, test Test) (exe executable, err error) {
	exe.Path, exe.HostPath, exe.Mode = test.guestPath(test.File), test.File, 0o755
	if isCFile(test.File) {
		// The suffix keeps the program from replacing one that the user built from the same file.
		exe.Path, exe.Replace = exe.Path+".exe", true
		if exe.HostPath, err = compile(a, test); err != nil {
			return exe, err
		}
	}

	if exe.Content, err = os.ReadFile(exe.HostPath); err != nil || bytes.HasPrefix(exe.Content, elfMagic) {
		return exe, err
	}

	// An earlier test's copy of the folder may have this script without its execute bit or its "#!".
	exe.Content, exe.Replace = cleanScript(exe.Content), true
	line, hasShebang := strings.CutPrefix(strutil.FirstLine(string(exe.Content)), "#!")
	if exe.interpreter = strings.Fields(line); !hasShebang || len(exe.interpreter) == 0 {
		exe.interpreter, exe.Content = []string{"/bin/sh"}, append([]byte("#!/bin/sh\n"), exe.Content...)
	}
	return exe, nil
}

func compile(a *session.Attempt, test Test) (program string, err error) {
	toolchain, err := a.Provisioner.Toolchain(a.Context, a.Target)
	if err != nil {
		return "", err
	}

	built, err := toolchain.Build(a.Context, build.Spec{
		Fixtures: os.DirFS("/"), Source: test.File[1:], Name: strings.TrimSuffix(filepath.Base(test.File), ".c"),
		Kind: build.Program, CompilerDefaults: true, UserFlags: test.CFlags,
	})
	if compileErr, ok := errors.AsType[*build.CompileError](err); ok &&
		strings.Contains(compileErr.Output, "undefined reference to `main'") {
		abort(report.Skip, "it has no main function")
	}
	return built.Path, err
}

// mayUseThreads reports whether a test is a script or can create threads. Only then do the guest's CPUs run in
// parallel, because that doubles the cost of a small test.
func (e executable) mayUseThreads() bool {
	return e.interpreter != nil || slices.ContainsFunc([]string{"pthread_create", "thrd_create", "\x00clone\x00"},
		func(name string) bool { return bytes.Contains(e.Content, []byte(name)) })
}

// install copies a test's files and libraries into the guest, unless they are already there.
func install(
	ctx context.Context, a *session.Attempt, vm *qemu.VM, command guestexec.Command, test Test, exe executable,
	files []qemu.TreeFile,
) error {
	if err := vm.CopyTree(ctx, files); err != nil || exe.interpreter != nil || test.Command != nil {
		return err
	}

	libc, err := a.Provisioner.Libc(ctx, a.Target)
	if err != nil {
		return err
	}
	if command.Program, err = guestexec.ParseProgram([]string{exe.HostPath}); err != nil {
		return err
	}

	command.Env = []string{"LD_LIBRARY_PATH=" + strings.Join(test.LibraryDirs, ":")}
	return command.InstallLibraries(ctx, vm, libc)
}

// execute runs a test that is installed.
func execute(a *session.Attempt, test Test, exe executable, env []string) (end testResult) {
	args := test.Command
	if args == nil {
		args = []string{exe.Path}
	}
	a.Setup.Commands = append(a.Setup.Commands, shellword.Quote(slices.Concat(test.Env, args)...))

	// A script, a kselftest and glibc's test driver all do the work of the test in a child process.
	a.Crashes.OfChildren = exe.interpreter != nil || test.Command != nil || test.Convention == Kselftest

	var out output
	end.status, end.err = a.Instance().Run(a.Context, backend.Program{
		Args: args, Env: env, Dir: a.Setup.Dir, Check: a.Check, Limit: cmp.Or(test.Timeout, a.Settings.Timeout),
		Stdout: out.stdoutWriter(), Stderr: &out, Crashes: &a.Crashes,
	})

	out.log(a.Console)
	end.stdout, end.lastLines = out.stdout.String(), shorten(out.tail())
	if end.err = cmp.Or(exe.missingInterpreter(end), end.err); end.err == nil {
		end.err = a.End()
	}
	return end
}

// missingInterpreter returns an error if a script could not start, so that the outcome is error, not fail.
func (e executable) missingInterpreter(end testResult) error {
	const notFound = 127 // the status of env if it cannot find the command

	execErr, notExecuted := errors.AsType[*backend.NotExecutedError](end.err)
	switch {
	case e.interpreter == nil:
		return nil
	case notExecuted && execErr.Errno == syscall.ENOENT,
		end.err == nil && end.status.Code() == notFound && strings.HasPrefix(end.lastLines, "env: "):
		return fmt.Errorf("the guest does not have the script's interpreter, %s: add it with --package",
			strings.Join(e.interpreter, " "))
	default:
		return nil
	}
}
