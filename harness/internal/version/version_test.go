package version

import "testing"

// If such a kernel compared as the oldest, checks would be skipped on it, and long-fixed deviations would apply to it.
func TestKernelNamesThatDebianWouldRefuseKeepTheirOrder(t *testing.T) {
	for _, name := range []string{"6.12.5-200.fc41.x86_64", "6.12.0_mine", "6.12.0-"} {
		if Older(name, "6.12") || !Older(name, "6.13") {
			t.Errorf("%s does not lie between 6.12 and 6.13", name)
		}
	}
}
