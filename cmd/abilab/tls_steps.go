package main

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/statictls"
)

// stepFlags are the flags that describe a program's steps after start-up, such as --dlopen and --dlclose. They append
// to one list, which keeps the steps in command-line order.
type stepFlags struct {
	steps *[]statictls.Step
	// mode has the RTLD_* flags of the last --rtld. pendingRTLD is the text of that --rtld, until a load has used it.
	mode           statictls.Step
	pendingRTLD    string
	namespaceCount int
}

// Arguments for stepFlags.open.
const (
	baseNamespace = 0 // LM_ID_BASE
	rtldLocal     = false
	rtldGlobal    = true
)

// stepFlag is a flag that calls a function with each value.
type stepFlag struct {
	valueName string
	set       func(string) error
}

func (stepFlag) String() string { return "" }
func (f stepFlag) Type() string { return f.valueName }

func (f stepFlag) Set(value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	return f.set(value)
}

func (f *stepFlags) add(flags *pflag.FlagSet, steps *[]statictls.Step) {
	f.steps = steps
	flags.Var(stepFlag{"LIB", func(name string) error { return f.open(name, baseNamespace, rtldLocal) }}, "dlopen",
		"a library that the program loads; repeat it, and the next six flags, in the program's order")
	flags.Var(stepFlag{"LIB", func(name string) error { return f.open(name, baseNamespace, rtldGlobal) }},
		"dlopen-global", "like --dlopen, but with RTLD_GLOBAL")
	flags.Var(stepFlag{"LIB", f.openInNewNamespace}, "dlmopen", "like --dlopen, but into a new namespace")
	flags.Var(stepFlag{"LIB", f.openInLastNamespace}, "dlmopen-same",
		"like --dlopen, but into the namespace of the last --dlmopen")
	flags.Var(stepFlag{"LIB", f.close}, "dlclose", "a library that the program closes")
	flags.Var(stepFlag{"LIB", f.useTLS}, "use-tls", "a loaded library whose TLS a thread accesses")
	flags.Var(stepFlag{"FLAGS", f.setMode}, "rtld",
		"the mode of the loads that follow: now (default) or lazy, global, deepbind, nodelete, as in lazy,deepbind")
}

func (f *stepFlags) validate() error {
	if f.pendingRTLD != "" {
		return fmt.Errorf("--rtld %s must come before the loads that it applies to", f.pendingRTLD)
	}
	return nil
}

func (f *stepFlags) setMode(list string) error {
	f.mode, f.pendingRTLD = statictls.Step{}, list
	for name := range strings.FieldsFuncSeq(strings.ToLower(list), func(c rune) bool { return c == ',' || c == '|' }) {
		switch strings.TrimPrefix(strings.TrimSpace(name), "rtld_") {
		case "now", "local":
		case "lazy":
			f.mode.Lazy = true
		case "global":
			f.mode.Global = true
		case "deepbind":
			f.mode.DeepBind = true
		case "nodelete":
			f.mode.NoDelete = true
		default:
			return fmt.Errorf("%q is none of now, lazy, local, global, deepbind and nodelete", name)
		}
	}
	return nil
}

func (f *stepFlags) open(name string, namespace int, global bool) error {
	step := f.mode
	step.Name, step.Namespace, step.Global = name, namespace, step.Global || global
	*f.steps, f.pendingRTLD = append(*f.steps, step), ""
	return nil
}

func (f *stepFlags) openInNewNamespace(name string) error {
	f.namespaceCount++
	return f.open(name, f.namespaceCount, rtldLocal)
}

func (f *stepFlags) openInLastNamespace(name string) error {
	if f.namespaceCount == 0 {
		return errors.New("no --dlmopen comes before it")
	}
	return f.open(name, f.namespaceCount, rtldLocal)
}

func (f *stepFlags) close(name string) error  { return f.appendStep(statictls.Close, name) }
func (f *stepFlags) useTLS(name string) error { return f.appendStep(statictls.UseTLS, name) }

// appendStep adds a step for the library `name`. The step uses the namespace in which that library was last opened and
// is still open. If there is none, as for a dependency, it uses the namespace of the last load.
func (f *stepFlags) appendStep(action statictls.Action, name string) error {
	namespace, unmatchedCloses := -1, map[int]int{}
	for _, step := range slices.Backward(*f.steps) {
		isSameLibrary := path.Clean(step.Name) == path.Clean(name) || path.Base(step.Name) == name
		if step.Action == statictls.Open && isSameLibrary && unmatchedCloses[step.Namespace] == 0 {
			namespace = step.Namespace
			break
		}

		switch {
		case step.Action == statictls.Close && isSameLibrary:
			unmatchedCloses[step.Namespace]++
		case step.Action == statictls.Open && isSameLibrary:
			unmatchedCloses[step.Namespace]--
		case step.Action == statictls.Open && namespace < 0:
			namespace = step.Namespace
		}
	}

	*f.steps = append(*f.steps, statictls.Step{Action: action, Name: name, Namespace: max(namespace, 0)})
	return nil
}
