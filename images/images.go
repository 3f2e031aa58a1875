// Package images holds the data from which toolboxes, sysroots and kernels are
// made: package lists and the keys that sign Debian's archive.
package images

import "embed"

// Packages is the TOML text of the package lists.
//
//go:embed packages.toml
var Packages string

// Keys holds Debian's armoured archive, release and security keys.
//
//go:embed keys/*.asc
var Keys embed.FS

// KernelConfigs holds the options for building a kernel source tree: common.config, and one file for each arch.
//
//go:embed kernel/*.config
var KernelConfigs embed.FS

// Systems holds the built-in systems, as systems/NAME.toml.
//
//go:embed systems/*.toml
var Systems embed.FS

// Etc holds the files of every guest's /etc.
//
//go:embed etc
var Etc embed.FS
