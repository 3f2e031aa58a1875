/* A library with BYTES bytes of TLS. If BYTES is not defined, it uses another library's variable. */
#ifdef BYTES
LINKAGE __thread char variable[BYTES] __attribute__((aligned(16)));
#else
extern __thread char variable[];
#endif

void *address(void)
{
	return variable;
}
