package provision

import (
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

var recipes = sync.OnceValues(func() (all map[string]debian.Recipe, err error) {
	meta, err := toml.Decode(images.Packages, &all)
	if err == nil && len(meta.Undecoded()) > 0 {
		err = fmt.Errorf("images/packages.toml has the unknown key %s", meta.Undecoded()[0])
	}
	return all, err
})

// order asks for one of the trees in images/packages.toml.
type order struct {
	recipe  string
	label   string
	release target.Release
	arch    string   // Debian's name
	words   []string // pairs of a word in braces and its value
	extra   []string // more packages
	bare    []string // and more, without their dependencies
}

func (p *Provisioner) tree(ctx context.Context, o order) (debian.Tree, error) {
	all, err := recipes()
	if err != nil {
		return debian.Tree{}, err
	}
	recipe := all[o.recipe]
	recipe.Release, recipe.Arch, recipe.HostArch = o.release, o.arch, p.hostTools.Arch.Info().Debian
	fill := strings.NewReplacer(append(o.words, "{gcc}", o.release.GCC())...)
	recipe.Packages = slices.Concat(strings.Fields(fill.Replace(strings.Join(recipe.Packages, " "))), o.extra, o.bare)
	recipe.Bare = o.bare

	return p.trees.Get(fmt.Sprint(recipe), func() (debian.Tree, error) {
		return p.archive.Tree(ctx, fmt.Sprintf("%s's %s", o.release, o.label), recipe)
	})
}
