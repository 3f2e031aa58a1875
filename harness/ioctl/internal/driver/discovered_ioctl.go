package driver

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// This file records what native calls showed about an ioctl: which arguments work, and whether it is a getter (an ioctl
// that reads the driver's state).

var (
	setterNamePattern = regexp.MustCompile(`SET|_S_|IOC_?S[A-Z]|CREATE|DESTROY|ADD|DEL|REMOVE|ALLOC|` +
		`FREE|OPEN|CLOSE|START|STOP|CLEAR|WRITE|PUT|PUSH|POP|QUEUE|QBUF|REQBUFS|SUBMIT|` +
		`REGISTER|ATTACH|DETACH|NEW|EXCHANGE|XCHG|CONFIG|UPDATE|ENABLE|DISABLE|[HS]W_PARAMS|REWIND|FORWARD`)
	getterNamePattern = regexp.MustCompile(`GET|_G_|QUERY|INFO|STAT|COUNT|ENUM|PEEK|LIST`)
)

func isNamedLikeGetter(name string) bool {
	lastWord := name[strings.LastIndex(name, "_")+1:]
	return getterNamePattern.MatchString(lastWord) ||
		getterNamePattern.MatchString(name) && !setterNamePattern.MatchString(lastWord)
}

func (result *discoveredIoctl) record(s *search, r run) {
	result.gaveENOTTY, result.hangsOrCrashes = s.gaveENOTTY(), r.failure != ""
	if r.kernelFaulted {
		result.fault = r.failure
	}

	const maxRefused = 8
	for _, t := range s.withMostCoverage(maxRefused, func(t *trial) bool { return !t.ok() }) {
		result.refusedValues = append(result.refusedValues, t.values())
	}

	hasGetterName := isNamedLikeGetter(result.name)
	mayBeGetter := hasGetterName || !setterNamePattern.MatchString(result.name) || result.onlyReturnsData()
	mayBeGetter = mayBeGetter && s.blockedCalls == 0 && result.buffers[argumentBuffer].size[native] <= bufferBytes
	if result.isGetter = mayBeGetter && result.requestNumber(native).Reads() && hasGetterName; s.bestTrial == nil {
		return // a getter may work once the tested ioctl has been called
	}

	returnsData := slices.ContainsFunc(s.corpusEntries, func(e *corpusEntry) bool {
		return e.ok() && (e.nativeCall().writesBack() || hasGetterName && !s.takesPointer)
	})
	result.isGetter = mayBeGetter && (returnsData || result.isGetter)
	result.fewestValues, result.valuesWithoutOutputs = s.withFewestValues().values(), s.valuesWithoutOutputs()
	for i := range s.fields {
		if f := &s.fields[i]; f.buffer == argumentBuffer && f.arrayIndex == 0 &&
			!s.bestTrial.nativeCall().wrote(native, f) && !s.onlyReturnsData() {
			result.inputFields = append(result.inputFields, i)
		}
	}

	result.prerequisites, result.workingArguments = s.prerequisites, s.workingArguments(r)
}

// workingArguments returns arguments that the ioctl accepts, so that it can be called to prepare other ioctls.
func (s *search) workingArguments(r run) (variants []values) {
	trials := slices.Concat(s.successfulTrials(1), s.extremeTrials, s.memberTrials, s.successfulTrials(maxVariants))
	for _, t := range trials {
		v := t.values()
		if _, isSet := v[0]; !s.takesPointer && !isSet && r.setupReplacedArg {
			v = values{0: int64(r.setupValue)}
		}
		isSame := func(old values) bool { return maps.Equal(old, v) }
		if t.ok() && len(variants) < maxVariants && !slices.ContainsFunc(variants, isSame) {
			variants = append(variants, v)
		}
	}
	return variants
}
