// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: drop-in
/* Dead chains of objects with ordered finalizers drain while the program makes other garbage. */
#define LIBGC 1
#include "ordinary.h"

enum { OBJECTS = 6000 };

struct link {
	struct link *next;
	bool is_finalized;
};

static struct link *volatile heads[OBJECTS], *volatile live;
static int finalized, too_late;

static void finalize(void *object, void *unused)
{
	struct link *link = object;

	(void)unused;
	too_late += link->next && link->next->is_finalized;
	link->is_finalized = true;
	finalized++;
}

static NOINLINE void make_chains(int length)
{
	for (int i = 0; i < OBJECTS; i++) {
		struct link *link = GC_MALLOC(sizeof(*link));

		link->next = heads[i / length];
		heads[i / length] = link;
		GC_register_finalizer(link, finalize, NULL, NULL, NULL);
	}
}

static bool chains_drain(int length, bool are_old)
{
	finalized = 0;
	make_chains(length);
	if (are_old)
		collect();
	for (int i = 0; i < OBJECTS; i++)
		heads[i] = NULL;
	wipe_stack();
	make_garbage(100);
	printf("%d of %d finalized, in chains of %d\n", finalized, OBJECTS, length);
	return finalized >= OBJECTS / 10 * 9;
}

/* Ordered finalizers in a cycle never run, and must not keep collections coming. */
static bool a_cycle_is_given_up(void)
{
	struct link *link = GC_MALLOC(sizeof(*link));
	unsigned long before = count_pauses();

	GC_set_warn_proc(GC_ignore_warn_proc);
	link->next = link;
	GC_register_finalizer(link, finalize, NULL, NULL, NULL);
	wipe_stack();
	make_garbage(100);
	printf("%lu pauses beside a cycle\n", count_pauses() - before);
	return count_pauses() - before < 100;
}

int main(void)
{
	start();

	int wrong = !chains_drain(3, false);

	wrong += !chains_drain(100, false);
	wrong += !chains_drain(20, true);
	wrong += !a_cycle_is_given_up();
	/* Now markings run beside the program. libgc takes about 30 links off each chain. */
	for (long i = 0; i < 4 << 14; i++) {
		struct link *link = GC_MALLOC(56);

		link->next = live;
		live = link;
	}
	wrong += !chains_drain(20, false);
	return report(wrong + too_late);
}
