package driver

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	changesState = regexp.MustCompile(`SET|_S_|IOC_?S[A-Z]|CREATE|DESTROY|ADD|DEL|REMOVE|ALLOC|` +
		`FREE|OPEN|CLOSE|START|STOP|CLEAR|WRITE|PUT|PUSH|POP|QUEUE|QBUF|REQBUFS|SUBMIT|` +
		`REGISTER|ATTACH|DETACH|NEW|EXCHANGE|XCHG|CONFIG|UPDATE|ENABLE|DISABLE`)
	readsState = regexp.MustCompile(`GET|_G_|QUERY|INFO|STAT|COUNT|ENUM|PEEK|LIST`)
)

func namesGetter(name string) bool {
	lastWord := name[strings.LastIndex(name, "_")+1:]
	return readsState.MatchString(lastWord) || readsState.MatchString(name) && !changesState.MatchString(lastWord)
}

func (result *discoveredIoctl) record(s *search, r run) {
	result.gaveENOTTY, result.hangsOrCrashes = s.gaveENOTTY(), r.failure != ""
	if r.kernelFaulted {
		result.fault = r.failure
	}

	const maxRefused = 8
	for _, t := range s.deepest(maxRefused, func(t *trial) bool { return !t.ok() }) {
		result.refusedValues = append(result.refusedValues, t.values())
	}

	hasGetterName := namesGetter(result.name)
	mayBeGetter := hasGetterName || !changesState.MatchString(result.name) || result.onlyReturnsData()
	mayBeGetter = mayBeGetter && s.blockedCalls == 0 && result.blocks[0].size[native] <= bufferBytes
	if result.isGetter = mayBeGetter && result.number(native).Reads() && hasGetterName; s.best == nil {
		return // a getter may work once the tested ioctl has been called
	}

	returnsData := slices.ContainsFunc(s.entries, func(e *corpusEntry) bool {
		return e.ok() && (e.call().writesBack() || hasGetterName && !s.takesPointer)
	})
	result.isGetter = mayBeGetter && (returnsData || result.isGetter)
	result.fewestValues, result.valuesWithoutOutputs = s.withFewestValues().values(), s.valuesWithoutOutputs()
	for i := range s.fields {
		if f := &s.fields[i]; f.block == 0 && f.index == 0 && !s.best.call().wrote(native, f) && !s.onlyReturnsData() {
			result.inputFields = append(result.inputFields, i)
		}
	}

	result.prerequisites, result.variants = s.prerequisites, s.variants(r)
}

// variants returns values with which the ioctl can prepare the state for others.
func (s *search) variants(r run) (variants []values) {
	trials := slices.Concat(s.successes(1), s.extremeTrials, s.memberTrials, s.successes(maxVariants))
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
