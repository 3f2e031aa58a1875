package run

import (
	"bytes"
	"debug/elf"
	"fmt"
	"runtime/debug"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// release is set by make dist.
var release string

// Version returns abilab's version: the release from make dist, else Go's module version, else a hash of the binary.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return executableHash()
}

func executableHash() string {
	if id := goBuildID(); id != "" {
		return fmt.Sprintf("devel-%.12s", cache.Key(id))
	}

	hash, err := cache.HashFile("/proc/self/exe")
	if err != nil {
		return "devel"
	}
	return fmt.Sprintf("devel-%.12s", hash)
}

// goBuildID returns the ELF note in which go build has recorded a hash of this binary, or "" if there is none.
func goBuildID() string {
	exe, err := elf.Open("/proc/self/exe")
	if err != nil {
		return ""
	}
	defer exe.Close()

	section := exe.Section(".note.go.buildid")
	if section == nil {
		return ""
	}

	// The id of go build has four hashes, separated by slashes. Other build systems write a constant.
	if note, err := section.Data(); err == nil && bytes.Count(note, []byte("/")) == 3 {
		return string(note)
	}
	return ""
}
