#include <sound/asound.h>
#include <sys/ioctl.h>

void setup(struct ioctl_call *call)
{
	const struct snd_timer_id system = {
		SNDRV_TIMER_CLASS_GLOBAL, SNDRV_TIMER_SCLASS_NONE, -1, SNDRV_TIMER_GLOBAL_SYSTEM, 0,
	};

	if (call->request == SNDRV_TIMER_IOCTL_GINFO || call->request == SNDRV_TIMER_IOCTL_GSTATUS ||
	    call->request == SNDRV_TIMER_IOCTL_SELECT)
		*(struct snd_timer_id *)call->argument = system;
	else
		ioctl(call->fd, SNDRV_TIMER_IOCTL_SELECT, &(struct snd_timer_select){ .id = system });
}
