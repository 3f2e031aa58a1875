/* Creates a joystick with uinput. The kernel creates an event device for it too. */
#include <fcntl.h>
#include <linux/uinput.h>
#include <sys/ioctl.h>

void setup(struct ioctl_call *call)
{
	int uinput = open("/dev/uinput", O_RDWR);

	ioctl(uinput, UI_SET_EVBIT, EV_KEY);
	ioctl(uinput, UI_SET_KEYBIT, BTN_TRIGGER);
	ioctl(uinput, UI_SET_EVBIT, EV_ABS);
	ioctl(uinput, UI_ABS_SETUP, &(struct uinput_abs_setup){ .code = ABS_X, .absinfo.maximum = 255 });
	ioctl(uinput, UI_DEV_SETUP, &(struct uinput_setup){ .name = "abilab" });
	ioctl(uinput, UI_DEV_CREATE);
}
