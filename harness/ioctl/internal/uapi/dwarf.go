package uapi

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"fmt"
	"strings"
)

const recordPrefix = "abilab_record_"

// record returns C code that makes the compiler describe a candidate (a possible ioctl) in DWARF. The code has the
// number as an enumerator, and a pointer to each type.
func (c candidate) record(index int) string {
	text := fmt.Sprintf("struct { enum { abilab_value_%d = (unsigned int)(%s) } number;", index, c.name)
	for i, t := range c.types {
		text += fmt.Sprintf(" __typeof__(%s) *type_%d; _Static_assert(sizeof(%[1]s) + 1, \"\");", t, i)
	}
	return fmt.Sprintf("%s } %s%d;\n", text, recordPrefix, index)
}

// record is a candidate's number and types, as read from DWARF.
type record struct {
	number uint32
	types  []dwarf.Type
}

// readRecords adds the records in an ELF file to a map, by the candidate's index.
func readRecords(object []byte, records map[int]record) error {
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return err
	}
	if file.Section(".debug_info") == nil {
		return nil
	}

	data, err := file.DWARF()
	if err != nil {
		return err
	}

	for entries := data.Reader(); ; {
		entry, err := entries.Next()
		if entry == nil {
			return err
		}

		name, _ := entry.Val(dwarf.AttrName).(string)
		var index int
		if _, err := fmt.Sscanf(name, recordPrefix+"%d", &index); err != nil || entry.Tag != dwarf.TagVariable {
			continue
		}

		offset, _ := entry.Val(dwarf.AttrType).(dwarf.Offset)
		dwarfType, err := data.Type(offset)
		if err != nil {
			return err
		}

		records[index] = recordFromDWARF(dwarfType)
	}
}

func recordFromDWARF(dwarfType dwarf.Type) (r record) {
	if members, ok := dwarfType.(*dwarf.StructType); ok {
		for _, member := range members.Field {
			switch t := member.Type.(type) {
			case *dwarf.EnumType:
				r.number = uint32(t.Val[0].Val)
			case *dwarf.PtrType:
				r.types = append(r.types, t.Type)
			}
		}
	}
	return r
}

const (
	maxMembers = 100_000
	// pointerDepth is how many levels of pointers are followed: one for a macro that names a pointer type, and two more
	// for pointers inside its struct.
	pointerDepth = 3
)

var errTooManyMembers = fmt.Errorf("an argument may have %d members at most", maxMembers)

// converter converts DWARF types to Type.
type converter struct {
	members int
	err     error
}

func convert(from dwarf.Type) (*Type, error) {
	var c converter
	t := c.convert(from, pointerDepth)
	return t, c.err
}

func (c *converter) convert(from dwarf.Type, depth int) *Type {
	t := &Type{Name: typeName(from), Size: max(from.Size(), 0)}
	c.members++
	if c.members > maxMembers {
		c.err = errTooManyMembers
		return t
	}

	switch from := underlying(from).(type) {
	case *dwarf.StructType:
		c.convertMembers(t, from, depth)
	case *dwarf.ArrayType:
		t.Kind, t.Element, t.Count = Array, c.convert(from.Type, depth), max(from.Count, 0)
	case *dwarf.PtrType:
		t.Kind, t.Element = Pointer, (&Type{})
		if depth > 0 {
			t.Element = c.convert(from.Type, depth-1)
		}
	case *dwarf.IntType:
		t.Kind = Signed
	case *dwarf.BoolType:
		t.Kind = Boolean
	// A plain char is signed only on x86, but that does not affect the layout.
	case *dwarf.UintType, *dwarf.CharType, *dwarf.UcharType, *dwarf.EnumType:
		t.Kind = Unsigned
	case *dwarf.FuncType:
		t.Size = 0
	case *dwarf.UnsupportedType:
		if depth == pointerDepth {
			c.err = errors.New("its argument holds a type that abilab cannot lay out: " + from.Tag.String())
		}
	}

	return t
}

func (c *converter) convertMembers(t *Type, from *dwarf.StructType, depth int) {
	if from.Incomplete {
		return
	}
	t.Kind = Struct
	if from.Kind == "union" {
		t.Kind = Union
	}

	for _, field := range from.Field {
		t.Members = append(t.Members, Member{
			Name: field.Name, Type: c.convert(field.Type, depth),
			Offset: field.ByteOffset*8 + field.DataBitOffset, Width: field.BitSize,
		})
	}
}

// underlying removes typedefs and qualifiers.
func underlying(t dwarf.Type) dwarf.Type {
	switch wrapped := t.(type) {
	case *dwarf.TypedefType:
		return underlying(wrapped.Type)
	case *dwarf.QualType:
		return underlying(wrapped.Type)
	}
	return t
}

var usualTypeNames = strings.NewReplacer(
	"long long unsigned int", "unsigned long long", "long unsigned int", "unsigned long",
	"short unsigned int", "unsigned short", "long int", "long", "short int", "short")

// typeName returns a type's name in approximately C syntax.
func typeName(t dwarf.Type) string {
	switch t := t.(type) {
	case *dwarf.StructType:
		return strings.TrimSpace(t.Kind + " " + t.StructName)
	case *dwarf.EnumType:
		return strings.TrimSpace("enum " + t.EnumName)
	case *dwarf.QualType:
		return typeName(t.Type)
	case *dwarf.PtrType:
		return typeName(t.Type) + " *"
	case *dwarf.FuncType:
		return "function"
	case *dwarf.ArrayType:
		element, inner, _ := strings.Cut(typeName(t.Type), "[")
		return strings.TrimSuffix(fmt.Sprintf("%s[%d][%s", element, max(t.Count, 0), inner), "[")
	}
	return usualTypeNames.Replace(t.String())
}
