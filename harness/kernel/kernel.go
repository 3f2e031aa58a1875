// Package kernel describes a built kernel: its image, configuration and modules.
package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Kernel is a kernel that can be booted.
type Kernel struct {
	Arch    target.Arch
	Name    string // as uname -r prints it
	Version string // what known deviations are matched against
	Key     string // a hash of the image and modules
	Image   string
	Config  Config
	// Stock is set for Debian's own builds, where a missing feature means that something is wrong.
	Stock bool

	modulesDir string
}

// Installed reads the kernel that is installed below root, as a linux-image package lays it out.
func Installed(root string, arch target.Arch, version, key string) (*Kernel, error) {
	const prefix = "vmlinuz-"
	boot := filepath.Join(root, "boot")
	files, err := os.ReadDir(boot)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		name, ok := strings.CutPrefix(file.Name(), prefix)
		if !ok {
			continue
		}
		config, err := os.ReadFile(filepath.Join(boot, "config-"+name))
		if err != nil {
			return nil, err
		}
		return &Kernel{
			Arch: arch, Name: name, Version: version, Key: key, Image: filepath.Join(boot, file.Name()),
			Config: Config(config), modulesDir: filepath.Join(root, "usr/lib/modules", name),
		}, nil
	}
	return nil, fmt.Errorf("no %s* in %s", prefix, boot)
}

// Config is the text of a .config.
type Config string

// Has reports whether an option, such as CONFIG_COMPAT, is built in or is a
// module. "A|B" asks for either, for an option that was renamed.
func (c Config) Has(option string) bool {
	for name := range strings.SplitSeq(option, "|") {
		for _, value := range []string{"=y\n", "=m\n"} {
			if strings.Contains(string(c), "\n"+name+value) || strings.HasPrefix(string(c), name+value) {
				return true
			}
		}
	}
	return false
}
