/* Calls Go's start-up code with argc and argv, which musl does not pass to a constructor. */
extern char **environ;
extern void (*__start_go_init[])(long, char **);

__attribute__((constructor)) static void start_go(void)
{
	char **argv = environ - 1;
	long argc = 0;

	/* The kernel's initial stack has argc, argv and then the environment. */
	for (; (long)argv[-1] != argc; argc++)
		argv--;
	__start_go_init[0](argc, argv);
}
