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
	longBytes := map[elf.Class]int{elf.ELFCLASS32: 4, elf.ELFCLASS64: 8}[file.Class]
	for _, abi := range ABIs {
		if info := abi.Info(); info.Machine == file.Machine && info.LongBytes == longBytes && file.Data == elf.ELFDATA2LSB {
			return abi, file.Close()
		}
	}
	return "", errors.Join(fmt.Errorf("%s is for %s (%s), and abilab runs %s", path, file.Machine, file.Class, join(ABIs)), file.Close())
}
