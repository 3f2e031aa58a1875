package ioctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/driver"
	"github.com/abilab-dev/abilab/harness/target"
)

// moduleErrorsFile is the file in the guest that says which of a device's modules did not load, if any.
func (d Device) moduleErrorsFile() string { return "/abilab-sweep/" + d.Name + ".notes" }

// machine returns the machine that has all the devices that the kernel has. It does not depend on which of them the
// user selected, so that every run shares one snapshot.
func (s Sweep) machine(attempt *session.Attempt) qemu.Machine {
	m, err := driver.Machine(attempt.Context, attempt.Provisioner, attempt.Target)
	session.Must(err)
	if m.Coverage != nil {
		// The machine is that of the native target, but a run reads the coverage of the check's own target.
		m.Coverage.Recorder = attempt.Provisioner.Recorder(attempt.Target)
	}

	present := slices.DeleteFunc(slices.Clone(s), func(d Device) bool { return d.whyAbsent(m.Kernel) != "" })
	session.Must(present.addTo(attempt.Context, attempt.Provisioner, attempt.Target, &m))
	return m
}

// MachineWith returns the function that gives a machine of abilab exec or abilab shell the named device.
func (s Sweep) MachineWith(name string) (guestexec.MachineEditor, error) {
	index := slices.IndexFunc(s, func(d Device) bool { return strings.EqualFold(d.Name, name) })
	if index < 0 {
		return nil, fmt.Errorf("the ioctl sweep has no device named %q", name)
	}

	return func(ctx context.Context, p *provision.Provisioner, t target.Target, m *qemu.Machine) error {
		if reason := s[index].whyAbsent(m.Kernel); reason != "" {
			return fmt.Errorf("the guest cannot have the device %s: %s", name, reason)
		}
		return s[index:index+1].addTo(ctx, p, t, m)
	}, nil
}

// addTo adds the hardware, the modules and the images of the devices to a machine's snapshot.
func (s Sweep) addTo(ctx context.Context, p *provision.Provisioner, t target.Target, m *qemu.Machine) error {
	var steps []func(context.Context, *qemu.VM) error
	if m.BeforeSnapshot != nil {
		steps = append(steps, m.BeforeSnapshot)
	}

	k, keys := m.Kernel, []string{m.BeforeSnapshotKey}
	var hardware [][]string
	for _, d := range s {
		m.KernelArgs, hardware = appendNew(m.KernelArgs, d.kernelArgs()...), append(hardware, d.QEMU)
		steps = append(steps, func(ctx context.Context, vm *qemu.VM) error { return d.loadModules(ctx, vm, k) })
		keys = append(keys, d.Name, cache.Key(d.Modules...))

		if d.Image != nil {
			key, install, err := d.Image.prepare(ctx, p, t)
			if err != nil {
				return err
			}
			steps, keys = append(steps, install), append(keys, key)
		}

		// Only the user's own kernel has modules with line tables.
		if m.Coverage != nil && !k.Stock {
			modules, _ := d.modules(ctx, k) // loadModules reports the error
			m.Coverage.Recorder.AddModules(modules...)
		}
	}

	m.ExtraHardware = joinQEMUArgs(hardware, t.Arch.Info().VirtioBus)
	m.BeforeSnapshotKey = cache.Key(keys...)
	m.BeforeSnapshot = func(ctx context.Context, vm *qemu.VM) error {
		for _, step := range steps {
			if err := step(ctx, vm); err != nil {
				return err
			}
		}
		return nil
	}
	return nil
}

// kernelArgs includes the parameters of the device's modules, in case they are built in. The kernel ignores the
// parameters of a module that is not built in.
func (d Device) kernelArgs() []string {
	args := slices.Clone(d.KernelArgs)
	for _, request := range d.Modules {
		names, parameters, _ := strings.Cut(request, " ")
		for name := range strings.SplitSeq(names, "|") {
			for parameter := range strings.FieldsSeq(parameters) {
				args = append(args, name+"."+parameter)
			}
		}
	}
	return args
}

// moduleRequests returns the device's modules, each under the first of its names that the kernel has.
func (d Device) moduleRequests(k *kernel.Kernel) (requests []string) {
	for _, request := range d.Modules {
		alternatives, parameters, _ := strings.Cut(request, " ")
		names := strings.Split(alternatives, "|")
		name := names[max(0, slices.IndexFunc(names, k.HasModule))]
		requests = append(requests, strings.TrimSpace(name+" "+parameters))
	}
	return requests
}

func (d Device) modules(ctx context.Context, k *kernel.Kernel) ([]kernel.Module, error) {
	return k.LoadOrder(ctx, d.moduleRequests(k))
}

// loadModules loads the device's modules. If one is missing or refused, or lacks a parameter, the message is written to
// moduleErrorsFile. It is not returned as an error, so that the other devices are still tested.
func (d Device) loadModules(ctx context.Context, vm *qemu.VM, k *kernel.Kernel) error {
	modules, problems := d.modules(ctx, k)
	for _, module := range modules {
		err := vm.Load(ctx, module)
		if errors.As(err, new(*backend.Fault)) {
			return err
		} else if !errors.Is(err, backend.ErrLoadedWithOtherParameters) {
			problems = errors.Join(problems, err)
		}
	}

	if problems == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return vm.Put(ctx, d.moduleErrorsFile(), 0o644, []byte(problems.Error()+"\n"))
}

// joinQEMUArgs joins the QEMU arguments of several devices. An option and its value appear only once.
func joinQEMUArgs(lists [][]string, virtioBus string) (args []string) {
	var seen []string
	for _, list := range lists {
		for len(list) > 0 {
			length := 1
			if len(list) > 1 && !strings.HasPrefix(list[1], "-") {
				length = 2
			}

			if option := strings.Join(list[:length], " "); !slices.Contains(seen, option) {
				seen, args = append(seen, option), append(args, list[:length]...)
			}
			list = list[length:]
		}
	}

	for i, arg := range args {
		args[i] = strings.ReplaceAll(arg, "{virtio}", virtioBus)
	}
	return args
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}
