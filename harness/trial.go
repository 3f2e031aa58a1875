package harness

import (
	"context"
	"slices"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
)

// trial is one check being judged.
type trial struct {
	ctx     context.Context
	session *Session
	check   *Check
	facts   report.Facts
	files   map[string]string // the key of each fixture in the guest, by its path there
	held    map[string]bool   // the paths of those that the check has a *File for
	boot    lab.Boot
	spoiled bool
	scene   Scene
	// unconfirmed are the options that the check needs of a kernel whose config is unknown.
	unconfirmed []string
	// incomplete is how the check ends if nothing else goes wrong: see Wants.
	incomplete *ending
	// fault is the trouble in the guest that ended the check, if any did.
	fault *guest.Fault
	// failedEarlier means that, before that, it had a failure which no deviation can account for.
	failedEarlier bool
}

func (t *trial) stage(step func(context.Context, *guest.VM) error) {
	t.scene.steps = append(t.scene.steps, step)
	must(step(t.ctx, t.vm()))
}

// vm returns the guest, which starts when a check first needs it.
func (t *trial) vm() *guest.VM {
	s := t.session
	if vm := s.guests[t.boot]; vm != nil {
		return vm
	}
	must(s.cannotStart)
	for boot := range s.guests {
		if t.boot != usualBoot && boot != usualBoot {
			s.discard(boot)
		}
	}
	machine, err := s.Lab.Machine(t.ctx, s.Target, t.boot)
	must(err)
	vm, err := machine.Start(t.ctx, s.Console)
	err = s.blameHardware(err)
	if err != nil && t.boot == usualBoot && len(s.bootsLogged) == 0 {
		s.cannotStart = err
	}
	must(err)
	if s.guests == nil {
		s.guests = map[lab.Boot]*guest.VM{}
	}
	s.guests[t.boot] = vm
	if !slices.Contains(s.bootsLogged, t.boot) {
		s.bootsLogged = append(s.bootsLogged, t.boot)
		s.boots = append(s.boots, vm.Boot)
		s.log(vm.Boot.Log + "=== booted\n")
	}
	modules, err := s.Lab.UserModules(t.ctx, s.Target, t.boot)
	must(err)
	must(vm.Load(t.ctx, modules...))
	return vm
}

// Scene is what a check did to its guest, so that it can be done to another.
type Scene struct {
	Boot     lab.Boot
	Dir      string
	Commands []string // as a shell would take them
	steps    []func(context.Context, *guest.VM) error
}

// Stage puts the check's fixtures and modules into a guest, and runs none of its programs.
func (s Scene) Stage(ctx context.Context, vm *guest.VM) (err error) {
	for i := 0; i < len(s.steps) && err == nil; i++ {
		err = s.steps[i](ctx, vm)
	}
	return err
}
