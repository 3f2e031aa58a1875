package run

import (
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
	hash, err := cache.HashFile("/proc/self/exe")
	if err != nil {
		return "devel"
	}
	return fmt.Sprintf("devel-%.12s", hash)
}
