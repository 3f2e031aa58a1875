package watch

import (
	"cmp"
	"path"
	"slices"
)

// recordChanges turns the changes in the loader's lists into events. Thread t holds the loader's lock, so t made them.
func (im *image) recordChanges(t *thread, lists []namespaceList) {
	added, removed := im.syncObjects(t.id, lists)
	if len(removed) > 0 {
		im.recordUnload(t, removed)
	}

	for _, o := range added {
		if o.soname == "libc.so.6" || o.soname == "libdl.so.2" {
			im.watchFunctions(im.elfAt(o.bias, o.dynamic), o.linkMap)
		}

		if im.phase != running {
			im.StartupLibs = append(im.StartupLibs, o.Library)
			continue
		} else if im.currentLoad == nil {
			im.beginLoad(t, o)
		}
		im.currentLoad.Mapped = append(im.currentLoad.Mapped, o.Library)
	}

	for index := range im.namespaces {
		if index >= len(lists) || lists[index].firstLinkMap == 0 {
			delete(im.namespaces, index)
		}
	}
}

// beginLoad records a load, when the loader has mapped its first library.
func (im *image) beginLoad(t *thread, firstLib object) {
	load := t.pendingDlopen
	if load == nil || path.Base(load.Name) != path.Base(firstLib.Name) {
		// The libc itself loads NSS and iconv modules and libgcc_s, without calling dlopen.
		load = &Event{Name: firstLib.Name, Mode: Lazy}
	}

	im.updateTLSAtEnd()
	im.tlsBeforeLastLoad, load.DynamicTLSUsed = im.TLSAtEnd, im.newDynamicTLSUsers()
	im.recordOpen(firstLib, load)
	im.currentLoad, im.lastLoad, t.lastLoad, t.pendingDlopen = load, load, load, nil
}

// recordReopen records a dlopen of a loaded library, unless it has no effect.
func (im *image) recordReopen(o object, call Event) {
	if newFlags := call.Mode &^ o.mode & (Global | NoDelete); newFlags != 0 || o.openCount == 0 && !o.atStartup {
		im.recordOpen(o, &call)
	}
}

func (im *image) recordOpen(o object, event *Event) {
	o.openCount, o.mode = o.openCount+1, o.mode|event.Mode
	im.objects[o.linkMap] = o

	event.Library, event.Namespace = o.Library, im.namespaceNumber(o.namespace)
	im.Events, im.TLSAtEnd = append(im.Events, event), nil
}

func (im *image) namespaceNumber(index int) int {
	if index != 0 && im.namespaces[index] == 0 {
		im.lastNamespace++
		im.namespaces[index] = im.lastNamespace
	}
	return im.namespaces[index]
}

// recordUnload records that libraries have gone, either through dlclose or because their load failed. A dlclose is
// recorded here and not at its call, so that a dlclose that unloads nothing leaves no event.
func (im *image) recordUnload(t *thread, removed []object) {
	isRemoved := func(lib *Library) bool {
		return slices.ContainsFunc(removed, func(o object) bool { return o.Library == lib })
	}

	if load := im.lastLoad; load != nil && load == t.lastLoad && isRemoved(load.Library) {
		if im.isMusl {
			im.findMuslRefusal(t.id)
		}
		if !slices.ContainsFunc(im.Refusals, func(r Refusal) bool { return r.Load == load }) {
			im.discardLoad(load, isRemoved)
		}
		im.currentLoad, im.lastLoad = nil, nil
		return
	}

	slices.SortFunc(removed, func(a, b object) int { return cmp.Compare(a.closeOrder, b.closeOrder) })
	for _, o := range removed {
		event := &Event{Close: true, Library: o.Library, Namespace: im.namespaces[o.namespace]}
		for range o.openCount {
			im.Events = append(im.Events, event)
		}
	}
}

// discardLoad removes a load that failed for a reason other than static TLS.
func (im *image) discardLoad(load *Event, isRemoved func(*Library) bool) {
	im.Events = slices.DeleteFunc(im.Events, func(e *Event) bool { return isRemoved(e.Library) })
	im.TLSAtEnd = im.tlsBeforeLastLoad

	for address, o := range im.objects {
		o.usedDynamicTLS = o.usedDynamicTLS && !slices.Contains(load.DynamicTLSUsed, o.Library)
		im.objects[address] = o
	}
}

// recordRefusal records a static TLS error of the latest load, or of start-up.
func (im *image) recordRefusal(libraryInError, message string) {
	load := im.lastLoad
	if slices.ContainsFunc(im.Refusals, func(r Refusal) bool { return r.Load == load && r.Message == message }) {
		return
	}

	if load != nil {
		// Another thread may have used a TLS block during the load.
		load.DynamicTLSUsed = append(load.DynamicTLSUsed, im.newDynamicTLSUsers()...)
	}
	im.Refusals = append(im.Refusals, Refusal{libraryInError, message, load, im.staticTLS()})
}

// updateTLSAtEnd reads the state of static TLS into TLSAtEnd, unless something was unloaded since the last load. A
// program that closes everything before it exits would otherwise seem to need no static TLS.
func (im *image) updateTLSAtEnd() {
	if len(im.Events) == 0 || !im.Events[len(im.Events)-1].Close {
		im.TLSAtEnd = cmp.Or(im.staticTLS(), im.TLSAtEnd)
	}
}
