package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/images"
)

// recipes returns the entries of images/packages.toml by name. Each lists the Debian packages to unpack for one
// purpose.
var recipes = sync.OnceValues(func() (recipesByName map[string]debian.Recipe, err error) {
	meta, err := toml.Decode(images.Packages, &recipesByName)
	if err == nil && len(meta.Undecoded()) > 0 {
		err = fmt.Errorf("images/packages.toml has the unknown key %s", meta.Undecoded()[0])
	}
	return recipesByName, err
})

// treeRequest asks for a tree, which is a folder of unpacked Debian packages. recipe names the entry of
// images/packages.toml that lists the packages, and label names the tree in progress messages.
type treeRequest struct {
	recipe         string
	label          string
	release        target.Release
	arch           string   // Debian's name for the architecture; empty for the host's
	placeholders   []string // pairs of a placeholder, such as {qemu}, and its value
	extraPackages  []string
	withoutDepends []string // additional packages, without their dependencies
	onlyFiles      []string // if set, no other file is unpacked
}

func (p *Provisioner) tree(ctx context.Context, r treeRequest) (debian.Tree, error) {
	recipesByName, err := recipes()
	if err != nil {
		return debian.Tree{}, err
	}

	recipe := recipesByName[r.recipe]
	recipe.HostArch = p.hostTools.Arch.Info().Debian
	recipe.Release, recipe.Arch = r.release, cmp.Or(r.arch, recipe.HostArch)

	gccVersion, err := p.gccVersion(ctx, r.release)
	if err != nil {
		return debian.Tree{}, err
	}

	expandPlaceholders := strings.NewReplacer(append(r.placeholders, "{gcc}", gccVersion)...)
	packages := strings.Fields(expandPlaceholders.Replace(strings.Join(recipe.Packages, " ")))
	recipe.Packages = slices.Concat(packages, r.extraPackages, r.withoutDepends)
	recipe.WithoutDepends, recipe.Only = r.withoutDepends, r.onlyFiles

	return p.trees.Get(fmt.Sprint(recipe), func() (debian.Tree, error) {
		return p.archive.Tree(ctx, fmt.Sprintf("%s's %s", r.release, r.label), recipe)
	})
}
