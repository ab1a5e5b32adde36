// SPDX-License-Identifier: MIT
/*
 * Halts at each step of a collection with some addresses for gdb to look up, and then prints what
 * the library itself makes of them. The script has its own copy of that logic, which must agree.
 */
#include "support/held_young.h"

#include "inspect/labels.h"
#include "space/cells/cache.h"

#include <signal.h>

enum { KEPT = 400, ADDRESSES = 120, TYPES = 8 };

/* Complements, so that they keep nothing. */
uintptr_t addresses[ADDRESSES];
bool has_ended;

static uintptr_t made[4 * KEPT];

static void *kept[KEPT];
static const pgc_type *types[TYPES];

static size_t below(size_t limit)
{
	static uint64_t count;

	return scramble(++count) % limit;
}

static void *new_object(void)
{
	size_t size = 1 + below((size_t)8 << below(below(50) ? 8 : 17));

	switch (below(8)) {
	case 0:
		return pgc_new_bytes(size);
	case 1:
		return pgc_new_pointers(size / 8);
	case 2:
		return pgc_new_untyped(size);
	case 3:
		return pgc_new_array(types[below(TYPES)], size / 32 + 1);
	case 4:
		return pgc_new_fixed(types[below(TYPES)], 1);
	case 5:
		return pgc_new(types[below(TYPES)]);
	default:
		return pgc_new(types[0]);
	}
}

static void make_objects(size_t count)
{
	while (count--) {
		void *object = kept[below(KEPT)] = new_object();

		CHECK(object);
		made[below(ARRAY_SIZE(made))] = disguise((uintptr_t)object);
	}
}

static void churn(void)
{
	make_objects(2 * ARRAY_SIZE(made));
}

static void make_a_few(void)
{
	make_objects(KEPT / 4);
}

static void choose_addresses(void)
{
	for (size_t i = 0; i < ADDRESSES; i++) {
		uintptr_t near = i % 2 ? (uintptr_t)kept[below(KEPT)] :
					 disguise(made[below(ARRAY_SIZE(made))]);

		addresses[i] = ~(near - HEADER_SIZE + below((size_t)16 << below(12)));
	}
}

static void note_object(uintptr_t object, void *found)
{
	*(uintptr_t *)found = object;
}

static void print_answer(uintptr_t address)
{
	uintptr_t object = 0;

	if (!range_contains(heap_range(), address)) {
		puts("library: outside");
		return;
	}
	if (object_model->can_move)
		objects_overlapping((struct range){ address, address + 1 }, USED_KINDS, note_object,
				    &object);
	else if (cell_bit(cells.used, address))
		object = cell_around(address).start;
	if (!object) {
		puts("library: free");
		return;
	}

	bool is_young = object_model->can_move ? region_is(region_of(object), YOUNG_KINDS) :
						 cell_is_young(object);
	bool is_unreached = is_white(heap_range(), object) ||
			    (!object_model->can_move && cell_bit(cells.closed, object));
	bool is_dead = object_model->around(object) != object;

	/* The library has no use for a dead object's type, and does not look it up. */
	printf("library: %#lx %zu %s %s %s\n", object, object_model->size(object),
	       is_dead ? "-" : label_name(label_of(object)), is_young ? "young" : "old",
	       is_dead	    ? "dead" :
	       is_unreached ? "unreached" :
			      "other");
}

/* What a thread has yet to hand out is free in the tables only after this. */
static void retire_caches(void *unused)
{
	(void)unused;
	background_exclude();
	cell_caches_retire();
	background_admit();
}

/* The library's search comes second, since it leaves start bits that would help the script's. */
static void look(void)
{
	choose_addresses();
	raise(SIGTRAP);
	world_exclusive(retire_caches, NULL);
	for (size_t i = 0; i < ADDRESSES; i++)
		print_answer(~addresses[i]);
}

static void look_at_each_step(void)
{
	for (enum step step = STEP_CLEAR_MARKS; step < STEP_YOUNG_MARK; step++) {
		if (!collector->plan->steps[step].name)
			continue;
		cycle_hold_at(step);
		(cycle_step() ? cycle_complete : pgc_collect_concurrently)();
		run_apart(look);
	}
	cycle_hold_at(STEP_NONE);
	cycle_complete();
	if (!collector->plan->steps[STEP_YOUNG_MARK].name)
		return;
	run_apart(churn);
	for_each_young_step(step) {
		run_young_to(step);
		run_apart(look);
	}
}

int main(void)
{
	static char lines[MIB];

	/* In one piece, after all that gdb prints. */
	setvbuf(stdout, lines, _IOFBF, sizeof(lines));
	CHECK(!pgc_init("heap-max=256m,heap-min=64m,marking-trigger=100,relocation=pauses,"
			"concurrent-young=always"));
	for (size_t i = 0; i < TYPES; i++)
		types[i] = pgc_type_define((char[]){ (char)('A' + i), 0 }, 8 + 24 * i,
					   (size_t[]){ 0 }, i % 2);
	for (int round = 0; round < 3; round++) {
		run_apart(churn);
		run_apart(look);
		(round == 1 ? pgc_collect : pgc_collect_young)();
		run_apart(make_a_few);
		run_apart(look);
	}
	if (collector->plan)
		look_at_each_step();
	has_ended = true;
	fflush(stdout);
	return raise(SIGTRAP);
}
