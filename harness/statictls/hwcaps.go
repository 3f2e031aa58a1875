package statictls

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

const hwcapsFolder = "glibc-hwcaps"

// MaxX86Level is the highest x86-64 level that has a glibc-hwcaps folder.
const MaxX86Level = 4

// x86Features are the CPU features that each x86-64 level adds, as the tunable glibc.cpu.hwcaps names them.
var x86Features = map[int][]string{
	2: {"SSSE3", "SSE4_1", "SSE4_2", "POPCNT"},
	3: {"AVX", "AVX2", "BMI1", "BMI2", "FMA", "LZCNT", "MOVBE"},
	4: {"AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"},
}

// HostX86Level returns the x86-64 level of the host's CPU. It is 1 on another architecture.
func HostX86Level() int {
	x := cpu.X86
	switch {
	case !x.HasCX16 || !x.HasSSE3 || !x.HasSSSE3 || !x.HasSSE41 || !x.HasSSE42 || !x.HasPOPCNT:
		return 1
	case !x.HasAVX || !x.HasAVX2 || !x.HasBMI1 || !x.HasBMI2 || !x.HasFMA:
		return 2
	case !x.HasAVX512F || !x.HasAVX512BW || !x.HasAVX512CD || !x.HasAVX512DQ || !x.HasAVX512VL:
		return 3
	default:
		return MaxX86Level
	}
}

// hwcapsFolders returns the subfolders that the loader searches on the scenario's CPU, the best first.
func (c *Libc) hwcapsFolders(s Scenario) (folders []string) {
	settings := strutil.Split(strutil.Lookup(strutil.Split(s.Tunables, ":"), "glibc.cpu.hwcaps"), ",")
	isDisabled := func(feature string) bool { return slices.Contains(settings, "-"+feature) }

	for level := 2; c.hasHWCaps && level <= min(s.X86Level, MaxX86Level); level++ {
		if slices.ContainsFunc(x86Features[level], isDisabled) {
			break
		}
		folders = slices.Insert(folders, 0, fmt.Sprintf("%s/x86-64-v%d", hwcapsFolder, level))
	}
	return folders
}

// pathsIn returns the paths that the loader tries in one folder of a search path.
func (c *Libc) pathsIn(folder string, hwcaps []string, name string) (paths []string) {
	for _, subfolder := range hwcaps {
		paths = append(paths, c.join(folder, subfolder+"/"+name))
	}
	return append(paths, c.join(folder, name))
}

func inHWCapsFolder(name string) bool { return path.Base(path.Dir(path.Dir(name))) == hwcapsFolder }

// bestForCPU orders the entries of ld.so.cache for one name as the loader prefers them. It drops those in a
// glibc-hwcaps folder that the CPU does not support.
func bestForCPU(cachedPaths, hwcaps []string) (paths []string) {
	for _, subfolder := range hwcaps {
		for _, name := range cachedPaths {
			if strings.HasSuffix(path.Dir(name), "/"+subfolder) {
				paths = append(paths, name)
			}
		}
	}
	return append(paths, slices.DeleteFunc(cachedPaths, inHWCapsFolder)...)
}
