package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backtrace"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/memo"
	"github.com/abilab-dev/abilab/harness/target"
)

var errNeedsDebugInfoFlag = errors.New(
	"add --kernel-debug-info to fetch the debug package of Debian's kernel (about 1 GB)")

// KernelBacktraces returns the call traces in a kernel's output, with files and lines, or "" if it has none. What could
// not be fetched or decoded becomes a note in the text.
func (p *Provisioner) KernelBacktraces(
	ctx context.Context, t target.Target, boot Boot, output string, loadedModules []kernel.Module,
) string {
	log := backtrace.ParseKernelLog(output)

	var files memo.Map[*backtrace.DebugFile]
	traces := log.Decode(func(module string) (*backtrace.DebugFile, error) {
		return files.Get(module, func() (*backtrace.DebugFile, error) {
			k, err := p.Kernel(ctx, t, boot)
			if err != nil {
				return nil, err
			} else if module == "" {
				return p.vmlinuxDebugInfo(ctx, t, k)
			}
			return p.moduleDebugInfo(ctx, t, k, module, log.Modules(), loadedModules)
		})
	})

	texts := make([]string, len(traces))
	for i, trace := range traces {
		texts[i] = trace.String()
	}
	return strings.Join(texts, "\n")
}

// Vmlinux returns the ELF file of a kernel. For Debian's kernel it fetches the debug package.
func (p *Provisioner) Vmlinux(ctx context.Context, t target.Target, k *kernel.Kernel) (string, error) {
	if k.Stock {
		return p.kernelDebugFile(ctx, t, k)
	} else if k.Vmlinux == "" {
		return "", errors.New("no vmlinux came with the kernel's image; give its build folder with --kernel")
	}
	return k.Vmlinux, nil
}

func (p *Provisioner) vmlinuxDebugInfo(
	ctx context.Context, t target.Target, k *kernel.Kernel,
) (*backtrace.DebugFile, error) {
	return p.vmlinuxFiles.Get(k.Key, func() (*backtrace.DebugFile, error) {
		if k.Stock && !p.options.KernelDebugInfo && !p.archive.Has(ctx, kernelDebugRecipe(t, k, vmlinuxPath(k))) {
			return nil, errNeedsDebugInfoFlag
		}

		vmlinux, err := p.Vmlinux(ctx, t, k)
		if err != nil {
			return nil, err
		}

		file, err := backtrace.OpenVmlinux(vmlinux)
		if err != nil {
			return nil, fmt.Errorf("vmlinux %w", err)
		}
		return file, nil
	})
}

// moduleDebugInfo reads the debug information of one module. allNames lists every module in the kernel's call traces.
func (p *Provisioner) moduleDebugInfo(
	ctx context.Context, t target.Target, k *kernel.Kernel, name string, allNames []string,
	loadedModules []kernel.Module,
) (_ *backtrace.DebugFile, err error) {
	outOfTreeIndex := func(name string) int {
		return slices.IndexFunc(loadedModules, func(m kernel.Module) bool { return m.Name == name && !m.InTree() })
	}

	var module kernel.Module
	switch i := outOfTreeIndex(name); {
	case i >= 0:
		module = loadedModules[i]
	case k.ModulePath(name) == "":
		return nil, fmt.Errorf("the module %s is not one that abilab loaded", name)
	case k.Stock:
		isNotDebianModule := func(name string) bool { return outOfTreeIndex(name) >= 0 || k.ModulePath(name) == "" }
		module.Data, err = p.debianDebugModule(ctx, t, k, name, slices.DeleteFunc(allNames, isNotDebianModule))
	default:
		module, err = k.ReadInTreeModule(name)
	}
	if err != nil {
		return nil, err
	}

	file, err := backtrace.OpenModule(module.Data)
	if err != nil {
		return nil, fmt.Errorf("the module %s %w", name, err)
	}
	return file, nil
}

// debianDebugModule returns a module of Debian's kernel with its debug information. It unpacks all of allNames at once,
// because each pass over the package takes minutes.
func (p *Provisioner) debianDebugModule(
	ctx context.Context, t target.Target, k *kernel.Kernel, name string, allNames []string,
) ([]byte, error) {
	pathOf := func(name string) string { return path.Join("lib/modules", k.Name, k.ModulePath(name)) }
	paths := make([]string, len(allNames))
	for i, name := range allNames {
		paths[i] = pathOf(name)
	}

	recipe := kernelDebugRecipe(t, k, paths...)
	if !p.options.KernelDebugInfo && !p.archive.Has(ctx, recipe) {
		return nil, errNeedsDebugInfoFlag
	}

	dir, err := p.debugPackage(ctx, p.archive, "--kernel", recipe)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, pathOf(name)))
}
