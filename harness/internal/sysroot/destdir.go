package sysroot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
	"github.com/abilab-dev/abilab/harness/target"
)

// maxInstalledFiles stops a scan of the whole disk if the user passes --libc / by mistake.
const maxInstalledFiles = 20_000

// installation lists the files that make install put in a DESTDIR, with any prefix.
type installation struct {
	name      target.Libc
	abi       target.ABI
	headerDir string
	// files and links are indexed by base name, because glibc installs libraries in lib, lib64 and usr/lib64.
	files map[string][]string
	links map[string]string
}

func scanDestDir(dir string) (*installation, error) {
	inst := &installation{files: map[string][]string{}, links: map[string]string{}}
	entryCount := 0
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if entryCount++; err != nil || entryCount > maxInstalledFiles {
			return errors.Join(err, fmt.Errorf("%s is not a libc's source tree or build folder, "+
				"nor a DESTDIR of at most %d readable files", dir, maxInstalledFiles))
		}
		if entry.Type().IsRegular() {
			inst.files[entry.Name()] = append(inst.files[entry.Name()], file)
		} else if linkTarget, err := os.Readlink(file); err == nil && path.Base(linkTarget) != entry.Name() {
			inst.links[entry.Name()] = path.Base(linkTarget)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	for _, header := range inst.files["pthread.h"] {
		inst.headerDir = filepath.Dir(header)
	}

	library := glibcFile
	if inst.name = target.Glibc; inst.find(library) == "" {
		inst.name, library = target.Musl, muslFile
	}

	switch {
	case inst.find(library) == "":
		return nil, fmt.Errorf("%s is not a source tree or build folder of glibc or musl, "+
			"nor a DESTDIR with a libc.so in it", dir)
	case len(inst.files["libc.a"]) > 1:
		return nil, fmt.Errorf("%s holds more than one libc: install each into a DESTDIR of its own", dir)
	case inst.headerDir == "" || inst.find("crt1.o") == "" || inst.find("libc.a") == "":
		return nil, fmt.Errorf("%s lacks the headers, crt1.o or libc.a that probes are linked with: "+
			"run make install DESTDIR=%[1]s", dir)
	}

	inst.abi, err = target.ABIOfFile(inst.find(library))
	return inst, err
}

// find returns the host path of the installed file with the given base name, or "". It follows a symlink by looking up
// the base name of its target, because an absolute target does not resolve inside a DESTDIR.
func (inst *installation) find(name string) string {
	for hops := 0; len(inst.files[name]) == 0 && hops < 8; hops++ {
		name = inst.links[name]
	}
	if len(inst.files[name]) == 0 {
		return ""
	}
	return inst.files[name][0]
}

var libraryName = regexp.MustCompile(`^(ld-.*|lib.*\.(a|so[.0-9]*)|\w*crt.\.o)$`)

// filesToCopy lists the libraries and headers to copy. It maps each file's path in the copy to its path on the host.
func (inst *installation) filesToCopy() (map[string]string, error) {
	files := map[string]string{}
	add := func(name string) {
		if hostPath := inst.find(name); hostPath != "" && libraryName.MatchString(name) &&
			!strings.Contains(hostPath, "/gconv/") {
			files["lib/"+name] = hostPath
		}
	}

	for name := range inst.files {
		add(name)
	}

	for name := range inst.links {
		add(name)
	}

	if err := addHeaders(files, inst.headerDir); err != nil {
		return nil, err
	}

	// Debian's glibc has the headers that differ between architectures, such as bits/wordsize.h, in a subfolder.
	if multiarch := filepath.Join(inst.headerDir, inst.abi.Info().Multiarch); hostpath.IsDir(multiarch) {
		return files, addHeaders(files, multiarch)
	}
	return files, nil
}

// addHeaders adds the files below dir to the result of filesToCopy.
func addHeaders(files map[string]string, dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		// An absolute symlink would lead to the host's own header.
		file := filepath.Join(dir, name)
		if linkTarget, _ := os.Readlink(file); hostpath.IsRegular(file) && !filepath.IsAbs(linkTarget) {
			files["include/"+name] = file
		}
		return err
	})
}

var (
	folderInLinkerScript  = regexp.MustCompile(`([( ])/\S+/`)
	libcDirInLinkerScript = regexp.MustCompile(`(/\S*)/libc\.so\.6`)
	// glibcVersion finds the version in the text that libc.so.6 prints when it is run. It prefers the version of
	// Debian's package, which comes first.
	glibcVersion = regexp.MustCompile(`(?:\(Debian GLIBC |release version )(\d+\.\d+(?:\.\d+)?(?:-[\w.+~]+)?)`)
)

// Import copies the libc in a DESTDIR into the cache, so that rebuilding the libc during a run does not affect that
// run. source is the tree that the libc was built from, or "".
func Import(ctx context.Context, c *cache.Cache, destDir, source string, support Support) (Libc, error) {
	inst, err := scanDestDir(destDir)
	if err != nil {
		return Libc{}, err
	}

	files, err := inst.filesToCopy()
	if err != nil {
		return Libc{}, err
	}

	root, key, err := c.Import(ctx, files, func(dir string) error {
		return stripFoldersInLinkerScripts(filepath.Join(dir, "lib"))
	})
	if err != nil {
		return Libc{}, err
	}

	linkRoot, linkKey, err := dynamicLinkRoot(ctx, c, root, key, slices.Sorted(maps.Keys(files)))
	if err != nil {
		return Libc{}, err
	}

	headers, libraries := filepath.Join(root, "include"), filepath.Join(root, "lib")
	libc := Libc{
		Name: inst.name, ABI: inst.abi, Key: cache.Key(key, support.Key), Root: root,
		DynamicLinkRoot: linkRoot, DynamicLinkKey: cache.Key(linkKey, support.Key),
	}
	if inst.name == target.Musl {
		libc.setMuslPaths(headers, libraries, support)
		libc.Version = versionOfMusl(libc.LibraryFile, source)
		return libc, nil
	}

	libc.Interpreter = inst.abi.Info().GlibcLoader
	libc.IncludeDirs = slices.Concat([]string{support.GCCHeaders, headers}, support.SystemHeaders)
	libc.LinkDirs = append([]string{libraries}, support.GCCLibraries...)
	libc.LoaderFile = filepath.Join(libraries, path.Base(libc.Interpreter))
	libc.LibraryFile = filepath.Join(libraries, glibcFile)

	// The linker script libc.so names the folder that the loader was built to search.
	libraryDir, err := findInFile(inst.find("libc.so"), libcDirInLinkerScript)
	if err != nil {
		return Libc{}, err
	}

	libc.GuestDir = "/" + usrmerge.Path(libraryDir)
	libc.Version, err = findInFile(libc.LibraryFile, glibcVersion)
	return libc, err
}

func findInFile(file string, pattern *regexp.Regexp) (string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	match := pattern.FindSubmatch(content)
	if match == nil {
		return "", fmt.Errorf("%s is not a file of glibc: nothing in it matches %s", file, pattern)
	}
	return string(match[1]), nil
}

// stripFoldersInLinkerScripts removes the folders from the paths in linker scripts, because all libraries are now in
// dir.
func stripFoldersInLinkerScripts(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		file := filepath.Join(dir, entry.Name())
		content, readErr := os.ReadFile(file)
		if err = errors.Join(err, readErr); bytes.HasPrefix(content, []byte("/* GNU ld script")) {
			err = errors.Join(err, os.WriteFile(file, folderInLinkerScript.ReplaceAll(content, []byte("$1")), 0o644))
		}
	}
	return err
}
