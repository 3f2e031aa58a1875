package statictls

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

// Libc describes a loader. Distributions backport changes, so its behaviour is detected from strings in its files. The
// version number is used only for changes that cannot be detected that way.
type Libc struct {
	Name    target.Libc `json:"name"`
	Version string      `json:"version,omitempty"`
	ABI     target.ABI  `json:"abi"`
	Loader  string      `json:"loader"`
	// HasTunables is set if the loader has the tunable glibc.rtld.optional_static_tls.
	HasTunables bool `json:"tunable"`

	loader file
	// The search order is foldersBeforeCache, cachedPaths, confFolders, defaultFolders. cachedPaths comes from
	// ld.so.cache. confFolders comes from ld.so.conf, and is used only if there is no cache.
	foldersBeforeCache, defaultFolders, confFolders []string
	cachedPaths                                     map[string][]string

	glibcMinor        int  // the N of glibc 2.N
	hasDepthFirstSort bool // the loader has the depth-first dependency sort of glibc 2.35
	hasHWCaps         bool // the loader searches the glibc-hwcaps folders of x86-64
	// minStaticTLSAlign is the alignment of the thread descriptor, which is the minimum alignment of static TLS.
	minStaticTLSAlign int64
}

const glibcSoname = "libc.so.6"

var (
	glibcVersion = regexp.MustCompile(`^ release version (2\.(\d+))`)
	muslVersion  = regexp.MustCompile(`[^\d.](1\.[12]\.\d+)\x00`)
	// glibc's loader stores its default folders as consecutive strings, each with a slash at both ends.
	glibcFolders = regexp.MustCompile(`^(?:/[\w./+-]*lib[\w./+-]*/\x00)+`)
)

// libcAt inspects the loader at a path. The result is cached.
func (root *RootFS) libcAt(interpreter string, abi target.ABI) (*Libc, error) {
	key := interpreter + "\x00" + string(abi)
	if known := root.libcs[key]; known != nil {
		return known, nil
	}

	loader, err := root.read(interpreter)
	if err != nil {
		return nil, incompletef("needs the loader %v; pass its root filesystem as --root", err)
	} else if loader.ABI != abi {
		return nil, incompletef("the loader %s is for %s; pass the program's root filesystem as --root",
			interpreter, loader.ABI)
	}

	content, err := root.resolver.ReadFile(interpreter)
	if err != nil {
		return nil, IncompleteError{err}
	}

	c := &Libc{ABI: abi, Loader: interpreter, loader: loader}
	switch {
	case bytes.Contains(content, []byte("musl libc")):
		err = root.inspectMusl(c, content)
	case bytes.Contains(content, []byte("cannot allocate memory in static TLS block")):
		err = root.inspectGlibc(c, content)
	default:
		err = incompletef("the loader %s is neither glibc's nor musl's", interpreter)
	}

	if err == nil {
		root.libcs[key] = c
	}
	return c, err
}

func (root *RootFS) inspectMusl(c *Libc, loader []byte) error {
	c.Name, c.defaultFolders = target.Musl, []string{"/lib", "/usr/local/lib", "/usr/lib"}
	if !bytes.Contains(loader, []byte("initial-exec TLS resolves to dynamic definition")) {
		return incompletef("%s is an old musl, which accepts initial-exec TLS in a dlopened library "+
			"and then corrupts memory", c.Loader)
	}

	if match := muslVersion.FindSubmatch(loader); match != nil {
		c.Version = string(match[1])
	}

	name := strings.TrimSuffix(path.Base(c.ABI.Info().MuslLoader), ".so.1") + ".path"
	pathFile := path.Join(path.Dir(path.Dir(c.Loader)), "etc", name)
	if text, err := root.resolver.ReadFile(pathFile); err == nil {
		c.defaultFolders = strutil.Split(string(text), ":\n")
	}
	return nil
}

func (root *RootFS) inspectGlibc(c *Libc, loader []byte) (err error) {
	contains := func(text string) bool { return bytes.Contains(loader, []byte(text)) }
	c.Name, c.HasTunables, c.hasDepthFirstSort = target.Glibc, contains(optionalTunable), contains(sortTunable)
	c.hasHWCaps = contains("x86-64-v4:x86-64-v3:x86-64-v2")
	switch {
	case c.tlsGrowsDown():
		c.minStaticTLSAlign = 64
	case contains("__rseq_offset"):
		c.minStaticTLSAlign = 32 // for the rseq area in the thread descriptor
	default:
		c.minStaticTLSAlign = 16
	}

	c.defaultFolders = builtInFolders(loader)
	if c.cachedPaths, err = root.readCache(); err == nil && c.cachedPaths == nil {
		c.confFolders, err = root.readConfig("/etc/ld.so.conf", map[string]bool{})
	}
	if err != nil {
		return IncompleteError{err}
	}

	// Before glibc 2.33 the version string is only in libc.so.6, and not in the loader.
	libcBesideLoader := path.Join(path.Dir(c.loader.resolved.Path), glibcSoname)
	const noDefaultLibPaths = false
	systemLibcs := c.systemPaths(glibcSoname, nil, noDefaultLibPaths)
	for _, name := range append([]string{c.Loader, libcBesideLoader}, systemLibcs...) {
		if f, err := root.read(name); err == nil && f.ABI == c.ABI && root.readVersion(c, name) {
			return nil
		}
	}
	return incompletef("the loader %s has no %s that states its version", c.Loader, glibcSoname)
}

func (root *RootFS) readVersion(c *Libc, name string) bool {
	content, _ := root.resolver.ReadFile(name)
	match := glibcVersion.FindSubmatch(content[max(bytes.Index(content, []byte(" release version 2.")), 0):])
	if match != nil {
		c.Version = string(match[1])
		c.glibcMinor, _ = strconv.Atoi(string(match[2]))
	}
	return match != nil
}

// builtInFolders finds the longest list of default folders in the loader's file.
func builtInFolders(loader []byte) (folders []string) {
	for i := 1; i < len(loader); i++ {
		if loader[i] != '/' || loader[i-1] != 0 {
			continue
		}
		candidates := strutil.Split(string(glibcFolders.Find(loader[i:min(i+1024, len(loader))])), "\x00")
		if len(candidates) > len(folders) {
			folders = candidates
		}
	}
	return folders
}

// tlsGrowsDown reports whether TLS blocks are below the thread pointer (TLS variant II).
func (c *Libc) tlsGrowsDown() bool {
	return c.ABI.Info().TLSVariant == 2
}

// surplusPerNamespace is what each link-map namespace adds to the surplus: room for a libc, and for other libraries.
func (c *Libc) surplusPerNamespace() int64 {
	if c.glibcMinor == 31 {
		// A glibc 2.31 that has the tunables got them from a backport of a draft patch. That draft reserved 192 bytes
		// for libc, which is more than any upstream release does.
		return 192 + 144
	}
	return 144 + 144
}

// defersTLSDESC reports whether lazy binding defers TLSDESC relocations.
func (c *Libc) defersTLSDESC() bool { return c.tlsGrowsDown() && c.glibcMinor < 34 }

// dlopenIsInLibc reports whether dlopen is in libc itself, and not in libdl.
func (c *Libc) dlopenIsInLibc() bool { return c.Name == target.Musl || c.glibcMinor >= 34 }

// libcFor picks the loader for a library that the user named without a program.
func (root *RootFS) libcFor(library file) (*Libc, error) {
	info := library.ABI.Info()
	needs := func(prefix string) bool {
		return slices.ContainsFunc(library.Needed, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}

	if info.MuslLoader != "" && (needs("libc.musl-") || slices.Contains(library.Needed, "libc.so")) {
		return root.libcAt(info.MuslLoader, library.ABI)
	}

	c, err := root.libcAt(info.GlibcLoader, library.ABI)
	if err != nil && info.MuslLoader != "" && !needs(glibcSoname) {
		if musl, muslErr := root.libcAt(info.MuslLoader, library.ABI); muslErr == nil {
			return musl, nil
		}
	}
	return c, err
}
