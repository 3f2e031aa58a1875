package watch

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// The values of r_state in struct r_debug.
const (
	stateConsistent = 0
	stateAdd        = 1
)

// object is an entry in one of the loader's link map lists. linkMap is the entry's address, bias is its l_addr, and
// dynamic is its l_ld.
type object struct {
	*Library
	linkMap, bias, dynamic uint64
	// namespace is the loader's index of the object's namespace.
	namespace int
	soname    string
	atStartup bool

	// openCount is the number of events that opened the object, and mode has their flags.
	openCount int
	mode      Mode
	// closeOrder is the sequence number of the object's last dlclose among all the process's dlclose calls.
	closeOrder int
	// usedDynamicTLS is set once the trace has recorded a use of the object's TLS as dynamic TLS.
	usedDynamicTLS bool
	hasNoTLS       bool
}

// namespaceList is the part of struct r_debug that describes a namespace.
type namespaceList struct {
	firstLinkMap uint64
	state        uint32
}

// linkMapLists reads the link map list of each namespace. The program's comes first.
func (im *image) linkMapLists() (lists []namespaceList) {
	const versionWord, mapWord, stateWord, nextWord, maxNamespaces = 0, 1, 3, 5, 16
	address := im.rDebug
	if im.isMusl {
		address = im.word(address)
	}

	for range maxNamespaces {
		debug := im.words(address, nextWord+1)
		lists = append(lists, namespaceList{debug[mapWord], uint32(debug[stateWord])})
		if address = debug[nextWord]; address == 0 || uint32(debug[versionWord]) < 2 {
			break
		}
	}

	if len(lists) == 1 && !im.isMusl && im.mayHaveNamespaces {
		return append(lists, im.listsBeforeGlibc235()...)
	}
	return lists
}

// listsBeforeGlibc235 finds the other namespaces of a loader whose r_debug has no r_next. They are in the array _dl_ns
// at the start of _rtld_global. Each element has the first link map of its list, and an r_debug with the same pointer.
func (im *image) listsBeforeGlibc235() (lists []namespaceList) {
	const maxElementWords, maxNamespaces = 64, 16
	words := im.words(im.loader.lookUp("_rtld_global").address, maxElementWords*maxNamespaces)

	mapWord := 1 + slices.Index(words[1:maxElementWords], words[0])
	stateWord := mapWord + 2
	elementWords := mapWord + 4 // r_debug is the last member, and r_map is its second of five
	for i := 1; i < maxNamespaces && mapWord > 0 && (i+1)*elementWords <= len(words); i++ {
		element := words[i*elementWords:]
		lists = append(lists, namespaceList{element[0], uint32(element[stateWord])})
	}
	return lists
}

// The word indexes of l_addr, l_name, l_ld and l_next in struct link_map. They are the same in glibc and musl.
const lAddrWord, lNameWord, lLdWord, lNextWord = 0, 1, 2, 3

// syncObjects compares the loader's lists with im.objects, and updates im.objects to match them. The new objects are in
// the order in which they were mapped. tid is a thread that is stopped in the loader.
func (im *image) syncObjects(tid int, lists []namespaceList) (added, removed []object) {
	present := make(map[uint64]bool, len(im.objects))
	for namespace, list := range lists {
		for address := list.firstLinkMap; address != 0 && !present[address] && len(present) < maxTableEntries; {
			link := im.words(address, lNextWord+1)
			if _, isKnown := im.objects[address]; !isKnown {
				o := object{linkMap: address, bias: link[lAddrWord], dynamic: link[lLdWord], namespace: namespace}
				if im.addObject(tid, &o, im.cString(link[lNameWord]), namespace == 0 && address == list.firstLinkMap) {
					added = append(added, o)
				}
			}
			present[address], im.lastLinkMap, address = true, address, link[lNextWord]
		}
	}

	for address, o := range im.objects {
		if !present[address] {
			removed = append(removed, o)
			delete(im.objects, address)
			maps.DeleteFunc(im.breakpoints, func(_ uint64, b breakpoint) bool { return b.ownerLinkMap == address })
		}
	}
	return added, removed
}

// addObject records a new object, and reports whether it is a library. The program and the vDSO are not.
func (im *image) addObject(tid int, o *object, name string, isProgram bool) bool {
	isVDSO := name == "" || name == "linux-vdso.so.1" || name == "linux-gate.so.1"
	o.atStartup = im.phase != running
	if !isProgram && !isVDSO {
		o.Library, o.soname = im.captureLibrary(tid, name), im.elfAt(o.bias, o.dynamic).soname()
	}

	if o.bias == im.loader.base && im.Loader == nil {
		im.Loader = o.Library
	}

	im.objects[o.linkMap] = *o
	return o.Library != nil
}

// findLoaded returns the library that dlopen would return for a name without mapping anything.
func (im *image) findLoaded(tid int, name string, namespace int) (object, bool) {
	matches := func(o object) bool { return o.soname == name || path.Base(o.Name) == name }
	if strings.Contains(name, "/") {
		file := im.trace.files.add(openAs(tid, name))
		matches = func(o object) bool { return o.Name == name || file != nil && o.File == file }
	}

	for _, o := range im.objects {
		if o.Library != nil && o.namespace == namespace && matches(o) {
			return o, true
		}
	}
	return object{}, false
}

// objectAt returns the object whose code is at an address, or a zero object. Linkers put code before the dynamic
// section.
func (im *image) objectAt(address uint64) (found object) {
	for _, o := range im.objects {
		if o.bias <= address && address < o.dynamic && o.bias >= found.bias {
			found = o
		}
	}
	return found
}
