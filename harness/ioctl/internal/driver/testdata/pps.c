/* A pty with the PPS line discipline is a PPS source that never produces a pulse. */
#include <fcntl.h>
#include <linux/pps.h>
#include <linux/tty.h>
#include <sys/ioctl.h>

void setup(struct ioctl_call *call)
{
	int master = open("/dev/ptmx", O_RDWR | O_NOCTTY);

	ioctl(master, TIOCSPTLCK, &(int){ 0 });
	ioctl(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY), TIOCSETD, &(int){ N_PPS });
	if (call->request == PPS_FETCH)
		((struct pps_fdata *)call->argument)->timeout.nsec = 100000000;
}
