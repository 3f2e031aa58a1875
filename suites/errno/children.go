package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	suite.Check("fork-copies", "a forked child starts with a copy of the forking thread's errno",
		ImplementationDefined, onLinux,
		Cites("POSIX.1-2017, fork: a replica of the calling thread and its address space"),
		expectAfterChildFails("fork", "EDOM"))

	suite.Check("raw-clone-copies", "a child from a raw clone, which bypasses libc, also has a working copy of errno",
		ImplementationDefined, onLinux, Cites("clone(2), C library/kernel differences"),
		expectAfterChildFails("clone", "EDOM"))

	suite.Check("vfork-shares", "vfork's child overwrites the errno of the thread that waits for it",
		ImplementationDefined, onLinux, Cites("vfork(2): the child shares all memory with its parent"),
		expectAfterChildFails("vfork", "EBADF"))

	// This check is a control: it shows that the probes detect a shared errno when there is one.
	suite.Check("clone-vm-shares", "a CLONE_VM child with no thread pointer of its own shares its parent's errno",
		ImplementationDefined, onLinux, Cites("clone(2), CLONE_VM and CLONE_SETTLS"),
		probeReports("errno/clone_vm.c", Want{"same_address": Yes, "parent_sees": Equal("EBADF")}))

	suite.Check("follows-thread-pointer", "the thread pointer alone determines which errno a task uses",
		ImplementationDefined, onLinux,
		Cites("clone(2), CLONE_SETTLS; glibc, csu/errno.c; musl, src/errno/__errno_location.c"),
		probeReports("errno/shared_thread_pointer.c", Want{
			// The child was created with the main thread's thread pointer. child_has_lenders_address says whether the
			// child's errno has the same address as the main thread's.
			"child_has_lenders_address": Yes, "child_sees": Equal("ERANGE"), "parent_sees": Equal("EDOM"),
		}))
}

// expectAfterChildFails returns the body of a check in which a child, created by `call`, fails with EBADF.
// parentSees is the errno that the parent must have afterwards.
func expectAfterChildFails(call, parentSees string) func(*Guest) {
	return probeReports("errno/children.c", Want{
		"same_address": Yes, "child_starts_with": Equal("EDOM"), "child_sees": Equal("EBADF"),
		"parent_sees": Equal(parentSees),
	}, Args(call))
}
