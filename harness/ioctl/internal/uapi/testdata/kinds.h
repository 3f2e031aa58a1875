/* One ioctl of each kind, and macros that only look like ioctls. The #include lines are left out on purpose. */
struct unaligned {
	__u32 tag;
	__u64 value;
};

struct aligned {
	__u32 tag;
	__aligned_u64 value;
};

struct bits {
	unsigned long low : 20, high : 20;
};

struct nested {
	char *text;
};

#define MAGIC 'k'
#define OUR_IOR(number, type) _IOR(MAGIC, number, type)
#define UNUSED_WRAPPER(number, name) _IOW(MAGIC, number, struct name)

#define NO_ARGUMENT _IO(MAGIC, 0)
#define WRAPPED OUR_IOR(1, long)
#define ALIAS WRAPPED
#define MISSPELT _IOR(MAGIC, 2, struct unalinged)
#define UNALIGNED _IOR(MAGIC, 2, struct unaligned)
#define UNCLOSED _IOR(MAGIC, 3, int
#define ALIGNED _IOR(MAGIC, 3, struct aligned)
#define BITS _IOW(MAGIC, 4, struct bits)
#define POINTER _IOW(MAGIC, 5, struct unaligned *)
#define NESTED _IOW(MAGIC, 6, struct nested)
#define TIMEVAL _IOW(MAGIC, 7, struct timeval)
#define RAW_IOC _IOC(_IOC_READ, MAGIC, 8, sizeof(size_t))
#define TEXT(length) _IOC(_IOC_READ, MAGIC, 9, length)
#define OTHER_STRUCT _IOWR(MAGIC, 10, struct fiemap)
#define OTHER_MAGIC _IO(MD_MAJOR, 1)
#define PLAIN 0x6b0b
#ifdef __arm__
#define ARM_ONLY _IO(MAGIC, 12)
#endif
#if NO_ARGUMENT != 0x6b00
#error "a header may test its numbers"
#endif

enum { ENUMERATED = OUR_IOR(13, __u16), ENUMERATED_CAST = (unsigned int)OUR_IOR(14, __u16) };

typedef unsigned int ioctl_number;
#define CAST ((ioctl_number)OUR_IOR(15, __u16))
#define TRANSPOSED _IORW(MAGIC, 16, long)
static const unsigned int VARIABLE = OUR_IOR(17, long);

#define LAST_NUMBER _IOC_NR(ENUMERATED)
#define WRAPPED_SIZE _IOC_SIZE(WRAPPED)
#define TABLE { NO_ARGUMENT, WRAPPED }
#define SEND(fd) send_ioctl(WRAPPED)
#define FLAG 0x6b0c

static inline unsigned int choose(void)
{
	unsigned int command = WRAPPED;

	return command;
}
