package uapi

import (
	"strings"
	"testing"
)

const commentedHeader = `struct range { long low, high; };
/* The argument points to an unsigned long that receives the flags. */
#define ABOVE _IO('c', 1)
#define NEXT _IO('c', 2)
#define BESIDE _IO('c', 3) /* arg: struct range * */
#define BELOW_BESIDE _IO('c', 4)
/*
 * Takes a pointer to
 * a struct range.
 */
#define LONG_COMMENT _IO('c', 5)
#define BY_VALUE _IO('c', 6) /* takes an unsigned long */
#define UNDEFINED _IO('c', 7) // pointer to struct other
#define ARRAY _IO('c', 8) // points to int, the first of an array
#define PRODUCT _IO('c', 9) /* sizeof(long) * 2 */
#define NAME _IO('c', 10) /* pointer to a long name */
#define BYTES _IO('c', 11) /* pointer to unsigned char */
#define COUNTED _IO('c', 12) /* points to a __u32, followed by that many pointers */
`

func TestOnlyAPointerToADefinedTypeIsTakenFromAComment(t *testing.T) {
	for name, want := range map[string]string{
		"ABOVE": "unsigned long", "BESIDE": "struct range", "LONG_COMMENT": "struct range",
		"NEXT": "", "BELOW_BESIDE": "", "BY_VALUE": "", "UNDEFINED": "", "ARRAY": "", "PRODUCT": "", "MISSING": "",
		"NAME": "", "BYTES": "", "COUNTED": "",
	} {
		if got := typeInComment(commentedHeader, name); got != want {
			t.Errorf("%s has the type %q, want %q", name, got, want)
		}
	}
}

func FuzzTypeInComment(f *testing.F) {
	f.Add(commentedHeader)
	f.Fuzz(func(t *testing.T, header string) {
		if found := typeInComment(header, "ABOVE"); strings.ContainsAny(found, "*;\n") {
			t.Errorf("%q is not a type name", found)
		}
	})
}
