package harness

import (
	"context"
	"io"
	"path"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/remote"
	"github.com/abilab-dev/abilab/harness/target"
)

// System is what the file of a system says of it. On Debian's targets it is empty.
func (g *Guest) System() target.System { return g.target.System }

// OnOtherCRT builds a Windows library on the C run-time library that programs do not use. It needs target.OtherCRT.
var OnOtherCRT Option = option(func(j *job) { j.spec.OtherCRT = true })

// place returns where a system with a run command has its programs, or nil if they are in a guest.
func (t *trial) place() *remote.Place {
	s := t.session
	if s.Target.Offers(target.InGuest) {
		return nil
	}
	place, err := s.Lab.Place(t.ctx, s.Target)
	must(err)
	return place
}

// run runs a program in the guest, or through the system's command.
func (t *trial) run(program guest.Program) (guest.Status, error) {
	place := t.place()
	if place == nil {
		return t.vm().Run(t.ctx, program)
	}
	var printed guest.FirstBytes
	program.Stdout = io.MultiWriter(program.Stdout, &printed)
	status, err := place.Run(t.ctx, program)
	// A command cannot say whether it failed or the program did, so it must show that it still works.
	if (err != nil || status != 0 || printed.String() == "") && context.Cause(t.ctx) == nil {
		must(t.session.Lab.ProveRoute(t.ctx, t.session.Target, place))
	}
	return status, err
}

// blameHardware adds to a guest's failure to start the line of a system's file that chose its machine or CPU.
func (s *Session) blameHardware(err error) error {
	switch file := s.Lab.System(s.Target); {
	case err != nil && file.Run.Machine != "":
		return file.Errorf("run.machine", "on the machine %s: %w", file.Run.Machine, err)
	case err != nil && file.Run.CPU != "":
		return file.Errorf("run.cpu", "on the CPU %s: %w", file.Run.CPU, err)
	default:
		return err
	}
}

// proveForeignLibc is proveLibc where all that we know of the libc is the name of its file.
func (g *Guest) proveForeignLibc(output probeOutput, probe *File, kind build.Kind) error {
	s := g.trial.session.Lab.System(g.target)
	ran, name := path.Base(output.libc), path.Base(probe.Path)
	if kind == build.StaticProgram || s.Expect.LibcFile == "" {
		if ran != name {
			return s.Errorf("expect.libc_file", "%s should hold its own libc, and ran with %q: link it statically, or name that file as expect.libc_file", name, output.libc)
		}
	} else if matched, _ := path.Match(s.Expect.LibcFile, ran); !matched {
		return s.Errorf("expect.libc_file", "%s ran with the libc %q, and the one under test is %s", name, output.libc, s.Expect.LibcFile)
	}
	return nil
}
