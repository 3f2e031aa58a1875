package watch

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	glibcStaticTLSError = "cannot allocate memory in static TLS block"
	muslStaticTLSError  = "initial-exec TLS resolves to dynamic definition in "
)

// watchLoader sets the breakpoints of a program that is stopped at its first instruction.
func (im *image) watchLoader() {
	im.breakAt(im.loader, inLoader, "_dl_debug_state", (*image).onDebugState)
	im.watchFunctions(im.loader, inLoader)

	if lostPrivileges(im.PID) {
		im.trace.noteUnwatched(im.Program.Name, errors.New("it is set-user-ID, and loses that privilege under ptrace"))
	}
}

func lostPrivileges(pid int) bool {
	var program unix.Stat_t
	return os.Geteuid() != 0 && unix.Stat(procPath(pid, "exe"), &program) == nil &&
		program.Mode&unix.S_ISUID != 0 && int(program.Uid) != os.Geteuid()
}

// watchFunctions sets breakpoints in the dlopen, dlmopen, dlclose and _dl_signal_error that object defines. musl has
// dlopen in its loader. glibc has it in libc.so.6, or before 2.34 in libdl.so.2. Before glibc 2.37, both the loader and
// libc.so.6 have a _dl_signal_error.
func (im *image) watchFunctions(object mappedELF, ownerLinkMap uint64) {
	im.breakAt(object, ownerLinkMap, "dlopen", (*image).onDlopen)
	if !im.isMusl {
		im.breakAt(object, ownerLinkMap, "dlmopen", (*image).onDlmopen)
		im.breakAt(object, ownerLinkMap, "dlclose", (*image).onDlclose)
		im.breakAt(object, ownerLinkMap, "_dl_signal_error", (*image).onSignalError)
	}
}

func (im *image) onDlopen(t *thread, r registers) {
	caller := im.objectAt(r.returnAddress(im.memory))
	im.onOpen(t, caller, caller.namespace, r.argument(im.memory, 0), r.argument(im.memory, 1))
}

func (im *image) onDlmopen(t *thread, r registers) {
	im.mayHaveNamespaces = true
	caller, namespace := im.objectAt(r.returnAddress(im.memory)), int(im.signExtend(r.argument(im.memory, 0)))
	im.onOpen(t, caller, namespace, r.argument(im.memory, 1), r.argument(im.memory, 2))
}

func (im *image) onOpen(t *thread, caller object, namespace int, name, mode uint64) {
	t.pendingDlopen = nil
	if name == 0 || im.phase != running {
		return
	}

	t.pendingDlopen = &Event{Name: im.cString(name), Mode: Mode(mode), Caller: caller.Library}
	if o, isLoaded := im.findLoaded(t.id, t.pendingDlopen.Name, namespace); isLoaded {
		im.recordReopen(o, *t.pendingDlopen)
	}
}

func (im *image) onDlclose(t *thread, r registers) {
	t.lastLoad = nil
	im.updateTLSAtEnd()

	if o, found := im.objects[r.argument(im.memory, 0)]; found {
		im.closeCalls++
		o.closeOrder = im.closeCalls
		im.objects[o.linkMap] = o
	}
}

// onDebugState runs at _dl_debug_state, which the loader calls when it is about to change its link map lists, and when
// it has finished.
func (im *image) onDebugState(t *thread, _ registers) {
	lists := im.linkMapLists()
	wasInDlopen := t.pendingDlopen != nil
	im.recordChanges(t, lists)

	switch state := lists[0].state; {
	case im.phase == loadingAuditors && state == stateAdd && !im.isMusl:
		im.phase = loadingDependencies
	case im.phase != running && state == stateConsistent && (im.isMusl || im.phase == loadingDependencies):
		im.phase = running
		im.updateTLSAtEnd()
		im.TLSAtStart = im.TLSAtEnd
	case im.isMusl && state == stateAdd:
		t.stopsAtSyscalls = true // after a failure, musl unmaps the new libraries before it calls this function again
	case im.isMusl && !t.stopsAtSyscalls && wasInDlopen:
		im.trace.noteUnwatched(im.Program.Name, errors.New("musl before 1.2.2 does not report the start of a load"))
		im.currentLoad = nil
	case !slices.ContainsFunc(lists, func(l namespaceList) bool { return l.state != stateConsistent }):
		im.currentLoad, t.stopsAtSyscalls = nil, false
		if im.isMusl {
			t.pendingDlopen = nil
		}
	}
}

// onSyscall looks for a library that musl has just mapped.
func (im *image) onSyscall(t *thread) {
	if im.word(im.lastLinkMap+lNextWord*im.wordBytes) != 0 {
		im.recordChanges(t, im.linkMapLists())
	}
}

// onSignalError runs for _dl_signal_error(errcode, objname, occasion, errstring).
func (im *image) onSignalError(t *thread, r registers) {
	im.recordChanges(t, im.linkMapLists())
	t.pendingDlopen = nil

	if im.cString(r.argument(im.memory, 3)) == glibcStaticTLSError {
		libraryInError := im.cString(r.argument(im.memory, 1))
		im.recordRefusal(libraryInError, libraryInError+": "+glibcStaticTLSError)
	}
}

// findMuslRefusal records musl's static TLS error, if dlerror would return one. The pointer to that text is in struct
// pthread, which is next to the thread pointer and whose layout is private.
func (im *image) findMuslRefusal(tid int) {
	const wordsAround = 32
	r, err := im.machine.registersOf(tid)
	if err != nil {
		return
	}

	start := r.threadPointer()
	if r.linkRegister != 0 {
		start -= wordsAround * im.wordBytes // on arm64 the structure is below the thread pointer
	}

	for _, word := range im.words(start, wordsAround) {
		message := im.cString(word)
		if _, libraryInError, found := strings.Cut(message, muslStaticTLSError); found && im.isAboutLastLoad(message) {
			im.recordRefusal(libraryInError, message)
			return
		}
	}
}

// isAboutLastLoad reports whether musl's message is about a library of the latest load.
func (im *image) isAboutLastLoad(message string) bool {
	return slices.ContainsFunc(im.lastLoad.Mapped, func(lib *Library) bool {
		return strings.HasPrefix(message, "Error relocating "+lib.Name+": ")
	})
}

func (im *image) onThreadExit(t *thread, status unix.WaitStatus) {
	if status.Signaled() && im.currentLoad != nil && im.currentLoad == t.lastLoad {
		im.recordChanges(t, im.linkMapLists())
		im.currentLoad.KilledDuringLoad = true
	}
	im.updateTLSAtEnd()
}
