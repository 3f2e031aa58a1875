/* A program for abilab tls to trace. It performs the steps in its arguments, each written as VERB or VERB:ARGUMENT. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, MAX_HANDLES = 64 };

static void *handles[MAX_HANDLES];
static int handle_count;
static pthread_barrier_t barrier;
static volatile sig_atomic_t signal_count;

static void *save_handle_or_exit(void *handle)
{
	if (!handle) {
		puts(dlerror());
		exit(1);
	}
	return handles[handle_count++] = handle;
}

static void count_signal(int number)
{
	(void)number;
	signal_count++;
}

static void *open_global(void *name)
{
	pthread_barrier_wait(&barrier);
	return dlopen(name, RTLD_NOW | RTLD_GLOBAL);
}

/* Loads PREFIX0.so to PREFIX7.so at the same time. */
static void open_in_threads(const char *prefix)
{
	pthread_t threads[THREADS];
	char names[THREADS][64];

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int i = 0; i < THREADS; i++) {
		snprintf(names[i], sizeof(names[i]), "%s%d.so", prefix, i);
		pthread_create(&threads[i], NULL, open_global, names[i]);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *exec_remaining_args(void *args)
{
	execv(*(char **)args, args);
	exit(2);
}

static void continue_in_child(void)
{
	int status;

	if (fork() > 0) {
		wait(&status);
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2);
	}
}

static void start_timer(void)
{
	struct itimerval interval = {{0, 200}, {0, 200}};

	signal(SIGALRM, count_signal);
	setitimer(ITIMER_REAL, &interval, NULL);
}

static void raise_trap(void)
{
	signal(SIGTRAP, count_signal);
	raise(SIGTRAP);
	printf("handled %d\n", (int)signal_count);
}

int main(int count, char **args)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	for (int i = 1; i < count; i++) {
		char *argument = strdup(args[i]), *verb = strsep(&argument, ":");
		pthread_t thread;

		if (!strcmp(verb, "open"))
			save_handle_or_exit(dlopen(argument, RTLD_NOW));
		else if (!strcmp(verb, "global"))
			save_handle_or_exit(dlopen(argument, RTLD_NOW | RTLD_GLOBAL));
#ifdef LM_ID_NEWLM
		else if (!strcmp(verb, "namespace"))
			save_handle_or_exit(dlmopen(LM_ID_NEWLM, argument, RTLD_NOW));
#endif
		else if (!strcmp(verb, "try"))
			dlopen(argument, RTLD_NOW);
		else if (!strcmp(verb, "close"))
			dlclose(handles[atoi(argument)]);
		else if (!strcmp(verb, "use"))
			((void *(*)(void))dlsym(handles[atoi(argument)], "address"))();
		else if (!strcmp(verb, "threads"))
			open_in_threads(argument);
		else if (!strcmp(verb, "shell") && system(argument) == 0)
			continue;
		else if (!strcmp(verb, "chdir") && chdir(argument) == 0)
			continue;
		else if (!strcmp(verb, "fork"))
			continue_in_child();
		else if (!strcmp(verb, "timer"))
			start_timer();
		else if (!strcmp(verb, "trap"))
			raise_trap();
		else if (!strcmp(verb, "read"))
			printf("reading\n"), printf("read %c\n", getchar());
		else if (!strcmp(verb, "exec"))
			pthread_create(&thread, NULL, exec_remaining_args, &args[i + 1]), pause();
		else
			return 2;
	}
	puts("done");
	return 0;
}
