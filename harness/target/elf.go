package target

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
)

// Takes reports whether a file for which ABIOfFile says found may be of this ABI. It says armv7 for all 32-bit ARM.
func (a ABI) Takes(found ABI) bool { return found == a || a == ARMv5 && found == ARMv7 }

// ABIOfFile reads which ABI an ELF file is for.
func ABIOfFile(path string) (ABI, error) {
	file, err := elf.Open(path)
	if errors.As(err, new(*fs.PathError)) {
		return "", err
	} else if err != nil {
		return "", fmt.Errorf("%s is not a whole ELF file: %w", path, err)
	}
	if abi, ok := ABIOf(file.Machine, file.Class); ok && file.Data == elf.ELFDATA2LSB {
		return abi, file.Close()
	}
	return "", errors.Join(fmt.Errorf("%s is for %s (%s), and abilab runs %s", path, file.Machine, file.Class, Join(ABIs)), file.Close())
}

// ABIOf returns the ABI of a little-endian ELF file with that header, if it is one of ours.
func ABIOf(machine elf.Machine, class elf.Class) (ABI, bool) {
	for _, abi := range ABIs {
		if info := abi.Info(); info.Machine == machine && info.LongBytes == 4*int(class) {
			return abi, true
		}
	}
	return "", false
}
