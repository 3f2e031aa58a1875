package uapi

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Count returns how many proofs ended with a verdict.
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

// Unportable returns how many ioctls differ between callers.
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

// unprovedError returns an error if some ABI has no ioctl that was proved to be translated.
func (r Report) unprovedError() error {
	if r.Count(Translated) == 0 {
		return errors.New("every proof was inconclusive")
	}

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

// untypedError returns an error if some ioctl is a plain number, whose argument type is unknown.
func (r Report) untypedError() error {
	if at := slices.IndexFunc(r.Ioctls, func(i Ioctl) bool { return i.Views[0].PlainNumber }); at >= 0 {
		return fmt.Errorf("ioctls such as %s are defined without _IO, so their argument types are unknown; "+
			"give each one's type with --arg, and select them with --only", r.Ioctls[at].Name)
	}
	return nil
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
