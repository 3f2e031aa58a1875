package provision

import (
	"context"
	"path"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

const gdbProgram = "/usr/bin/gdb-multiarch"

func (p *Provisioner) gdbTree(ctx context.Context) (debian.Tree, error) {
	return p.tree(ctx, treeRequest{recipe: "gdb", label: "gdb", release: target.Trixie})
}

// HostGDB returns a command that runs Debian's gdb-multiarch outside a toolbox, where it has the user's terminal and
// source files. The host need not have a gdb.
func (p *Provisioner) HostGDB(ctx context.Context) ([]string, error) {
	tree, err := p.gdbTree(ctx)
	abi := p.hostTools.Arch.Native().Info()
	libraries := filepath.Join(tree.Dir, abi.GlibcDir)

	return []string{
		"env", "PYTHONHOME=" + filepath.Join(tree.Dir, "usr"), "PYTHONDONTWRITEBYTECODE=1",
		"GCONV_PATH=" + filepath.Join(libraries, "gconv"),
		filepath.Join(libraries, path.Base(abi.GlibcLoader)), "--library-path", libraries,
		filepath.Join(tree.Dir, gdbProgram), "--data-directory", filepath.Join(tree.Dir, "usr/share/gdb"),
	}, err
}

// openGDB returns a toolbox that has gdb, and the command that starts gdb there.
func (p *Provisioner) openGDB(ctx context.Context, t target.Target) (*toolbox.Shell, []string, error) {
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return nil, nil, err
	}

	tree, err := p.gdbTree(ctx)
	box, command := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key}, []string{gdbProgram}
	if err == nil && runner == toolbox.Host {
		box = toolbox.Toolbox{}
		command, err = p.HostGDB(ctx)
	}
	if err != nil {
		return nil, nil, err
	}

	shell, err := p.shells.opener(runner, box)(ctx)
	return shell, command, err
}

// GDBServer returns a tree with /usr/bin/gdbserver for a target's ABI, and with the glibc that gdbserver needs.
func (p *Provisioner) GDBServer(ctx context.Context, t target.Target) (debian.Tree, error) {
	arch := t.ABI.Info().Debian
	return p.tree(ctx, treeRequest{recipe: "gdbserver", label: "gdbserver for " + arch, release: t.Release, arch: arch})
}

// TempDir returns a new folder that is removed when the Provisioner is closed.
func (p *Provisioner) TempDir() (string, error) { return p.cache.TempDir() }
