// SPDX-License-Identifier: MIT
/* signals [STEP...]: has a second thread stopped, stores to old objects, and takes these steps. */
#include <pagegc.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE = 4096 };

static void **old;
static volatile bool is_spinning;

static void *spin(void *unused)
{
	for (is_spinning = true;;)
		sched_yield();
	return unused;
}

static void store(void)
{
	old[PAGE] = old;
	old[PAGE + 1] = NULL;
}

static void collect_and_store(void)
{
	pgc_collect();
	pgc_collect_young();
	store();
}

static void fault_at(volatile char *address)
{
	*address = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

/* Not by exiting: gdb 13 may fail if a process ends while it is resuming the other threads. */
static int end(void)
{
	return raise(SIGTERM);
}

static void leave(int number)
{
	dprintf(STDOUT_FILENO, "handled %d\n", number); /* NOLINT(bugprone-signal-handler) */
	_exit(end()); /* NOLINT(bugprone-signal-handler) */
}

static void take_step(const char *step)
{
	char *page = (char *)((uintptr_t)&old[PAGE] & -(uintptr_t)PAGE);

	if (!strcmp(step, "take-sigpwr")) {
		signal(SIGPWR, leave);
	} else if (!strcmp(step, "take-sigsegv")) {
		signal(SIGSEGV, leave);
	} else if (!strcmp(step, "null")) {
		fault_at(NULL);
	} else if (!strcmp(step, "protect") && !mprotect(page, PAGE, PROT_NONE)) {
		fault_at(page);
	} else if (!strcmp(step, "sigpwr")) {
		raise(SIGPWR);
	} else if (!strcmp(step, "wait")) {
		/* gdb is a sibling. */
		prctl(PR_SET_PTRACER, getppid());
		dprintf(STDOUT_FILENO, "%p\n", (void *)old);
		getchar();
		collect_and_store();
		raise(SIGTRAP);
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (pgc_init("heap-max=64m") != 0 || pgc_thread_create(&thread, NULL, spin, NULL) != 0)
		return 1;
	while (!is_spinning)
		sched_yield();
	old = pgc_new_fixed_pointers(2L * PAGE);
	collect_and_store();
	for (int i = 1; i < argc; i++)
		take_step(argv[i]);
	collect_and_store();
	return end();
}
