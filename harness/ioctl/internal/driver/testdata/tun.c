#include <net/if.h>
#include <linux/if_tun.h>
#include <sys/ioctl.h>

void setup(struct ioctl_call *call)
{
	ioctl(call->fd, TUNSETIFF, &(struct ifreq){ .ifr_name = "tap0", .ifr_flags = IFF_TAP });
	if (call->request == TUNATTACHFILTER) {
		struct sock_fprog *program = call->argument;

		program->len = 1;
		program->filter[0] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	}
}
