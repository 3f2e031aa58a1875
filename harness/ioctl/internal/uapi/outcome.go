package uapi

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Count returns how many proofs (tests of one ioctl on the driver, from one 32-bit caller) ended with the verdict.
func (r Report) Count(verdict Verdict) (count int) {
	for _, ioctl := range r.Ioctls {
		for _, v := range ioctl.Views {
			if v.Proof != nil && v.Proof.Verdict == verdict {
				count++
			}
		}
	}
	return count
}

// Unportable returns how many ioctls differ in number or layout between ABIs or widths of time_t.
func (r Report) Unportable() (count int) {
	for _, ioctl := range r.Ioctls {
		if len(ioctl.Differs()) > 0 {
			count++
		}
	}
	return count
}

// Outcome reports whether a fault was found: a broken ioctl if the driver was called, and otherwise an unportable one.
// If there is no fault, untested is the reason why the result is still not a pass, or nil.
func (r Report) Outcome(calledDriver bool) (faulty bool, untested error) {
	switch {
	case calledDriver && r.Count(Broken) > 0, !calledDriver && r.Unportable() > 0:
		return true, nil
	case len(r.Problems) > 0:
		return false, fmt.Errorf("not all of %s compiles; -I, -D or --include may supply what it lacks, "+
			"and --only can leave a macro out", r.Header)
	case len(r.Ioctls) == 0:
		return false, fmt.Errorf("%s defines no ioctl; "+
			"for an ioctl that is defined without _IO, use --arg", r.Header)
	case calledDriver:
		return false, r.unprovedError()
	}
	return false, r.untypedError()
}

// unprovedError returns an error if the test calls to the driver did not show enough for a pass.
func (r Report) unprovedError() error {
	var faulted, unproved []string
	for _, ioctl := range r.Ioctls {
		if ioctl.hasProof(func(p Proof) bool { return p.KernelFault }) {
			faulted = append(faulted, ioctl.Name)
		}
		isPortable := len(ioctl.Differs()) == 0 && !ioctl.isUntyped()
		if ioctl.hasProof(func(p Proof) bool { return p.Verdict != Translated && (!isPortable || p.PreventsPass) }) {
			unproved = append(unproved, ioctl.Name)
		}
	}

	switch {
	case len(faulted) > 0:
		return fmt.Errorf("the kernel crashed or warned in %s", abbreviatedList(faulted))
	case r.Count(Translated) == 0:
		return errors.New("every proof was inconclusive")
	case len(unproved) > 0:
		return fmt.Errorf("neither portable nor proved to be translated: %s; "+
			"--setup can prepare a call, and --only can leave an ioctl out", abbreviatedList(unproved))
	}
	return r.unprovedABIError()
}

func (i Ioctl) hasProof(test func(Proof) bool) bool {
	return slices.ContainsFunc(i.Views, func(v View) bool { return v.Proof != nil && test(*v.Proof) })
}

// isUntyped reports whether the header gives no type for the argument, so that no layout was compared.
func (i Ioctl) isUntyped() bool { return i.Views[0].Argument == nil }

func abbreviatedList(names []string) string {
	const maxShown = 4
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
	}
	return strings.Join(names, ", ")
}

// unprovedABIError returns an error if some ABI has no ioctl that was proved to be translated.
func (r Report) unprovedABIError() error {
	translated, undefinedFor := map[target.ABI]bool{}, []Caller{}
	for _, ioctl := range r.Ioctls {
		undefinedFor = append(undefinedFor, ioctl.UndefinedFor...)
		for _, v := range ioctl.Views {
			if v.Proof != nil {
				translated[v.Caller.ABI] = translated[v.Caller.ABI] || v.Proof.Verdict == Translated
			}
		}
	}

	var unprovedABIs []string
	for abi, anyTranslated := range translated {
		if !anyTranslated {
			unprovedABIs = append(unprovedABIs, string(abi))
		}
	}

	slices.Sort(unprovedABIs)
	if len(unprovedABIs) > 0 {
		return fmt.Errorf("every proof for %s was inconclusive", strings.Join(unprovedABIs, " and "))
	}

	for _, caller := range undefinedFor {
		if caller != caller.Native() && !translated[caller.ABI] {
			return fmt.Errorf("no call was made from %s, for which the header defines none of these ioctls; "+
				"--abi can leave it out", caller)
		}
	}
	return nil
}

// untypedError returns an error if the layout of some ioctl was not compared, because its type is unknown.
func (r Report) untypedError() error {
	var untyped []string
	for _, ioctl := range r.Ioctls {
		if ioctl.isUntyped() {
			untyped = append(untyped, ioctl.Name)
		}
	}

	if len(untyped) == 0 {
		return nil
	}
	return fmt.Errorf("no layout was compared for %s, because the header gives no type; "+
		"give each one's type with --arg NAME=TYPE, or NAME=void if it takes no pointer, or leave it out with --only",
		abbreviatedList(untyped))
}

// Select keeps the ioctls and problems that match one of the patterns, in any letter case. Each pattern must match.
func (r Report) Select(patterns []string) (Report, error) {
	if len(patterns) == 0 {
		return r, nil
	}

	matchedPatterns := map[string]bool{}
	unwanted := func(name string) bool {
		wanted := false
		macroName, _, _ := strings.Cut(name, "(")
		for _, pattern := range patterns {
			matched, _ := path.Match(strings.ToUpper(strings.TrimSpace(pattern)), strings.ToUpper(macroName))
			if matched {
				wanted, matchedPatterns[pattern] = true, true
			}
		}
		return !wanted
	}

	r.Ioctls = slices.DeleteFunc(slices.Clone(r.Ioctls), func(i Ioctl) bool { return unwanted(i.Name) })
	r.Problems = slices.DeleteFunc(slices.Clone(r.Problems), func(p Problem) bool {
		return p.Name != "" && unwanted(p.Name)
	})

	for _, pattern := range patterns {
		if !matchedPatterns[pattern] {
			return r, fmt.Errorf("--only %s matches no ioctl of %s", pattern, r.Header)
		}
	}
	return r, nil
}
