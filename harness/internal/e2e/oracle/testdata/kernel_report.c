/*
 * A test inserts oracle_marker(n) before sampled lines of the kernel, and compares the numbers that it logs with
 * abilab's coverage. The test appends this code to a file that is always built, and replaces the size of logged[]
 * with the number of markers.
 */
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/unistd.h>

enum oracle_context { ORACLE_PROGRAM, ORACLE_AGENT, ORACLE_BACKGROUND, ORACLE_CONTEXTS };

static enum oracle_context oracle_context(void)
{
	int syscall;

	if (!in_task() || current->flags & PF_KTHREAD)
		return ORACLE_BACKGROUND;
	if (current->pid == 1)
		return ORACLE_AGENT;

	/*
	 * The agent is abilab's init process, and its child shares its memory until exec. Count the child as the
	 * agent, except in execve and finit_module, which start a check's program or load its module.
	 */
	if (current->flags & PF_FORKNOEXEC && current->real_parent->pid == 1 &&
	    (!current->mm || current->mm == current->real_parent->mm)) {
		syscall = task_pt_regs(current)->syscallno;
		return syscall == __NR_execve || syscall == __NR_finit_module ? ORACLE_PROGRAM : ORACLE_AGENT;
	}
	return ORACLE_PROGRAM;
}

void oracle_marker(int n);

/* Logs n once per boot and context. A deferred printk is safe under any lock. */
void oracle_marker(int n)
{
	static const char *const names[] = { "program", "agent", "background" };
	static bool logged[ORACLE_MARKERS][ORACLE_CONTEXTS];
	enum oracle_context context;

	if (system_state != SYSTEM_RUNNING)
		return;

	context = oracle_context();
	if (!logged[n][context]) {
		logged[n][context] = true;
		printk_deferred(KERN_DEBUG "oracle-marker %d %s\n", n, names[context]);
	}
}
