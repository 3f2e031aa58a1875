/* Gives v4l2loopback's device a format and buffers, and sets the buffer type in each argument that has that field. */
#include <sys/time.h>
#include <linux/videodev2.h>
#include <sys/ioctl.h>

void setup(struct ioctl_call *call)
{
	const struct v4l2_format format = {
		.type = V4L2_BUF_TYPE_VIDEO_OUTPUT, .fmt.pix = { 64, 48, V4L2_PIX_FMT_YUYV },
	};
	const struct v4l2_requestbuffers buffers = { .count = 2, .type = format.type, .memory = V4L2_MEMORY_MMAP };

	ioctl(call->fd, VIDIOC_S_FMT, (struct v4l2_format[]){ format });
	switch (call->request) {
	case VIDIOC_G_FMT:
	case VIDIOC_S_FMT:
	case VIDIOC_TRY_FMT:
		*(struct v4l2_format *)call->argument = format;
		break;
	case VIDIOC_REQBUFS:
		*(struct v4l2_requestbuffers *)call->argument = buffers;
		break;
	case VIDIOC_QUERYBUF:
	case VIDIOC_QBUF:
		ioctl(call->fd, VIDIOC_REQBUFS, (struct v4l2_requestbuffers[]){ buffers });
		*(struct v4l2_buffer *)call->argument = (struct v4l2_buffer){
			.type = format.type, .memory = V4L2_MEMORY_MMAP,
		};
		break;
	}
}
