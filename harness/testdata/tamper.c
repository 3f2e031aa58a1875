/* Reports whether a file is unchanged, and then changes it in the way that the second argument selects. */
#include "probe.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int fd = open(argv[1], O_RDWR);
	struct stat file;
	char first, *mapped;

	REQUIRE(argc == 3 && fstat(fd, &file) == 0 && read(fd, &first, 1) == 1);
	fact_bool("intact", first == 0x7f && (file.st_mode & 0777) == 0755);
	fact_int("inode", file.st_ino);
	if (strcmp(argv[2], "write") == 0)
		REQUIRE(pwrite(fd, "x", 1, 0) == 1);
	if (strcmp(argv[2], "chmod") == 0)
		REQUIRE(fchmod(fd, 0600) == 0);
	if (strcmp(argv[2], "remove") == 0)
		REQUIRE(unlink(argv[1]) == 0);
	if (strcmp(argv[2], "map") == 0) {
		REQUIRE((mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) != MAP_FAILED);
		/* The read maps the page writable, so the write causes no page fault and does not update mtime. */
		*mapped = *(volatile char *)mapped + 1;
	}
	return probe_done();
}
