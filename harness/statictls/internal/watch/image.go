package watch

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

var errStatic = errors.New("it is linked statically")

// image is the address space of a Process, and the state of the loader in it.
type image struct {
	*Process
	memory
	trace       *Trace
	machine     *machine
	threadCount int

	loader mappedELF
	isMusl bool
	// rDebug is the address of glibc's _r_debug, or of musl's pointer to the same structure.
	rDebug uint64
	layout glibcLayout

	breakpoints map[uint64]breakpoint
	// displacedStepAddress is where stepOver puts its copy of an instruction. It is the loader's entry point, whose
	// code can be overwritten because it runs only once, before any breakpoint.
	displacedStepAddress uint64

	// objects are the entries of the loader's lists, by the address of their link map.
	objects       map[uint64]object
	namespaces    map[int]int // Event.Namespace by the loader's index
	lastNamespace int
	lastLinkMap   uint64
	// mayHaveNamespaces is set by a call of dlmopen.
	mayHaveNamespaces bool

	phase phase
	// currentLoad is the load whose libraries are being mapped. lastLoad is the latest that mapped any.
	currentLoad, lastLoad *Event
	tlsBeforeLastLoad     *StaticTLS // TLSAtEnd before lastLoad began
	closeCalls            int
	// eventsBeforeFork is the number of events from before a fork, or -1 if the process started with execve.
	eventsBeforeFork int
}

// phase says how far start-up has got.
type phase int

const (
	loadingAuditors phase = iota
	loadingDependencies
	running
)

// openImage finds the loader of a process. openFlag is the flag for opening /proc/PID/mem.
func openImage(trace *Trace, pid, openFlag int) (*image, error) {
	const classOffset, machineOffset, headerBytes = 4, 18, 20
	header, err := textfile.FirstBytes(procPath(pid, "exe"), headerBytes)
	if err != nil || len(header) < headerBytes {
		return nil, fmt.Errorf("its program cannot be read: %w", cmp.Or(errors.Unwrap(err), err, os.ErrInvalid))
	}

	kind := elf.Machine(binary.LittleEndian.Uint16(header[machineOffset:]))
	im := &image{
		Process: &Process{PID: pid}, trace: trace, machine: machines[kind], eventsBeforeFork: -1,
		breakpoints: map[uint64]breakpoint{}, objects: map[uint64]object{}, namespaces: map[int]int{},
	}
	if im.machine == nil {
		return nil, fmt.Errorf("programs for %s are not supported", kind)
	}

	im.wordBytes = 4 * uint64(header[classOffset]) // ELFCLASS32 is 1, and ELFCLASS64 is 2
	if im.file, err = os.OpenFile(procPath(pid, "mem"), openFlag, 0); err != nil {
		return nil, fmt.Errorf("its memory cannot be opened: %w", errors.Unwrap(err))
	}

	if err := im.findLoader(); err != nil {
		return nil, errors.Join(err, im.file.Close())
	}
	return im, nil
}

func (im *image) findLoader() error {
	const atPhdr, atBase, atExecfn, entryOffset = 3, 7, 31, 24
	auxv := map[uint64]uint64{}
	words := decodeWords([]byte(textfile.ReadOrEmpty(procPath(im.PID, "auxv"))), im.wordBytes)
	for i := 0; i+1 < len(words); i += 2 {
		auxv[words[i]] = words[i+1]
	}

	// Without AT_BASE, the program is either static or the loader itself.
	base := cmp.Or(auxv[atBase], auxv[atPhdr]&^(pageBytes-1))
	dynamic := im.segmentAt(base, elf.PT_DYNAMIC)
	im.loader, im.displacedStepAddress = im.elfAt(base, dynamic.address), base+im.word(base+entryOffset)

	muslDebug := im.loader.lookUp("_dl_debug_addr").address
	im.isMusl, im.rDebug = muslDebug != 0, cmp.Or(muslDebug, im.loader.lookUp("_r_debug").address)
	switch isKnown := im.isMusl || im.rDebug != 0 && im.loader.lookUp("_dl_signal_error").address != 0; {
	case !isKnown && auxv[atBase] == 0:
		return errStatic
	case !isKnown:
		return errors.New("its loader is neither musl's nor that of glibc 2.27 or later")
	}

	im.readProgram()
	if auxv[atBase] == 0 {
		program := im.Settings.applyOptions(im.procStrings("cmdline"))
		im.Loader, im.Program = im.Program, im.captureLibrary(im.PID, program)
	} else if name := im.cString(auxv[atExecfn]); !strings.HasPrefix(name, "/proc/") {
		// Prefer the name by which it was started: redis-server, for one, is a link to redis-check-rdb.
		if byExecName := im.captureLibrary(im.PID, name); byExecName.File == im.Program.File {
			im.Program = byExecName
		}
	}
	return nil
}

func (im *image) readProgram() {
	im.Program = &Library{Name: programName(im.PID), File: im.trace.files.add(os.Open(procPath(im.PID, "exe")))}
	im.Environment = im.procStrings("environ")
	im.Settings = settingsFrom(im.Environment)
}

// procStrings reads a list of null-terminated strings from /proc.
func (im *image) procStrings(name string) []string {
	return strings.Split(textfile.ReadOrEmpty(procPath(im.PID, name)), "\x00")
}

func programName(pid int) string {
	name, err := os.Readlink(procPath(pid, "exe"))
	if err != nil {
		return strings.TrimSpace(textfile.ReadOrEmpty(procPath(pid, "comm")))
	}
	return strings.TrimSuffix(name, " (deleted)")
}

func isELF(path string) bool {
	magic, _ := textfile.FirstBytes(path, int64(len(elf.ELFMAG)))
	return string(magic) == elf.ELFMAG
}

// fork returns the image of a child process, which has its parent's libraries, recorded events and breakpoints. It
// returns nil if the child's memory cannot be opened.
func (im *image) fork(pid int) *image {
	child, process := *im, *im.Process
	process.PID, process.Events, process.Refusals = pid, slices.Clone(im.Events), slices.Clone(im.Refusals)

	child.Process, child.threadCount, child.eventsBeforeFork = &process, 0, len(im.Events)
	child.currentLoad, child.lastLoad = nil, nil
	child.breakpoints, child.objects = maps.Clone(im.breakpoints), maps.Clone(im.objects)
	child.namespaces = maps.Clone(im.namespaces)

	var err error
	if child.file, err = os.OpenFile(procPath(pid, "mem"), os.O_RDWR, 0); err != nil {
		return nil
	}
	return &child
}

// finish adds the process to the trace.
func (im *image) finish() {
	_ = im.file.Close()
	if len(im.Events) > im.eventsBeforeFork && (im.phase == running || len(im.Refusals) > 0) {
		im.trace.Processes = append(im.trace.Processes, im.Process)
	}
}
