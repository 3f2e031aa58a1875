package guestexec

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/backtrace"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

// debugKernel prints the gdb command, and calls loadModules once gdb is in control of the kernel.
func (s gdbSession) debugKernel(
	ctx context.Context, t target.Target, k *kernel.Kernel, vm *qemu.VM, loadModules func() error,
) error {
	dir, err := s.provisioner.TempDir()
	if err != nil {
		return err
	}

	moduleCommandFile := filepath.Join(dir, "modules")
	if err := writeGDBCommands(moduleCommandFile, nil); err != nil {
		return err
	}

	var beforeConnecting, afterConnecting []string
	if vmlinux, err := s.provisioner.Vmlinux(ctx, t, k); err != nil {
		s.display.Say("gdb will have no symbols: " + err.Error())
	} else {
		beforeConnecting = append(s.sourceCommands(k, vmlinux), "file "+gdbQuote(vmlinux))
		// The modules are loaded after gdb has connected, so their addresses are not known yet. The guest's init
		// process calls chdir just before it starts the program, so gdb loads their symbols at set_fs_pwd.
		afterConnecting = []string{
			"tbreak set_fs_pwd", "commands", "silent", "source " + moduleCommandFile, "continue", "end",
		}
	}

	if err := s.printCommand(ctx, beforeConnecting, afterConnecting...); err != nil {
		return err
	}
	if err := vm.AwaitDebugger(ctx, s.listener); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	return writeModuleCommands(ctx, vm, moduleCommandFile)
}

// sourceCommands tell gdb where the user's sources are. They were compiled at other paths, in abilab's build
// environment.
func (s gdbSession) sourceCommands(k *kernel.Kernel, vmlinux string) (commands []string) {
	if k.SourceTree != "" {
		if file, err := backtrace.OpenVmlinux(vmlinux); err == nil && file.SourceRoot != "" {
			commands = append(commands, "set substitute-path "+gdbQuote(file.SourceRoot)+" "+gdbQuote(k.SourceTree))
		}
	}

	for _, module := range s.provisioner.Options().Modules {
		if dir := module.Source; path.Ext(dir) == ".c" {
			commands = append(commands, "directory "+gdbQuote(filepath.Dir(dir)))
		} else if path.IsAbs(dir) && path.Ext(dir) != ".ko" {
			commands = append(commands, "directory "+gdbQuote(dir))
		}
	}
	return commands
}

// writeModuleCommands writes the commands that give gdb the symbols of the loaded modules.
func writeModuleCommands(ctx context.Context, vm *qemu.VM, commandFile string) error {
	var commands []string
	for _, module := range vm.Modules() {
		sections := sectionAddresses(ctx, vm, module)
		if sections == "" {
			continue
		}

		file := filepath.Join(filepath.Dir(commandFile), module.Name+".ko")
		if err := os.WriteFile(file, module.Data, 0o644); err != nil {
			return err
		}
		commands = append(commands, "with confirm off -- add-symbol-file "+gdbQuote(file)+sections)
	}
	return writeGDBCommands(commandFile, commands)
}

// sectionAddresses returns the -s options of add-symbol-file. It returns "" if sysfs does not have the addresses.
func sectionAddresses(ctx context.Context, vm *qemu.VM, module kernel.Module) (options string) {
	file, err := elf.NewFile(bytes.NewReader(module.Data))
	if err != nil {
		return ""
	}

	for _, section := range file.Sections {
		// The kernel has freed the init sections, and may have reused their addresses.
		if section.Flags&elf.SHF_ALLOC == 0 || section.Size == 0 || strings.HasPrefix(section.Name, ".init") {
			continue
		}

		text, _ := vm.ReadFile(ctx, path.Join("/sys/module", module.Name, "sections", section.Name))
		if address, err := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 64); err == nil {
			options += fmt.Sprintf(" -s %s %#x", gdbQuote(section.Name), address)
		}
	}
	return options
}
