// SPDX-License-Identifier: MIT
/*
 * shapes SHAPE [SIZE] [MIB]: the same garbage, 2 GiB by default, beside one awkward thing of that
 * size. Little of the thing changes, so little of it should cost anything. Only the garbage is
 * timed, and a thread that wakes every millisecond reports the longest time between two wake-ups.
 * The checksum is SIZE.
 */
#include "workload.h"

#include <pthread.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#ifndef GC_H /* libgc has no fibers */
#include <pagegc/roots.h>
#endif

enum {
	OBJECTS_PER_MIB = 16384,
	REPLACED_PER_MIB = 100,
	RESUMED_PER_MIB = 10,
	BUFFER_BYTES = (1 << 20) + 64,
	FIBER_STACK_BYTES = 64 << 10,
};

static long size, garbage_mib;
static uint64_t checksum, seed = 5, elapsed_ns, delay_ns;
static _Atomic uint64_t longest_gap_ns;
static void **volatile kept;
static pthread_barrier_t all_ready, all_done;

/* A stack size of 0 is the default one. */
static pthread_t start_thread(void *(*run)(void *), void *argument, size_t stack_bytes)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	if (stack_bytes)
		pthread_attr_setstacksize(&attributes, stack_bytes);
	if (pgc_thread_create(&thread, &attributes, run, argument) != 0)
		errx(2, "cannot start a thread");
	pthread_attr_destroy(&attributes);
	return thread;
}

static void *tick(void *unused)
{
	for (uint64_t last = now_ns(), gap;; last += gap) {
		usleep(1000);
		gap = now_ns() - last;
		if (gap > longest_gap_ns)
			longest_gap_ns = gap;
	}
	return unused;
}

/* The timed part. `each_mib` may be NULL. */
static void make_garbage(void (*each_mib)(void))
{
	start_thread(tick, NULL, 0);

	uint64_t started = now_ns();

	for (long mib = 0; mib < garbage_mib; mib++) {
		for (int i = 0; i < OBJECTS_PER_MIB; i++) {
			void *volatile garbage = must(pgc_new_pointers(7));

			(void)garbage;
		}
		if (each_mib)
			each_mib();
	}
	elapsed_ns = now_ns() - started;
	delay_ns = longest_gap_ns;
}

static long *new_one(void)
{
	long *object = must(pgc_new_bytes(sizeof(long)));

	*object = 1;
	return object;
}

static void nothing(void)
{
	make_garbage(NULL);
	checksum = size;
}

static void *idle(void *unused)
{
	long *volatile mine = new_one();

	pthread_barrier_wait(&all_ready);
	pthread_barrier_wait(&all_done);
	__atomic_add_fetch(&checksum, *mine, __ATOMIC_RELAXED);
	return unused;
}

/* SIZE threads that wait. */
static void threads(void)
{
	pthread_t *all = must(calloc(size, sizeof(*all)));

	pthread_barrier_init(&all_ready, NULL, size + 1);
	pthread_barrier_init(&all_done, NULL, size + 1);
	for (long i = 0; i < size; i++)
		all[i] = start_thread(idle, NULL, 256 << 10);
	pthread_barrier_wait(&all_ready);
	make_garbage(NULL);
	pthread_barrier_wait(&all_done);
	for (long i = 0; i < size; i++)
		pthread_join(all[i], NULL);
	free(all);
}

static __attribute__((noinline)) void *descend(void *levels)
{
	long *volatile mine = new_one();

	if (levels)
		descend((char *)levels - 1);
	else
		make_garbage(NULL);
	checksum += levels ? *mine : 0;
	return NULL;
}

/* SIZE frames with a pointer in each, under the one that allocates. */
static void stack(void)
{
	pthread_join(start_thread(descend, (void *)size, 256 << 20), NULL);
}

static void *new_roots(size_t bytes)
{
	void *range = must(calloc(bytes, 1));

	if (pgc_roots_add(range, bytes) != 0)
		errx(2, "%s", pgc_error());
	return range;
}

/* SIZE MiB of roots that hold numbers, as a solver's static tables do. */
static void numbers(void)
{
	double *table = new_roots(size << 20);

	for (long i = 0; i < size << 17; i++)
		table[i] = i;
	nothing();
}

static void keep(long index, void *object)
{
	PGC_STORE(kept[index], object);
}

static void replace_some(void)
{
	for (int i = 0; i < REPLACED_PER_MIB; i++)
		keep(next_random(&seed) % size, new_one());
}

static void table_of(void **slots)
{
	kept = slots;
	for (long i = 0; i < size; i++)
		keep(i, new_one());
	make_garbage(replace_some);
	for (long i = 0; i < size; i++)
		checksum += *(long *)kept[i];
}

/* SIZE pointers in a root range. */
static void roots(void)
{
	table_of(new_roots(size * sizeof(void *)));
}

/* SIZE pointers in one object. */
static void array(void)
{
	table_of(must(pgc_new_pointers(size)));
}

static void *new_buffer(void)
{
	return memset(must(pgc_new_bytes(BUFFER_BYTES)), 1, BUFFER_BYTES);
}

static void replace_buffer(void)
{
	keep(next_random(&seed) % size, new_buffer());
}

/* SIZE buffers of just over 1 MiB: watch the peak memory. */
static void buffers(void)
{
	kept = must(pgc_new_pointers(size));
	for (long i = 0; i < size; i++)
		keep(i, new_buffer());
	make_garbage(replace_buffer);
	for (long i = 0; i < size; i++)
		checksum += ((char *)kept[i])[1 << 20];
}

#ifndef GC_H
static struct fiber {
	pgc_stack *stack;
	ucontext_t context;
} * all_fibers, *running, scheduler;

static void swap(void *argument)
{
	struct fiber **pair = argument;

	swapcontext(&pair[0]->context, &pair[1]->context);
}

static void resume(long index)
{
	running = &all_fibers[index];
	pgc_stack_park(NULL, swap, (struct fiber *[]){ &scheduler, running });
}

static void serve(void)
{
	for (;;) {
		long *volatile mine = new_one();

		pgc_stack_park(running->stack, swap, (struct fiber *[]){ running, &scheduler });
		checksum += *mine;
	}
}

static void resume_some(void)
{
	for (int i = 0; i < RESUMED_PER_MIB; i++)
		resume(next_random(&seed) % size);
}

/* SIZE parked fibers. */
static void fibers(void)
{
	all_fibers = must(calloc(size, sizeof(*all_fibers)));
	for (long i = 0; i < size; i++) {
		ucontext_t *context = &all_fibers[i].context;

		getcontext(context);
		context->uc_stack = (stack_t){ .ss_sp = must(malloc(FIBER_STACK_BYTES)),
					       .ss_size = FIBER_STACK_BYTES };
		all_fibers[i].stack =
			must(pgc_stack_add(context->uc_stack.ss_sp, FIBER_STACK_BYTES));
		makecontext(context, serve, 0);
		resume(i);
	}
	make_garbage(resume_some);
	checksum = checksum == (uint64_t)garbage_mib * RESUMED_PER_MIB ? size : 0;
}
#endif

static const struct shape {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "nothing", nothing }, { "threads", threads }, { "stack", stack },
	{ "numbers", numbers }, { "roots", roots },	{ "array", array },
	{ "buffers", buffers },
#ifndef GC_H
	{ "fibers", fibers },
#endif
};

static const struct shape *shape_named(const char *name)
{
	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
		if (strcmp(name, shapes[i].name) == 0)
			return &shapes[i];
	errx(2, "no shape named '%s'", name);
}

int main(int argc, char **argv)
{
	const struct shape *shape = shape_named(argc > 1 ? argv[1] : "nothing");

	size = argument(argc, argv, 2, 1, INT_MAX);
	garbage_mib = argument(argc, argv, 3, 2048, INT_MAX);
	start_heap();
	shape->run();
	printf("checksum=%" PRIu64 " rss_mib=%.1f ms=%.1f max_ms=%.2f\n", checksum, peak_mib(),
	       elapsed_ns / 1e6, delay_ns / 1e6);
}
