package driver

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

type storeVerdict int

const (
	storesUnknown storeVerdict = iota
	storesAgree
	storesDiffer
)

// judgeStores compares the caller's stores with the helper's, in one run.
func (c *comparison) judgeStores(t *trial, r run) (verdict storeVerdict, d difference) {
	stores, words := storesOf(t, r.calls[t]), changedWords(t, r.calls[t])
	if stores == nil {
		return storesUnknown, d
	} else if len(words) == 0 {
		return c.judgeNewObjects(t, stores)
	}

	for _, want := range words {
		got := stores[callerNew][want.address]
		if want.isSum {
			got.value -= stores[thirdOld][want.address].value
		}

		isSame := want.changed&^got.mask&want.mask == 0 &&
			(got.value^want.value)&got.mask&c.comparedBits(t, want, got) == 0
		if hasGarbage := got.value>>32 == garbageWord && want.value>>32 != garbageWord &&
			want.changed<<32 != 0; t.changed == noField {
			isSame = !hasGarbage || c.isNativePadding(t, want.value)
		}

		switch {
		case isSame && t.changed != noField:
			return storesAgree, d
		case isSame && verdict != storesDiffer:
			verdict = storesAgree
		case !isSame && verdict != storesDiffer:
			verdict, d = storesDiffer, describeStores(t, want, got)
		}
	}
	return verdict, d
}

// comparedBits returns the part of a word that belongs to the changed field. The rest may be padding, which a correct
// driver can leave uninitialised. The upper half is compared too if it holds a sign extension or another field's value.
func (c *comparison) comparedBits(t *trial, want changedWord, got word) (mask uint64) {
	unitBits := int64(32)
	if t.changed != noField {
		unitBits = min(unitBits, max(8, c.fields[t.changed].bits[native]/8*8))
	}
	for shift := int64(0); shift < 64; shift += unitBits {
		if bits := uint64(1<<unitBits-1) << shift; want.changed&bits != 0 {
			mask |= bits
		}
	}

	upper := uint32(got.value >> 32)
	isField := slices.ContainsFunc(slices.Collect(maps.Values(t.values())), func(v int64) bool {
		return v != 0 && uint32(v) == upper
	})
	if mask == 1<<32-1 && (isField || upper == 1<<32-1 && int32(got.value) < 0) {
		mask = 1<<64 - 1
	}
	return mask & want.mask
}

const garbageWord = garbageByte * 0x01010101

// isNativePadding reports whether a word holds a field that has padding after it for a native caller too.
func (c *comparison) isNativePadding(t *trial, value uint64) bool {
	return !slices.ContainsFunc(c.fields, func(f field) bool {
		return f.bits[native] == 64 && f.bits[compat] == 32 && uint64(t.sent(&f)) == value
	})
}

func describeStores(t *trial, want changedWord, got word) difference {
	d := difference{trial: t, resultKey: storesKey}
	verb := map[bool]string{false: "stores %#x in", true: "adds %#x to"}[want.isSum]
	d.text = "a native call " + fmt.Sprintf(verb, want.value) + " a word of kernel memory, and the 32-bit call "
	if d.stored[native] = want.bytes(); got.mask == 0 {
		d.text += "does not write that word"
	} else {
		d.text, d.stored[compat] = d.text+fmt.Sprintf(verb, got.value)+" it", got.bytes()
	}
	return d
}

func (w word) bytes() []byte {
	mask, value := guestOrder.AppendUint64(nil, w.mask), guestOrder.AppendUint64(nil, w.value)
	return value[bytes.IndexByte(mask, 0xff) : bytes.LastIndexByte(mask, 0xff)+1]
}

// judgeNewObjects handles a driver that stores each call's values at a new address. It compares where the changed
// field's marker is, relative to the markers of other fields.
func (c *comparison) judgeNewObjects(t *trial, stores []map[uint64]word) (storeVerdict, difference) {
	if t.changed == noField || !isMarker(&c.fields[t.changed], t.sent(&c.fields[t.changed])) {
		return storesUnknown, difference{}
	}

	want, got := c.nearbyMarkers(t, stores[secondNew]), c.nearbyMarkers(t, stores[callerNew])
	switch {
	case len(want) == 0 || !slices.Equal(want, c.nearbyMarkers(t, stores[firstNew])):
		return storesUnknown, difference{}
	case slices.ContainsFunc(want, func(place string) bool { return slices.Contains(got, place) }):
		return storesAgree, difference{}
	}

	f := &c.fields[t.changed]
	d := difference{trial: t, resultKey: storesKey, text: fmt.Sprintf(
		"a native call stores %s in new kernel memory, and the 32-bit call stores another value or uses another place",
		f.name())}
	d.stored[native] = guestOrder.AppendUint64(nil, uint64(t.sent(f)))[:f.bits[native]/8]
	return storesDiffer, d
}

// nearbyMarkers describes each place where a call stored the changed field: by the markers in that word and near it.
func (c *comparison) nearbyMarkers(t *trial, stores map[uint64]word) (places []string) {
	const nearBytes = 32
	f, markers := &c.fields[t.changed], map[uint32]bool{}
	for i, value := range t.values() {
		markers[uint32(value)] = markers[uint32(value)] || c.fields[i].width() >= 32 && isMarker(&c.fields[i], value)
	}

	half := func(address uint64) uint32 { return uint32(stores[address&^7].value >> (8 * (address & 4))) }
	for address := range stores {
		for at := address; at < address+8 && f.width() >= 32; at += 4 {
			if half(at) != uint32(t.sent(f)) {
				continue
			}

			var place strings.Builder
			for near := at - nearBytes; near <= at+nearBytes; near += 4 {
				if markers[half(near)] || near == at+4 && f.bits[native] == 64 && at == address {
					fmt.Fprint(&place, int64(near-at), ":", half(near), " ")
				}
			}
			places = append(places, place.String())
		}
	}

	slices.Sort(places)
	return places
}

// compareStores reports a difference only if, in the native runs, the caller's stores agree with the helper's.
func (c *comparison) compareStores(t *trial) {
	verdict, d := c.judgeStores(t, c.compatRun)
	if verdict != storesDiffer || slices.ContainsFunc(c.nativeRuns, func(r run) bool {
		nativeVerdict, _ := c.judgeStores(t, r)
		return nativeVerdict != storesAgree
	}) {
		return
	}

	if _, isSize := c.sizes[t.changed]; isSize {
		return
	} else if !c.takesPointer && !c.hasKnownType() && c.fields[0].kind != uapi.Signed && t.values()[0] >= 1<<31 {
		c.diverged[t] = true
		c.markInconclusive(d.String() + "; that is correct if the value is signed, so give its type with --arg")
		return
	} else if c.poisonsHeap {
		c.add(d)
		return
	}

	c.diverged[t] = true
	c.markInconclusive(d.String() +
		"; that may be a temporary copy, which a kernel with CONFIG_SLUB_DEBUG would rule out")
}
