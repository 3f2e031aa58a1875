package version

import "testing"

// If these kernel releases sorted before all others, checks would be skipped on them, and known bugs that were fixed
// long ago would be expected on them.
func TestKernelReleasesThatAreNotValidDebianVersionsSortCorrectly(t *testing.T) {
	for _, name := range []string{"6.12.5-200.fc41.x86_64", "6.12.0_mine", "6.12.0-"} {
		if Older(name, "6.12") || !Older(name, "6.13") {
			t.Errorf("%s does not lie between 6.12 and 6.13", name)
		}
	}
}
