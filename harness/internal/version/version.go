// Package version compares the versions of packages, kernels and libcs.
package version

import debian "pault.ag/go/debian/version"

// Unknown stands for a version that could not be found. It compares as newer than any real version.
const Unknown = "99+unknown"

// Older reports whether version a comes before b in Debian's order.
func Older(a, b string) bool {
	// Parse returns an error for a kernel release such as 6.12.5-200.fc41.x86_64, but still returns its parts.
	first, _ := debian.Parse(a)
	second, _ := debian.Parse(b)
	return debian.Compare(first, second) < 0
}
