// SPDX-License-Identifier: MIT
/* Makes objects that the test knows, in either width, and halts. With an argument, it aborts. */
#include <pagegc.h>

#include <signal.h>
#include <stdlib.h>

struct node {
	PGC_REF(struct node) next;
	long value;
};

struct node *old, *young, *array;
char *bytes, *large, *fixed;
void *pointers, *untyped, *odd, *foreign;
uintptr_t complement_of_dead;

static __attribute__((noinline)) void make_garbage(void)
{
	complement_of_dead = ~(uintptr_t)pgc_new_bytes(1 << 22);
}

/* No root holds this one, so it can move. */
static __attribute__((noinline)) void make_movable(const pgc_type *type)
{
	PGC_STORE(array[9].next, pgc_new(type));
}

static __attribute__((noinline)) void wipe_stack(void)
{
	volatile char frame[1 << 14];

	for (size_t i = 0; i < sizeof(frame); i++)
		frame[i] = 0;
}

int main(int argc, char **argv)
{
	(void)argv;
	if (pgc_init("heap-max=64m") != 0)
		return 1;

	const pgc_type *type = pgc_type_define("node", sizeof(struct node), (size_t[]){ 0 }, 1);

	old = pgc_new_fixed(type, 1);
	fixed = pgc_new_fixed_bytes(100);
	large = pgc_new_bytes(3 << 20);
	untyped = pgc_new_untyped(40);
	make_garbage();
	wipe_stack();
	pgc_collect();
	odd = pgc_new(pgc_type_define("a\n\033[2J", 8, NULL, 0));
	array = pgc_new_array(type, 10);
	make_movable(type);
	pointers = pgc_new_pointers(5);
	young = pgc_new(type);
	PGC_STORE(old->next, young);
	bytes = pgc_new_bytes(40);
	foreign = malloc(1);
	wipe_stack();
	raise(argc > 1 ? SIGABRT : SIGTRAP);
	pgc_collect_young();
	return 0;
}
