package provision

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

const imageBlockBytes = 4096

// FileSystemImage makes an empty file system of the given size. mkfs is the command line, and debianPackage is the
// package of Debian trixie that has the program in /usr/sbin. It returns the path of the cached image, which omits
// blocks of zeros (see packImage).
func (p *Provisioner) FileSystemImage(
	ctx context.Context, t target.Target, debianPackage string, mkfs []string, size int64,
) (string, error) {
	tree, err := p.tree(ctx, treeRequest{
		recipe: "mkfs", label: debianPackage, release: target.Trixie, extraPackages: []string{debianPackage},
	})
	if err != nil {
		return "", err
	}

	key := cache.Key("packed file system image", tree.Key, fmt.Sprint(mkfs, size))
	dir, err := p.cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		image, err := os.Create(filepath.Join(dir, "sparse"))
		if err != nil {
			return err
		}
		defer os.Remove(image.Name())
		defer image.Close()

		if err := image.Truncate(size); err != nil {
			return err
		}
		if err := p.runMkfs(ctx, t, tree, mkfs, image.Name()); err != nil {
			return err
		}

		packed, err := packImage(image, size)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "image"), packed, 0o644)
	})
	return filepath.Join(dir, "image"), err
}

func (p *Provisioner) runMkfs(
	ctx context.Context, t target.Target, tree debian.Tree, mkfs []string, image string,
) error {
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return err
	}

	box, program := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key}, []string{"/usr/sbin/" + mkfs[0]}
	if runner == toolbox.Host {
		// The host may not have mkfs. Run the downloaded one, with the downloaded dynamic loader and libraries.
		loaders := hostpath.Glob(tree.Dir, "usr/lib/*-linux-*/ld-linux*")
		if len(loaders) == 0 {
			return fmt.Errorf("the packages of %s have no dynamic loader", mkfs[0])
		}
		loader := filepath.Join(tree.Dir, loaders[0])
		box = toolbox.Toolbox{}
		program = []string{loader, "--library-path", filepath.Dir(loader), tree.Dir + program[0]}
	}

	shell, err := p.shells.opener(runner, box)(ctx)
	if err != nil {
		return err
	}

	args := slices.Concat(program, mkfs[1:], []string{shell.Path(image)})
	if output, err := shell.Run(ctx, toolbox.Command{Dir: shell.Path(filepath.Dir(image)), Args: args}); err != nil {
		return fmt.Errorf("making an image with %s: %w\n%s", mkfs[0], err, output)
	}
	return nil
}

// packImage converts an image to a sparse format, because some file systems are larger than a guest's memory. Each
// record is a little-endian 32-bit block index and then the block. Blocks of zeros are left out, except the last block,
// whose index gives the image's size.
func packImage(image io.Reader, size int64) (packed []byte, err error) {
	block, zeros := make([]byte, imageBlockBytes), make([]byte, imageBlockBytes)
	blockCount := uint32(size / imageBlockBytes)
	for index := range blockCount {
		if _, err := io.ReadFull(image, block); err != nil {
			return nil, err
		}
		if index == blockCount-1 || !bytes.Equal(block, zeros) {
			packed = append(binary.LittleEndian.AppendUint32(packed, index), block...)
		}
	}
	return packed, nil
}
