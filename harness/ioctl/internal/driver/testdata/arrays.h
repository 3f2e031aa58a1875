/*
 * The ioctls of arrays.c: arrays, unions and sizes. Those named *_QUERY or *_PREPARE are correct on both of its
 * devices, and each of the others has a bug on one.
 */
#include <linux/ioctl.h>
#include <linux/types.h>

#define XFER_MAX_MSGS 42
struct xfer_msg { __u16 flags, len; unsigned char *buf; };
struct xfer { struct xfer_msg *msgs; __u32 nmsgs; };

struct entry { __u32 id; long weight; };
struct entry_list { __u32 count; struct entry *entries; };
struct entry_table { __u32 count; struct entry entries[]; };
struct entry_bytes { __u32 len; struct entry *entries; };

enum { VALUE_LONG = 1, VALUE_BIG };
struct tagged { __u32 type; union { long as_long; __u64 as_big; } u; };
/* No constant is named after a member of this union. */
struct untitled { __u32 kind; union { long first; __u64 second; } u; };

enum { JOB_WORD = 1, JOB_SPAN, JOB_NAME };
struct job { __u32 type; union { __u32 word; struct { long from, to; } span; char name[8]; } u; };

struct region { __u8 bank; long base; __u32 size; };
struct totals { __u64 bytes, last_size; };
struct counters { long calls, dropped, quirks; };
struct versioned { __u32 size; long value; };
struct tuning { __u32 mode; long value; };
struct pages { unsigned long count; };

/* Only the fields' names hint at what they point at. keys_ptr points at 8 plain bytes. */
struct arrays_rule { __u32 id; long weight; };
struct arrays_key { long high, low; };
struct rules { __u64 rules_ptr; __u32 count, pad; };
struct keys { __u64 keys_ptr; };

#define ARRAYS(direction, number, type) _IO##direction('a', number, type)

#define XFER_RUN ARRAYS(W, 1, struct xfer)
#define LIST_SET ARRAYS(W, 2, struct entry_list)
#define TABLE_SET ARRAYS(W, 3, struct entry_table)
#define BYTES_SET ARRAYS(W, 4, struct entry_bytes)
#define SQUARES_GET ARRAYS(WR, 5, struct entry_list)
#define ENTRY_ADD_PREPARE ARRAYS(W, 6, struct entry)
#define ENTRIES_GET ARRAYS(WR, 7, struct entry_list)
#define TAGGED_SET ARRAYS(W, 8, struct tagged)
#define TAGGED_GET ARRAYS(R, 9, struct tagged)
#define UNTITLED_SET ARRAYS(W, 10, struct untitled)
#define JOB_PUSH ARRAYS(W, 11, struct job)
#define JOB_POP ARRAYS(R, 12, struct job)
#define REGION_SET ARRAYS(W, 13, struct region)
#define TOTALS_QUERY ARRAYS(R, 14, struct totals)
#define COUNTERS_GET ARRAYS(R, 15, struct counters)
#define VERSIONED_GET ARRAYS(R, 16, struct versioned)
#define MAGIC_SET ARRAYS(W, 17, struct tuning)
#define ARM_SET ARRAYS(W, 18, long)
#define FIRE_PREPARE _IO('a', 19)
#define DIRTY_SET ARRAYS(W, 20, long)
#define LEGACY_SET ARRAYS(W, 21, long)
#define PAGES_SET ARRAYS(W, 22, struct pages)
#define RULES_SET ARRAYS(W, 23, struct rules)
#define KEYS_QUERY ARRAYS(W, 24, struct keys)
