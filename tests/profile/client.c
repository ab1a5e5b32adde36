// SPDX-License-Identifier: MIT
/* As service.c, for libgc. */
#include <gc/gc.h>
#include <gc/gc_inline.h>

#include <stdio.h>

enum { COUNT = 20000, SIZE = 48 };

static void *volatile kept[2];
static void *spare;

static void keep(int chain, void **object)
{
	*object = kept[chain];
	kept[chain] = object;
}

static __attribute__((noinline)) void free_at_once(void)
{
	GC_free(GC_malloc(SIZE - 1));
}

/* It gets the cell that has just been freed. */
static __attribute__((noinline)) void keep_one(void)
{
	keep(0, GC_malloc(SIZE - 1));
}

/* As Guile does: whoever finds the thread's list empty fills it. */
static inline __attribute__((always_inline)) void **take_spare(void)
{
	if (!spare)
		GC_generic_malloc_many(2 * SIZE, GC_I_NORMAL, &spare);

	void **object = spare;

	spare = *object;
	return object;
}

static __attribute__((noinline)) void keep_from_list(void)
{
	keep(1, take_spare());
}

static __attribute__((noinline)) void drop_from_list(void)
{
	*take_spare() = NULL;
}

int main(void)
{
	GC_INIT();
	for (char line[8];
	     puts("ready") >= 0 && !fflush(stdout) && fgets(line, sizeof(line), stdin);)
		for (int i = 0; i < COUNT; i++) {
			free_at_once();
			keep_one();
			keep_from_list();
			drop_from_list();
			drop_from_list();
		}
	return 0;
}
