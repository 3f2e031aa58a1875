package tls

// These are the documents that many checks cite.
const (
	drepper       = "Drepper, ELF Handling For Thread-Local Storage"
	descriptors   = "Oliva, Thread-Local Storage Descriptors for IA32 and AMD64/EM64T, and for the ARM platform"
	threadStorage = "C11, 6.2.4 Storage durations of objects"
	tryAllocate   = "glibc, elf/dl-reloc.c, _dl_try_allocate_static_tls"
)
