// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in
/* Files that only their finalizers close, under the usual limit of 1,024 descriptors. */
#include "ordinary.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LIBGC
#define add_finalizer(object, function) \
	GC_register_finalizer_no_order(object, function, NULL, NULL, NULL)
#define run_finalizers() GC_invoke_finalizers()
#else
#include <pagegc/references.h>

#define add_finalizer(object, function) pgc_finalizer_new(object, function, NULL)
#define run_finalizers() pgc_run_finalizers()
#endif

enum { MOST_THREADS = 4, MOST_IN_USE = 950, MOST_PER_FILE = 4 };

enum runner { BY_DEFAULT, BY_THREAD, BY_POLLING };

static const struct scenario {
	const char *name;
	int opens;
	int in_use; /* each file is used while so many more are opened */
	int garbage_kib; /* for each file */
	int live_mib, lag_us, more_threads, more_descriptors;
	int idle_finalizers; /* of live objects, which hold nothing */
	int late_limit;
	enum runner runner;
	unsigned long most_pauses;
} scenarios[] = {
	{ "some allocation", .opens = 20000, .in_use = 100, .garbage_kib = 4 },
	{ "no allocation", .opens = 10000, .most_pauses = 50 },
	{ "a large heap", .opens = 5000, .in_use = 10, .live_mib = 16 },
	{ "old files", .opens = 5000, .in_use = 600 },
	{ "few to spare", .opens = 2000, .in_use = MOST_IN_USE },
	{ "a thread that lags", .opens = 2500, .lag_us = 20, .runner = BY_THREAD },
	{ "polling", .opens = 10000, .in_use = 100, .runner = BY_POLLING },
	{ "threads", .opens = 3000, .in_use = 50, .more_threads = MOST_THREADS - 1 },
	{ "several in one", .opens = 2000, .more_descriptors = MOST_PER_FILE - 1 },
	{ "other finalizers", .opens = 3000, .idle_finalizers = 50000, .most_pauses = 100 },
	{ "a lower limit", .opens = 2000, .idle_finalizers = 1, .late_limit = 128 },
};

static const struct scenario *now;
static void *volatile in_use[MOST_THREADS][MOST_IN_USE];
static void **volatile live;

static void close_file(void *object, void *unused)
{
	(void)unused;
	if (now->lag_us)
		usleep(now->lag_us);
	for (int i = 0; i <= now->more_descriptors; i++)
		if (close(((int *)object)[i]))
			abort();
}

static void *open_files(void *thread)
{
	for (int i = 0; i < now->opens; i++) {
		int *file = new_bytes(MOST_PER_FILE * sizeof(int));

		for (int k = 0; k <= now->more_descriptors; k++)
			if ((file[k] = open("/dev/null", O_RDONLY)) < 0) {
				printf("%s: open %d: %m\n", now->name, i);
				exit(1);
			}
		add_finalizer(file, close_file);
		if (now->in_use)
			in_use[(size_t)thread][i % now->in_use] = file;
		for (int k = 0; k < now->garbage_kib * 16; k++)
			if (!new_pointers(7))
				abort();
		if (now->runner == BY_POLLING && i % 50 == 0)
			run_finalizers();
	}
	return NULL;
}

#ifdef LIBGC
static sem_t notices;

static void notify(void)
{
	sem_post(&notices);
}

static void *finalize_on_notice(void *unused)
{
	for (;;)
		if (!sem_wait(&notices))
			GC_invoke_finalizers();
	return unused;
}

static void start_for(enum runner runner)
{
	pthread_t thread;

	GC_set_finalize_on_demand(runner != BY_DEFAULT);
	start();
	if (runner != BY_THREAD)
		return;
	sem_init(&notices, 0, 0);
	GC_set_finalizer_notifier(notify);
	pthread_create(&thread, NULL, finalize_on_notice, NULL);
}
#else
static void start_for(enum runner runner)
{
	start_with(runner == BY_POLLING ? "finalizer-thread=0" : NULL);
}
#endif

static void never_run(void *object, void *data)
{
	(void)object;
	(void)data;
	abort();
}

static void limit_descriptors(rlim_t most)
{
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most }))
		skip("the limit on descriptors is under 1,024");
}

static int play(void)
{
	pthread_t threads[MOST_THREADS];

	start_for(now->runner);
	for (long i = 0; i < (now->live_mib << 14) + now->idle_finalizers; i++) {
		void **link = new_pointers(7);

		*link = live;
		live = link;
		if (i < now->idle_finalizers)
			add_finalizer(link, never_run);
	}
	if (now->late_limit)
		limit_descriptors(now->late_limit);
	for (size_t i = now->more_threads; i; i--)
		pthread_create(&threads[i], NULL, open_files, (void *)i);
	open_files(0);
	for (size_t i = now->more_threads; i; i--)
		pthread_join(threads[i], NULL);
	printf("%s: %lu pauses\n", now->name, count_pauses());
	return now->most_pauses && count_pauses() > now->most_pauses;
}

int main(void)
{
	int wrong = 0, status;

	limit_descriptors(1024);
	for (now = scenarios; now < scenarios + sizeof(scenarios) / sizeof(*now); now++) {
		if (!fork())
			exit(play());
		wrong += wait(&status) < 0 || status;
	}
	printf("%d wrong\n", wrong);
	return wrong != 0;
}
