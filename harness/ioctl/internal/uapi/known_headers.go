package uapi

import (
	"cmp"
	"embed"
	"io/fs"
	"math/bits"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"
)

// argumentFiles say what the ioctls of the kernel's headers really take, if their macros name no type or a wrong one.
// The types are those that the handlers in Linux 6.12 use.
//
//go:embed arguments/*.toml
var argumentFiles embed.FS

// knownHeader is one [[header]] of argumentFiles.
type knownHeader struct {
	Names []string `toml:"names"`
	// PlainType is set if the header has ioctls that are plain 16-bit numbers, defined without _IO. It is their high
	// byte, by which abilab also recognises the ioctls that a newer kernel has added.
	PlainType uint64 `toml:"plain_type"`
	// Include are the headers that define the types.
	Include []File `toml:"include"`
	// Types has, for each type, the names of the ioctls whose argument points to it. The type is void for an ioctl that
	// takes a value or nothing, or that no driver implements.
	Types map[string]string `toml:"types"`
	// UnionMembers has, for each member of a union, the names of the ioctls that use it. An ioctl that is listed under
	// one of a union's members uses no other member of that union.
	UnionMembers map[string]string `toml:"union_members"`
	// UnusedFields has, for each ioctl, the fields that the kernel neither reads nor sets to anything but zero.
	UnusedFields map[string]string `toml:"unused_fields"`
	// ABIDependentFields has, for each ioctl, the fields in which a correct kernel gives the callers different values.
	ABIDependentFields map[string]string `toml:"abi_dependent_fields"`
	// VoidPointees has, for each ioctl whose argument contains a void pointer, the struct that it points to.
	VoidPointees map[string]string `toml:"void_pointees"`

	typeOf map[string]string // by ioctl
}

var knownHeaders = sync.OnceValue(func() (headers []knownHeader) {
	files, _ := fs.Glob(argumentFiles, "arguments/*.toml")
	for _, name := range files {
		var file struct{ Header []knownHeader }
		if _, err := toml.DecodeFS(argumentFiles, name, &file); err != nil {
			panic(err) // the files are part of the binary
		}
		headers = append(headers, file.Header...)
	}

	for i, h := range headers {
		headers[i].typeOf = map[string]string{}
		for argumentType, ioctls := range h.Types {
			for ioctl := range strings.FieldsSeq(ioctls) {
				headers[i].typeOf[ioctl] = argumentType
			}
		}
	}
	return headers
})

// matchingHeaders are the entries of knownHeaders that apply to a header.
type matchingHeaders []knownHeader

// knownHeadersMatching recognises a kernel header by its path, or because it defines most of an entry's ioctls. The
// second test finds a renamed copy, and a header that is read as a part of another one.
func knownHeadersMatching(header File, macros []macro) (found matchingHeaders) {
	defined := map[string]bool{}
	for _, m := range macros {
		defined[m.name] = true
	}

	for _, entry := range knownHeaders() {
		count := 0
		for ioctl := range entry.typeOf {
			if defined[ioctl] {
				count++
			}
		}

		// One matching ioctl could be a coincidence, unless the file's name matches too.
		mayBeCopy := count > 1 || slices.ContainsFunc(entry.Names, func(name string) bool {
			return header.is(path.Base(name))
		})
		if slices.ContainsFunc(entry.Names, header.is) || mayBeCopy && 2*count > len(entry.typeOf) {
			found = append(found, entry)
		}
	}
	return found
}

// is reports whether a file is the named kernel header, or a user's copy of it.
func (f File) is(name string) bool { return strings.HasSuffix("/"+string(f), "/"+name) }

func (headers matchingHeaders) argumentType(ioctl string) string {
	ioctl, _, _ = strings.Cut(ioctl, "(")
	for _, entry := range headers {
		if argumentType := entry.typeOf[ioctl]; argumentType != "" {
			return argumentType
		}
	}
	return ""
}

// fieldUsage returns what the entries say about the fields of an ioctl's argument.
func (headers matchingHeaders) fieldUsage(ioctl string) (usage FieldUsage) {
	for _, entry := range headers {
		usage.Unused = append(usage.Unused, strings.Fields(entry.UnusedFields[ioctl])...)
		usage.ABIDependent = append(usage.ABIDependent, strings.Fields(entry.ABIDependentFields[ioctl])...)
		usage.VoidPointee = cmp.Or(usage.VoidPointee, entry.VoidPointees[ioctl])
		for member, ioctls := range entry.UnionMembers {
			if slices.Contains(strings.Fields(ioctls), ioctl) {
				usage.UnionMembers = append(usage.UnionMembers, member)
			}
		}
	}
	return usage
}

func (headers matchingHeaders) includes() (files []File) {
	for _, entry := range headers {
		files = append(files, entry.Include...)
	}
	return files
}

var (
	fourHexDigits = regexp.MustCompile(`^\(?0[xX]([0-9a-fA-F]{4})\)?$`)
	privateNumber = regexp.MustCompile(`^\(?SIOC(?:DEV|PROTO)PRIVATE\b`)
	ioctlName     = regexp.MustCompile(`^[STF]IOC|(?:^|_)IOC(?:TL)?(?:_|$)`)
	rangeLimit    = regexp.MustCompile(`^SIOC(?:(?:DEV|PROTO)PRIVATE$|IW(?:FIRST|LAST))`)
	otherConstant = regexp.MustCompile(`MAGIC|BASE|MASK|FLAG|_MAX|_MIN|(?:SIZE|LEN|TYPE|VERSION|FIRST|LAST)$`)
)

// isPlainNumberIoctl reports whether a macro that does not use _IO is an ioctl.
func (headers matchingHeaders) isPlainNumberIoctl(m macro) bool {
	if m.isFunctionLike() || rangeLimit.MatchString(m.name) {
		return false
	} else if headers.argumentType(m.name) != "" || privateNumber.MatchString(m.body) {
		return true
	}

	digits := fourHexDigits.FindStringSubmatch(strings.TrimSpace(m.body))
	if digits == nil {
		return false
	}

	number, _ := strconv.ParseUint(digits[1], 16, 16)
	hasSameHighByte := func(entry knownHeader) bool { return entry.PlainType == number>>8 }
	looksLikeIoctl := ioctlName.MatchString(m.name) && !otherConstant.MatchString(m.name) &&
		bits.OnesCount64(number) > 1 // a single bit is a flag
	return number>>8 != 0 && (slices.ContainsFunc(headers, hasSameHighByte) || looksLikeIoctl)
}

// xenTypes are the types that the headers in xen/ take from xen/interface, which the kernel does not export.
const xenTypes = `typedef __u16 domid_t;
typedef __u32 grant_ref_t;
#if defined(__arm__) || defined(__aarch64__)
typedef __UINT64_TYPE__ xen_pfn_t;
#else
typedef unsigned long xen_pfn_t;
#endif
`

func (f File) isXenHeader() bool { return path.Base(path.Dir(string(f))) == "xen" }
