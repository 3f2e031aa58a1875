package harness

import (
	"path"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
)

// Software is a set of Debian packages for the target's ABI.
type Software struct {
	guest *Guest
	tree  debian.Tree
}

// Software fetches Debian packages and the libraries that they depend on. The check's scope must have the condition
// DebianPackages.
func (g *Guest) Software(packages ...string) Software {
	return Software{g, mustGet(g.attempt.Provisioner.Software(g.attempt.Context, g.target, packages...))}
}

// Program installs a file from the packages, such as "/usr/sbin/nginx", in the check's working folder in the guest.
func (s Software) Program(name string) *File {
	file := &File{
		path.Join(s.guest.dir(), path.Base(name)),
		build.Artifact{Path: filepath.Join(s.tree.Dir, name), Key: s.tree.Key + name},
	}
	s.guest.install(file, filepath.Join(s.tree.Dir, s.guest.ABI().Info().GlibcDir))
	s.guest.markInUse(file)
	return file
}

// Library is like Program, but installs a library that is given by its soname.
func (s Software) Library(soname string) *File {
	return s.Program(path.Join(s.guest.ABI().Info().GlibcDir, soname))
}

// Headers adds folders of the packages to the search for #include <...>.
func (s Software) Headers(dirs ...string) Option {
	return option(func(opts *callOptions) {
		for _, dir := range dirs {
			opts.spec.Headers = append(opts.spec.Headers,
				build.CachedDir{Dir: filepath.Join(s.tree.Dir, dir), Key: s.tree.Key})
		}
	})
}
