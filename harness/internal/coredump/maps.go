package coredump

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Mapping is a line of /proc/PID/maps.
type Mapping struct {
	Start, End, Offset uint64
	Permissions        string
	// Path is a file in the guest, a name such as "[vdso]", or empty.
	Path string
}

var mapsLine = regexp.MustCompile(`(?m)^([0-9a-f]{1,16})-([0-9a-f]{1,16}) (\S{4}) ([0-9a-f]{1,16}) \S+ \d+ *(.*)$`)

func parseMaps(text string) (mappings []Mapping) {
	number := func(digits string) uint64 {
		value, _ := strconv.ParseUint(digits, 16, 64) // mapsLine accepts only valid numbers
		return value
	}

	for _, match := range mapsLine.FindAllStringSubmatch(text, -1) {
		mappings = append(mappings, Mapping{number(match[1]), number(match[2]), number(match[4]), match[3], match[5]})
	}
	return mappings
}

// Executable reports whether the mapping may contain code.
func (m Mapping) Executable() bool { return strings.Contains(m.Permissions, "x") }

// IsFile reports whether Path names a file.
func (m Mapping) IsFile() bool { return strings.HasPrefix(m.Path, "/") }

// mayBeStack excludes the mappings of devices, because reading those may have side effects.
func (m Mapping) mayBeStack() bool {
	isDevice := strings.HasPrefix(m.Path, "/dev/") && !strings.HasPrefix(m.Path, "/dev/zero")
	return strings.HasPrefix(m.Permissions, "rw") && !isDevice
}

// MappingAt returns the mapping that contains an address.
func (d *Dump) MappingAt(address uint64) (Mapping, bool) {
	i, found := slices.BinarySearchFunc(d.Mappings, address, func(m Mapping, address uint64) int {
		switch {
		case address < m.Start:
			return 1
		case address >= m.End:
			return -1
		}
		return 0
	})
	if !found {
		return Mapping{}, false
	}
	return d.Mappings[i], true
}
