package statictls

import (
	"bytes"
	"debug/elf"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Libc is a loader, and the rules that its files show it to follow. Distributions backport
// changes, so the version decides only what leaves no trace in them.
type Libc struct {
	Name    target.Libc `json:"name"`
	Version string      `json:"version,omitempty"`
	ABI     target.ABI  `json:"abi"`
	Loader  string      `json:"loader"`
	// Tunable is set if glibc.rtld.optional_static_tls exists.
	Tunable bool `json:"tunable"`

	loader file
	// folders are searched last. cached and configured, which are ldconfig's, come just before, and first before those.
	first, folders, configured []string
	cached                     map[string][]string

	minor      int // of glibc 2
	depthFirst bool
	// threadAlign is the alignment of the thread's descriptor, and so the least that static TLS has.
	threadAlign int64
}

const glibcSoname = "libc.so.6"

var (
	glibcVersion = regexp.MustCompile(`^ release version (2\.(\d+))`)
	muslVersion  = regexp.MustCompile(`[^\d.](1\.[12]\.\d+)\x00`)
	// glibc's loader holds its folders as one run of strings, each with a slash at both ends.
	glibcFolders = regexp.MustCompile(`^(?:/[\w./+-]*lib[\w./+-]*/\x00)+`)
)

func (s *System) libcAt(interpreter string, abi target.ABI) (*Libc, error) {
	key := interpreter + "\x00" + string(abi)
	if known := s.libcs[key]; known != nil {
		return known, nil
	}
	loader, err := s.read(interpreter)
	if err != nil {
		return nil, incomplete("needs the loader %v; --root takes the folder that holds its system", err)
	} else if loader.ABI != abi {
		return nil, incomplete("the loader %s is for %s; --root takes the folder that holds its system", interpreter, loader.ABI)
	}
	content, err := s.Root.ReadFile(interpreter)
	if err != nil {
		return nil, IncompleteError{err}
	}
	c := &Libc{ABI: abi, Loader: interpreter, loader: loader}
	switch {
	case bytes.Contains(content, []byte("musl libc")):
		err = s.learnMusl(c, content)
	case bytes.Contains(content, []byte("cannot allocate memory in static TLS block")):
		err = s.learnGlibc(c, content)
	default:
		err = incomplete("the loader %s is neither glibc's nor musl's", interpreter)
	}
	if err == nil {
		s.libcs[key] = c
	}
	return c, err
}

func (s *System) learnMusl(c *Libc, loader []byte) error {
	c.Name, c.folders = target.Musl, []string{"/lib", "/usr/local/lib", "/usr/lib"}
	if !bytes.Contains(loader, []byte("initial-exec TLS resolves to dynamic definition")) {
		return incomplete("%s is a musl so old that it accepts initial-exec TLS in a dlopened library, and corrupts memory", c.Loader)
	}
	if match := muslVersion.FindSubmatch(loader); match != nil {
		c.Version = string(match[1])
	}
	list := path.Join(path.Dir(path.Dir(c.Loader)), "etc", strings.TrimSuffix(path.Base(c.ABI.Info().MuslLoader), ".so.1")+".path")
	if text, err := s.Root.ReadFile(list); err == nil {
		c.folders = split(string(text), ":\n")
	}
	return nil
}

func (s *System) learnGlibc(c *Libc, loader []byte) (err error) {
	has := func(text string) bool { return bytes.Contains(loader, []byte(text)) }
	c.Name, c.Tunable, c.depthFirst = target.Glibc, has(optionalTunable), has(sortTunable)
	switch {
	case c.growsDown():
		c.threadAlign = 64
	case has("__rseq_offset"):
		c.threadAlign = 32 // for the rseq area in the descriptor
	default:
		c.threadAlign = 16
	}
	c.folders = builtInFolders(loader)
	if c.cached, err = s.readCache(); err == nil && c.cached == nil {
		c.configured, err = s.readConfig("/etc/ld.so.conf", map[string]bool{})
	}
	if err != nil {
		return IncompleteError{err}
	}
	// Before 2.33 only libc states the version.
	for _, name := range slices.Concat([]string{c.Loader, path.Join(path.Dir(c.loader.place.Path), glibcSoname)}, c.systemPaths(glibcSoname, false)) {
		if f, err := s.read(name); err == nil && f.ABI == c.ABI && s.readVersion(c, name) {
			return nil
		}
	}
	return incomplete("the loader %s has no %s that states its version", c.Loader, glibcSoname)
}

func (s *System) readVersion(c *Libc, name string) bool {
	content, _ := s.Root.ReadFile(name)
	match := glibcVersion.FindSubmatch(content[max(bytes.Index(content, []byte(" release version 2.")), 0):])
	if match != nil {
		c.Version = string(match[1])
		c.minor, _ = strconv.Atoi(string(match[2]))
	}
	return match != nil
}

func builtInFolders(loader []byte) (folders []string) {
	for i := 1; i < len(loader); i++ {
		if loader[i] != '/' || loader[i-1] != 0 {
			continue
		}
		if run := split(string(glibcFolders.Find(loader[i:min(i+1024, len(loader))])), "\x00"); len(run) > len(folders) {
			folders = run
		}
	}
	return folders
}

// growsDown is true where blocks lie below the thread pointer.
func (c *Libc) growsDown() bool {
	machine := c.ABI.Info().Machine
	return machine == elf.EM_X86_64 || machine == elf.EM_386
}

// namespaceBytes is what each namespace adds to the reserve: room for a libc, and for other libraries.
func (c *Libc) namespaceBytes() int64 {
	if c.minor == 31 {
		return 192 + 144 // the tunables came to 2.31 in a draft that allowed more for libc than any release did
	}
	return 144 + 144
}

// defersDescriptors is true if lazy binding puts off TLSDESC relocations. That shows only with
// an auditor, and then these versions bind lazily even what was linked with -z now.
func (c *Libc) defersDescriptors() bool { return c.growsDown() && c.minor < 34 }

// HasDlopen is false if a program needs libdl for it.
func (c *Libc) HasDlopen() bool { return c.Name == target.Musl || c.minor >= 34 }

// libcFor picks the loader that a minimal program would have in order to load a library.
func (s *System) libcFor(library file) (*Libc, error) {
	info := library.ABI.Info()
	needs := func(prefix string) bool {
		return slices.ContainsFunc(library.Needed, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}
	if info.MuslLoader != "" && (needs("libc.musl-") || slices.Contains(library.Needed, "libc.so")) {
		return s.libcAt(info.MuslLoader, library.ABI)
	}
	c, err := s.libcAt(info.GlibcLoader, library.ABI)
	if err != nil && info.MuslLoader != "" && !needs(glibcSoname) {
		if musl, other := s.libcAt(info.MuslLoader, library.ABI); other == nil {
			return musl, nil
		}
	}
	return c, err
}
