package qemu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// Load loads modules in order. It skips a module if one with the same name and content is already loaded.
func (vm *VM) Load(ctx context.Context, modules ...kernel.Module) error {
	for _, module := range modules {
		if err := vm.load(ctx, module); err != nil {
			return err
		}
	}
	return nil
}

// Modules returns the modules that Load has sent to the guest.
func (vm *VM) Modules() []kernel.Module { return vm.modules }

func (vm *VM) load(ctx context.Context, module kernel.Module) error {
	moduleKey := fmt.Sprintf("%s %x", module.Name, sha256.Sum256(module.Data))
	keyWithParameters := strings.TrimSpace(moduleKey + " " + module.Parameters)
	action := strings.TrimSpace("loading the module " + module.Name + " " + module.Parameters)
	if vm.installed[keyWithParameters] {
		return nil
	} else if vm.installed[moduleKey] {
		return fmt.Errorf("%s: %w", action, backend.ErrLoadedWithOtherParameters)
	}

	vm.qemu.coverage.AddModule(module)
	vm.modules = append(vm.modules, module)
	path := "/boot/" + module.Name + ".ko"
	if err := vm.Put(ctx, path, 0o644, module.Data); err != nil {
		return err
	}

	loadRequest := request{kind: frameLoadModule, strings: []string{path, module.Parameters}}
	res, err := vm.exchange(ctx, loadRequest, vm.machine.scaledTimeout(requestTimeout), action, nil)
	if err != nil {
		return err
	}

	ignoredMatch := ignoredParameterMessage.FindStringSubmatch(strings.Join(vm.kernelLog.lines, "\n"))
	err = vm.resultError(res, action)
	_, kernelRejected := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, syscall.EEXIST) && module.Parameters == "" && vm.loadedAtBoot(ctx, module): // not an error
	case kernelRejected && module.Optional:
		return nil
	case err != nil:
		return err
	case ignoredMatch != nil && module.Parameters != "":
		return unknownParameterError(module, ignoredMatch[1])
	}

	vm.installed[moduleKey], vm.installed[keyWithParameters] = true, true
	return nil
}

// The kernel logs these messages, and continues without the parameter.
var (
	ignoredParameterMessage = regexp.MustCompile(`: unknown parameter '(.*)' ignored`)
	invalidArgumentMessage  = regexp.MustCompile("Booting kernel: (`.*' (?:invalid|too large) for parameter `(.*)')")
)

func unknownParameterError(module kernel.Module, name string) error {
	hint := ""
	if names := module.ParameterNames(); len(names) > 0 {
		hint = "; it has " + strings.Join(names, ", ")
	}
	return fmt.Errorf("the module %s has no parameter %s%s", module.Name, name, hint)
}

// checkParameters returns an error if a built-in module rejected the value of one of the machine's kernel arguments.
func (m Machine) checkParameters(bootLog string) error {
	for _, arg := range m.KernelArgs {
		name, _, _ := strings.Cut(arg, "=")
		if !strings.Contains(name, ".") {
			continue
		}

		for _, match := range invalidArgumentMessage.FindAllStringSubmatch(bootLog, -1) {
			if match[2] == name {
				return fmt.Errorf("booting %s: %s", m.Kernel.Name, match[1])
			}
		}
	}
	return nil
}

// loadedAtBoot reports whether the initramfs has already loaded the module, as a driver for the agent's virtio port.
// Load can be given such a module again, as a dependency of another virtio module.
func (vm *VM) loadedAtBoot(ctx context.Context, module kernel.Module) bool {
	k := vm.machine.Kernel
	bootModules, err := k.LoadOrder(ctx, k.Arch.Info().BootModules())
	sameContent := func(m kernel.Module) bool { return bytes.Equal(m.Data, module.Data) }
	return err == nil && slices.ContainsFunc(bootModules, sameContent)
}
