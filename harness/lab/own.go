package lab

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// inWorkspace runs a long build in the folder that is kept for a user's tree.
func (l *Lab) inWorkspace(ctx context.Context, label, path string, compiler build.Compiler, work func(build.Workspace) error) error {
	l.bigBuildMu.Lock()
	defer l.bigBuildMu.Unlock()
	take := func(key string) (string, error) {
		return l.cache.Workspace(ctx, key, func() { l.progress.Say("waiting for another run that uses the same tree") })
	}
	// Whole trees are taken first, and in one order, so that two runs cannot each hold a part that the other needs.
	for _, tree := range l.options.Own.paths() {
		if _, err := take(cache.Key(tree)); err != nil {
			return err
		}
	}
	dir, err := take(cache.Key(label, path, compiler.Key, cache.Key(compiler.KbuildVars...)))
	if err != nil {
		return err
	}
	return work(build.Workspace{Dir: dir, CacheRoot: l.cache.Root(), Label: label, Compiler: compiler, Progress: l.progress})
}

func (o Own) paths() (paths []string) {
	if o.Kernel != nil && o.Kernel.SourceTree != "" {
		paths = append(paths, o.Kernel.SourceTree)
	}
	if o.Libc != nil && o.Libc.Form != sysroot.DestDir {
		paths = append(paths, o.Libc.Path)
	}
	return paths
}

// ownKernel returns the user's kernel, with its image in the cache and keyed on what was built.
func (l *Lab) ownKernel(ctx context.Context, t target.Target) (*kernel.Kernel, error) {
	if built := l.options.Own.BuiltKernel; built != nil {
		return built, nil
	}
	k, err := l.obtainKernel(ctx, t)
	if err != nil {
		return nil, err
	}
	if lacking := k.Config.Lacks(kernel.Essentials(k.Arch)...); len(lacking) > 0 {
		if k.Modules == "" {
			lacking[len(lacking)-1] += " (built in, as no modules came with the image)"
		}
		return nil, fmt.Errorf("kernel %s cannot run a guest without %s", k.Name, strings.Join(lacking, ", "))
	}
	if err := k.CheckDeviceTree(); err != nil {
		return nil, err
	}
	const name = "image"
	dir, key, err := l.cache.Import(ctx, map[string]string{name: k.Image}, nil)
	if err != nil {
		return nil, err
	}
	inSnapshot, err := k.LoadOrder(k.Arch.Info().BootModules())
	k.Image, k.Key = filepath.Join(dir, name), cache.Key(key, string(k.Config), kernel.ModulesKey(inSnapshot))
	return k, err
}

func (l *Lab) obtainKernel(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	switch input := l.options.Own.Kernel; {
	case input.Ready != nil:
		ready := *input.Ready
		return &ready, nil
	case input.Packages != nil:
		tree, err := l.archive.LocalTree(ctx, input.Packages)
		if err != nil {
			return nil, err
		}
		if k, err = kernel.Installed(tree.Dir); err != nil {
			return nil, err
		}
		k.FindHeaders(tree.Dir)
		return k, k.ReadVersion()
	default:
		compiler, err := l.kernelBuilder(ctx, t)
		if err != nil {
			return nil, err
		}
		err = l.inWorkspace(ctx, "linux for "+string(t.Arch), input.SourceTree, compiler, func(w build.Workspace) (err error) {
			k, err = w.Kernel(ctx, input.SourceTree, t.Arch, l.options.Own.Kconfig)
			return err
		})
		return k, err
	}
}

// kernelBuilder is the compiler for the user's kernel source tree.
func (l *Lab) kernelBuilder(ctx context.Context, t target.Target) (build.Compiler, error) {
	own := l.options.Own
	runner, err := l.runner(ctx, t.Arch)
	named := own.CrossCompile != "" || own.LLVM != ""
	if err == nil && (named || runner == toolbox.Host) {
		err = needOnHost("building a kernel", "make", "gcc", "flex", "bison", "bc")
	}
	switch {
	case err != nil:
		return build.Compiler{}, err
	case named:
		return l.namedCompiler(ctx, t.Arch, "")
	default:
		return l.builder(ctx, t, t.Arch, toolbox.Mount{Dir: own.Kernel.SourceTree})
	}
}

func (l *Lab) ownLibc(ctx context.Context, t target.Target) (sysroot.Libc, error) {
	if built := l.options.Own.BuiltLibc; built != nil {
		return *built, nil
	}
	tree, err := l.abiTree(ctx, "support", t)
	if err != nil {
		return sysroot.Libc{}, err
	}
	support, err := sysroot.DebianSupport(tree.Dir, tree.Key, t.ABI)
	if err != nil {
		return sysroot.Libc{}, err
	}
	destDir, err := l.installLibc(ctx, t, support)
	if err != nil {
		return sysroot.Libc{}, err
	}
	return sysroot.Import(ctx, l.cache, destDir, support)
}

func (l *Lab) installLibc(ctx context.Context, t target.Target, support sysroot.Support) (destDir string, err error) {
	input := *l.options.Own.Libc
	label := fmt.Sprintf("%s for %s", input.Name, t.ABI)
	switch input.Form {
	case sysroot.DestDir:
		return input.Path, nil
	case sysroot.BuildFolder:
		// Its makefiles name the host's compilers.
		err = l.inWorkspace(ctx, label, input.Path, build.Compiler{Shell: l.hostShell()}, func(w build.Workspace) (err error) {
			destDir, err = w.LibcFromBuildFolder(ctx, input)
			return err
		})
		return destDir, err
	default:
		compiler, err := l.builder(ctx, t, t.ABI.Info().Compiler, toolbox.Mount{Dir: input.Source})
		if err != nil {
			return "", err
		}
		// The support tree's path ends up in the makefiles.
		err = l.inWorkspace(ctx, label, input.Path+" with "+support.Key, compiler, func(w build.Workspace) (err error) {
			destDir, err = w.LibcFromSource(ctx, input, t.ABI, support)
			return err
		})
		return destDir, err
	}
}
