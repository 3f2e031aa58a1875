
/*
 * Appended to an i386 probe, this makes every libc call overwrite errno first. It points the program's PLT slots
 * at stubs that store garbage in errno and then jump to the function. UNCLOBBERED lists the functions to leave
 * unchanged.
 */
#ifdef __i386__
#include <dlfcn.h>
#include <elf.h>
#include <string.h>
#include <sys/mman.h>

extern Elf32_Dyn _DYNAMIC[] __attribute__((weak));
extern char __ehdr_start[];

static void *dynamic_entry(int tag)
{
	for (Elf32_Dyn *entry = _DYNAMIC; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return (void *)entry->d_un.d_ptr;
	return NULL;
}

__attribute__((constructor)) static void clobber_errno_in_calls(void)
{
	const Elf32_Rel *slots = dynamic_entry(DT_JMPREL);
	const Elf32_Sym *symbols = dynamic_entry(DT_SYMTAB);
	const char *names = dynamic_entry(DT_STRTAB);
	size_t count = (size_t)dynamic_entry(DT_PLTRELSZ) / sizeof(*slots);
	int saved_errno = errno;
	struct __attribute__((packed)) stub {
		unsigned char store[3]; /* movl $junk, %gs:offset */
		int offset, junk;
		unsigned char jump; /* jmp rel32 */
		int distance;
	} *stubs = mmap(NULL, (count + 1) * sizeof(*stubs), PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *thread_pointer_value;

	REQUIRE(stubs != MAP_FAILED);
	__asm__("mov %%gs:0, %0" : "=r"(thread_pointer_value));

	for (size_t i = 0; i < count; i++) {
		const char *name = names + symbols[ELF32_R_SYM(slots[i].r_info)].st_name;
		char *function = dlsym(RTLD_DEFAULT, name);

		if (!function || strstr(" __errno_location " UNCLOBBERED " ", text_of(" %s ", name)))
			continue;
		stubs[i] = (struct stub){
			{ 0x65, 0xc7, 0x05 }, (char *)&errno - thread_pointer_value, EXDEV,
			0xe9, function - (char *)&stubs[i + 1],
		};
		*(void **)((uintptr_t)__ehdr_start + slots[i].r_offset) = &stubs[i];
	}
	errno = saved_errno;
}
#endif
