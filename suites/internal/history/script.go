// Package history generates, shrinks and prints test cases for the dynamic loader. A history is one such case: a list
// of steps, such as dlopen, a thread's start or an access to a thread-local variable.
// fixtures/tls/history/interpreter.c runs it.
package history

import (
	"fmt"
	"strings"
)

// Script is the steps of a history, or the body of a step: the steps that are nested inside that step.
type Script []Step

// Verb says what a step does. fixtures/tls/history/steps.h has the details.
type Verb string

// The verbs.
const (
	WriteLibrary   Verb = "library"             // writes a library's file
	SetOptionalTLS Verb = "optional_static_tls" // sets glibc.rtld.optional_static_tls to Count
	Startup        Verb = "startup"             // runs its body in the constructor of BodyLibrary, before main
	Open           Verb = "open"                // runs its body in the constructor of BodyLibrary
	Close          Verb = "close"               // runs its body in the destructor of BodyLibrary
	Touch          Verb = "touch"               // accesses one library's block
	TouchAll       Verb = "check"               // accesses every library's block
	StartThread    Verb = "start"               // starts TargetThread
	StopThread     Verb = "stop"                // ends TargetThread, which runs the body in a key destructor
	ThreadLocal    Verb = "thread_local"        // registers its body as a library's thread_local destructor
	Fork           Verb = "fork"                // runs its body in the child
	Repeat         Verb = "repeat"              // runs its body Count times, and looks for leaks
	CheckSurplus   Verb = "check_surplus"       // checks that its body frees the static TLS that it takes
)

// Model is how a library's code accesses thread-local variables.
type Model string

// The models.
const (
	Traditional Model = "traditional" // __tls_get_addr
	Descriptor  Model = "descriptor"  // TLSDESC
	InitialExec Model = "initial_exec"
)

// Defect makes the loader refuse a library. The names are those of fixtures/tls/history/defects.h.
type Defect string

// Flag is an option of a step. The names are those of fixtures/tls/history/script.h.
type Flag string

// The flags, in four groups: for WriteLibrary, for Open, for StartThread, and for both Touch and TouchAll.
const (
	LinkedNodelete   Flag = "linked_nodelete"
	CallsUndefined   Flag = "calls_absent" // has a PLT entry for an undefined function
	Truncated        Flag = "truncated"
	WeakImport       Flag = "weak_import"
	Unique           Flag = "unique"             // STB_GNU_UNIQUE
	Protected        Flag = "protected"          // STV_PROTECTED
	EmptySegment     Flag = "empty_segment"      // has a PT_TLS of size 0
	CheckAlignOffset Flag = "check_align_offset" // require address == p_vaddr mod p_align, despite a known bug
	Preloaded        Flag = "preloaded"
	UsedByMalloc     Flag = "used_by_malloc" // malloc accesses the library's TLS

	Lazy     Flag = "lazy"
	Global   Flag = "global"
	Nodelete Flag = "nodelete"
	Noload   Flag = "noload"
	Deepbind Flag = "deepbind"
	// DespiteKnownBugs opens a library even if that is known to trigger a bug of the libc.
	DespiteKnownBugs Flag = "despite_bugs"

	UserStack Flag = "user_stack"
	Detached  Flag = "detached"
	NoGuard   Flag = "no_guard"
	LibcState Flag = "libc_state" // the thread checks and sets its dlerror message, key values and locale

	ByExport      Flag = "export" // a variable that the library exports
	ByLocal       Flag = "local"  // a static variable
	ByImport      Flag = "import" // a variable that the library imports
	ByDlsym       Flag = "dlsym"
	ByTLSGetAddr  Flag = "get_addr" // __tls_get_addr
	ByIteratePhdr Flag = "phdr"     // dl_iterate_phdr and dlinfo
	ByAllMethods  Flag = "all_methods"
)

// These limits and numbers are those of fixtures/tls/history/module.h and library_file.h.
const (
	maxThreads     = 16
	maxAlignOffset = 128
	maxTdataSize   = 2048
	maxNeeded      = 3

	absentLibrary = 196 // a library that is never written. Generated libraries have lower numbers
	libc          = 198
	mainProgram   = 199
)

// Spec describes a library. With a Size of 0 the library has no TLS block.
type Spec struct {
	Model              Model
	Size, TdataSize    int   // p_memsz and p_filesz
	Align, AlignOffset int   // p_align, and p_vaddr modulo p_align
	Needs              []int // DT_NEEDED
	ImportsFrom        int   // the library whose variable it imports
	Defect             Defect
}

// Step is one line of a script, with its body. A step whose thread or library does not exist is still valid.
type Step struct {
	Verb         Verb
	Thread       int // the thread that runs the step
	Library      int
	Namespace    int // 0 for dlopen, or else a namespace of dlmopen
	TargetThread int // the thread to start or stop
	BodyLibrary  int // the library whose constructor or destructor runs the body
	Count        int
	StackSize    int // a thread's stack size
	StackUsed    int // how much of its stack a thread overwrites
	Spec         Spec
	Flags        []Flag
	Body         Script
}

// Len counts the steps, including those in bodies.
func (s Script) Len() int {
	count := len(s)
	for _, step := range s {
		count += step.Body.Len()
	}
	return count
}

// String returns the text that the interpreter reads.
func (s Script) String() string {
	var text strings.Builder
	s.write(&text, "")
	return text.String()
}

func (s Script) write(text *strings.Builder, indent string) {
	for _, step := range s {
		text.WriteString(indent + step.line())
		if len(step.Body) > 0 {
			text.WriteString(" {\n")
			step.Body.write(text, indent+"  ")
			text.WriteString(indent + "}")
		}
		text.WriteString("\n")
	}
}

func (s Step) line() string {
	line := string(s.Verb)
	addField := func(key string, value int) {
		if value != 0 {
			line += fmt.Sprintf(" %s=%d", key, value)
		}
	}

	addField("library", s.Library)
	addField("other", s.TargetThread)
	addField("thread", s.Thread)
	addField("namespace", s.Namespace)
	addField("count", s.Count)
	addField("stack", s.StackSize)
	addField("used", s.StackUsed)
	if len(s.Body) > 0 {
		addField("in", s.BodyLibrary)
	}

	if s.Spec.Model != "" {
		line += " model=" + string(s.Spec.Model)
	}
	if s.Spec.Defect != "" {
		line += " defect=" + string(s.Spec.Defect)
	}
	addField("size", s.Spec.Size)
	addField("image", s.Spec.TdataSize)
	addField("align", s.Spec.Align)
	addField("align_offset", s.Spec.AlignOffset)
	addField("uses", s.Spec.ImportsFrom)
	for i, needed := range s.Spec.Needs {
		addField(fmt.Sprintf("needs[%d]", i), needed)
	}

	separator := " flags="
	for _, flag := range s.Flags {
		line, separator = line+separator+string(flag), "+"
	}
	return line
}
