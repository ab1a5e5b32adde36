// SPDX-License-Identifier: MIT
/* Narrow objects on sticky: cells whose size is a multiple of 8, and the tracing of their slots. */
#define PGC_NARROW
#include "support/sticky.h"

#include <stdlib.h>

typedef PGC_REF(void) ref;

enum { LARGEST_PACKED = 120, COUNT = 3000, KEPT_EVERY = 4 };
enum form { RARE, BUSY, POINTERS, FORMS };

static struct {
	enum form form;
	size_t size;
	const pgc_type *type;
} trial;
static char *volatile roots[COUNT];
static uintptr_t addresses[COUNT];

/* Its first four bytes are a slot. */
static void begin_trial(enum form form, size_t size)
{
	trial.form = form;
	trial.size = size;
	CHECK((trial.type = pgc_type_define("sized", size, (size_t[]){ 0 }, 1)));
	CHECK(form != BUSY || make_busy(trial.type));
}

/* An array of one never leaves the shared bins. */
static char *new_sized(void)
{
	char *object = trial.form == POINTERS ? pgc_new_pointers(trial.size / sizeof(ref)) :
		       trial.form == RARE     ? pgc_new_array(trial.type, 1) :
						pgc_new(trial.type);

	CHECK(object && is_zero(object, trial.size));
	return object;
}

static size_t expected_cell(size_t size, size_t spare)
{
	size_t packed = align_up(size + spare, 8);

	return size % 16 && packed <= LARGEST_PACKED ? packed : align_up(size + spare, 16);
}

static void check_cell_sizes(bool has_untyped)
{
	for (size_t size = 4; size <= 160; size += 4)
		for (enum form form = 0; form < FORMS; form++) {
			size_t cell = expected_cell(size, has_untyped || size > MAX_FILLED_CELL);

			begin_trial(form, size);
			for (int i = 0; i < 3; i++) {
				char *object = new_sized();

				CHECK_EQUAL(cell_size_of(object), cell);
				CHECK_EQUAL((uintptr_t)object % (size % 16 ? 8 : 16), 0);
				CHECK_EQUAL((uintptr_t)pgc_new_bytes(size) % 16, 0);
			}
		}
}

static void objects_take_multiples_of_8_bytes(void)
{
	check_cell_sizes(false);
	CHECK(pgc_new_untyped(1));
	check_cell_sizes(true);
	collect_all();
}

/* No slot is stamped. */
static size_t stamped_size(void)
{
	return trial.form == POINTERS ? 0 : trial.size - sizeof(ref);
}

/* Each offset in turn, from the start to just past the end. */
static size_t held_offset(size_t index)
{
	return index / KEPT_EVERY % (trial.size + 1);
}

static void make_neighbours(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		char *object = new_sized();

		stamp(object + sizeof(ref), stamped_size(), i);
		addresses[i] = disguise((uintptr_t)object);
		roots[i] = i % KEPT_EVERY ? NULL : object + held_offset(i);
	}
}

static void fill_holes(void)
{
	for (size_t i = 0; i < COUNT; i++)
		stamp(new_sized() + sizeof(ref), stamped_size(), COUNT + i);
}

static void check_held(void)
{
	for (size_t i = 0; i < COUNT; i += KEPT_EVERY) {
		CHECK(count_allocated(&addresses[i], 1));
		CHECK(has_stamp(roots[i] - held_offset(i) + sizeof(ref), stamped_size(), i));
	}
}

static void try_neighbours(void (*collect)(void))
{
	size_t held = 0;

	run_apart(make_neighbours);
	collect();
	run_apart(check_held);
	/* A root at the boundary of two cells holds both. */
	for (size_t i = 0; i < COUNT; i += KEPT_EVERY)
		held += held_offset(i) % trial.size ? 1 : 2;
	CHECK_AT_MOST(count_allocated(addresses, COUNT), held + STALE_WORDS);
	run_apart(fill_holes);
	run_apart(check_held);
}

static void a_root_keeps_its_cell_among_dead_ones(void)
{
	static const size_t sizes[] = { 8, 16, 24, 40, 56, 72, LARGEST_PACKED };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		for (enum form form = 0; form < FORMS; form++) {
			begin_trial(form, sizes[i]);
			try_neighbours(collect_young);
			try_neighbours(collect_all);
		}
}

/* Slots and numbers share words, in both orders. */
struct holder {
	uint32_t first_number;
	ref first, second;
	uint32_t second_number;
	ref next;
};

static struct holder *holders[COUNT], *volatile first_holder;
static uintptr_t decoys[COUNT], targets[2 * COUNT];

/* A list in random order, so that marking finds no neighbours. */
static void make_holders(void)
{
	static const size_t slots[] = { offsetof(struct holder, first),
					offsetof(struct holder, second),
					offsetof(struct holder, next) };
	unsigned int seed = 1;

	CHECK((trial.type = pgc_type_define("holder", sizeof(struct holder), slots, 3)));
	CHECK(trial.form != BUSY || make_busy(trial.type));
	trial.size = sizeof(struct holder);
	for (size_t i = 0; i < COUNT; i++) {
		size_t other = rand_r(&seed) % (i + 1);

		holders[i] = holders[other];
		holders[other] = (struct holder *)new_sized();
	}
	for (size_t i = 0; i < COUNT; i++) {
		PGC_STORE(holders[i]->next, i + 1 < COUNT ? holders[i + 1] : NULL);
		holders[i] = i ? NULL : holders[i];
	}
	first_holder = holders[0];
}

static void *new_target(uintptr_t *disguised)
{
	void *target = pgc_new_pointers(2);

	CHECK(target);
	*disguised = disguise((uintptr_t)target);
	return target;
}

static void store_targets(void)
{
	size_t i = 0;

	for (struct holder *holder = first_holder; holder; holder = PGC_LOAD(holder->next), i++) {
		PGC_STORE(holder->first, new_target(&targets[2 * i]));
		holder->first_number = holder->second_number =
			narrow_encode((uintptr_t)new_target(&decoys[i]));
		PGC_STORE(holder->second, new_target(&targets[2 * i + 1]));
	}
	CHECK_EQUAL(i, COUNT);
}

static void try_holders(bool are_old, void (*collect)(void))
{
	run_apart(make_holders);
	if (are_old)
		collect_all();
	run_apart(store_targets);
	collect();
	CHECK_EQUAL(count_allocated(targets, 2 * COUNT), 2 * COUNT);
	CHECK_AT_MOST(count_allocated(decoys, COUNT), STALE_WORDS);
}

static void only_slots_keep_objects(void)
{
	for (trial.form = RARE; trial.form <= BUSY; trial.form++) {
		try_holders(false, collect_young);
		try_holders(true, collect_young);
		try_holders(true, collect_all);
	}
}

/* The tables have twice the bits, so a region's are not where they would be in another process. */
static void freeing_regions_spares_the_others(void)
{
	for (size_t i = 0; i < 64; i++)
		CHECK((roots[i] = pgc_new_bytes(MIB - 1)));
	for (size_t i = 32; i < 64; i++)
		roots[i] = NULL;
	collect_all();
	collect_all();
	for (size_t i = 0; i < 32; i++)
		CHECK(cell_exists((uintptr_t)roots[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STICKY_TEST(objects_take_multiples_of_8_bytes, "verify=1"),
		STICKY_TEST(a_root_keeps_its_cell_among_dead_ones, "young-size=16m,verify=1"),
		STICKY_TEST(only_slots_keep_objects, "young-size=16m"),
		STICKY_TEST(freeing_regions_spares_the_others, "verify=1"),
	};

	return run_suite(tests);
}
