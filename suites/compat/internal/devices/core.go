package devices

import "github.com/abilab-dev/abilab/harness/ioctl"

var fionread = header("asm/ioctls.h", "FIONREAD")

// core lists the kinds of file descriptor that system calls create, and the drivers that need no hardware.
var core = []ioctl.Device{
	{
		Name: "pipe", Headers: headers(fionread), Setup: setup("pipe"),
		Sources: list("fs/pipe.c fs/ioctl.c"),
	},
	{
		Name: "timerfd", Headers: headers(header("linux/timerfd.h")),
		Setup: setup("timerfd"), Needs: list("CONFIG_TIMERFD"),
		Sources: list("fs/timerfd.c"),
	},
	{
		Name: "inotify", Headers: headers(header("linux/inotify.h"), fionread),
		Setup: setup("inotify"), Needs: list("CONFIG_INOTIFY_USER"),
		Sources: list("fs/notify/inotify/inotify_user.c"),
	},
	{
		Name: "fanotify", Headers: headers(fionread), Setup: setup("fanotify"), Needs: list("CONFIG_FANOTIFY"),
		Sources: list("fs/notify/fanotify/fanotify_user.c"),
	},
	{
		Name: "epoll", Headers: headers(header("linux/eventpoll.h")),
		Setup: setup("epoll"), Needs: list("CONFIG_EPOLL"), MinKernel: "6.9",
		Sources: list("fs/eventpoll.c"),
	},
	{
		Name: "pidfd", Headers: headers(header("linux/pidfd.h")), Setup: setup("pidfd"), MinKernel: "6.11",
		Sources: list("fs/pidfs.c"),
	},
	{
		Name: "namespace", Headers: headers(header("linux/nsfs.h")), Node: "/proc/self/ns/mnt",
		Sources: list("fs/nsfs.c"),
	},
	{
		Name: "pagemap", Headers: headers(header("linux/fs.h", "PAGEMAP_SCAN")),
		Node: "/proc/self/pagemap", Needs: list("CONFIG_PROC_PAGE_MONITOR"), MinKernel: "6.7",
		Sources: list("fs/proc/task_mmu.c"),
	},
	{
		Name: "process-maps", Headers: headers(header("linux/fs.h", "PROCMAP_QUERY")),
		Node: "/proc/self/maps", MinKernel: "6.11",
		Sources: list("fs/proc/task_mmu.c"),
	},
	{
		Name: "perf-event", Headers: headers(header("linux/perf_event.h")),
		Setup: setup("perf_event"), Needs: list("CONFIG_PERF_EVENTS"),
		Sources: list("kernel/events/core.c"),
	},
	{
		Name: "seccomp", Headers: headers(header("linux/seccomp.h")),
		Setup: setup("seccomp"), Needs: list("CONFIG_SECCOMP_FILTER"),
		Sources: list("kernel/seccomp.c"),
	},
	{
		Name: "userfaultfd",
		Headers: headers(differsByABI(header("linux/userfaultfd.h", "UFFDIO_*"),
			"*REGISTER *_WAKE *_COPY *_ZEROPAGE *_MOVE *_WRITEPROTECT *_CONTINUE *_POISON",
			"it takes a range of the caller's address space, whose size and contents depend on the ABI")),
		Setup: setup("userfaultfd"), Needs: list("CONFIG_USERFAULTFD"),
		Sources: list("fs/userfaultfd.c"),
	},
	{
		Name: "random", Headers: headers(header("linux/random.h")), Node: "/dev/random",
		Sources: list("drivers/char/random.c"),
	},
	{
		Name: "hibernation",
		Headers: headers(except(header("linux/suspend_ioctls.h"),
			"SNAPSHOT_FREEZE SNAPSHOT_S2RAM SNAPSHOT_POWER_OFF", "they stop the guest")),
		Node: "/dev/snapshot", Needs: list("CONFIG_HIBERNATION_SNAPSHOT_DEV"),
		Sources: list("kernel/power/user.c"),
	},
	{
		Name: "binder", Headers: headers(header("linux/android/binder.h", "BINDER_*")),
		Node: "/dev/binder", Setup: setup("binder"), Needs: list("CONFIG_ANDROID_BINDER_IPC"),
		Modules: []string{"binder_linux|binder devices=binder"},
		Sources: list("drivers/android/binder.c"),
	},
	{
		Name: "vhost-net",
		Headers: headers(
			exceptUnimplemented(header("linux/vhost.h"),
				"VHOST_VDPA_* VHOST_SCSI_* VHOST_VSOCK_* *_WORKER VHOST_RESET_OWNER"),
			header("linux/vhost.h", "VHOST_RESET_OWNER")), // last, because the others need an owner
		Node: "/dev/vhost-net", Setup: setup("vhost"), Needs: list("CONFIG_VHOST_NET"), Modules: list("vhost_net"),
		Sources: list("drivers/vhost/vhost.c drivers/vhost/net.c"),
	},
	{
		Name: "vhost-vsock", Headers: headers(header("linux/vhost.h", "VHOST_VSOCK_* VHOST_?ET_FEATURES")),
		Node: "/dev/vhost-vsock", Setup: setup("vhost"), Needs: list("CONFIG_VHOST_VSOCK"),
		Modules: list("vhost_vsock"),
		Sources: list("drivers/vhost/vsock.c"),
	},
	{
		Name: "vsock", Headers: headers(header("linux/vm_sockets.h")),
		Node: "/dev/vsock", Needs: list("CONFIG_VSOCKETS"), Modules: list("vsock"),
		Sources: list("net/vmw_vsock/af_vsock.c"),
	},
	{
		Name: "vfio", Headers: headers(header("linux/vfio.h", "VFIO_GET_API_VERSION VFIO_CHECK_EXTENSION")),
		Node: "/dev/vfio/vfio", Needs: list("CONFIG_VFIO_IOMMU_TYPE1"), Modules: list("vfio"),
		Sources: list("drivers/vfio/container.c drivers/vfio/vfio.c"),
	},
}
