// SPDX-License-Identifier: MIT
/* pgc_realloc, on each collector, with the kernel's cards and with software ones. */
#define PGC_SOFTWARE_CARDS
#include "support/cycles.h"
#include "support/refusal.h"
#include "support/shadow_objects.h"
#include "support/sticky.h"

#include "base/options.h"
#include "heap/model.h"

#include <pagegc/references.h>

#include <stdlib.h>

enum kind { BYTES, POINTERS, UNTYPED, FIXED_BYTES, FIXED_POINTERS, KINDS };

static bool has_slots(enum kind kind)
{
	return kind == POINTERS || kind == FIXED_POINTERS;
}

static bool is_fixed(enum kind kind)
{
	return kind >= UNTYPED;
}

static size_t size_for(enum kind kind, size_t size)
{
	return has_slots(kind) ? align_down(size, sizeof(void *)) : size;
}

static void *new_of(enum kind kind, size_t size)
{
	void *object = kind == BYTES	   ? pgc_new_bytes(size) :
		       kind == POINTERS	   ? pgc_new_pointers(size / sizeof(void *)) :
		       kind == UNTYPED	   ? pgc_new_untyped(size) :
		       kind == FIXED_BYTES ? pgc_new_fixed_bytes(size) :
					     pgc_new_fixed_pointers(size / sizeof(void *));

	CHECK(object);
	return object;
}

static void *resize(void *object, size_t size)
{
	object = pgc_realloc(object, size);
	CHECK(object && (uintptr_t)object % PGC_GRANULE == 0);
	return object;
}

/*
 * The model. Each byte is a function of its place. An object that can hold pointers has a pair in
 * some of its words, and the others are odd.
 */
enum { BUFFERS = 2 * KINDS };

static void **buffers;
static struct twin_buffer {
	size_t size;
	uintptr_t disguised;
} twins[BUFFERS];

static bool holds_pair(enum kind kind, size_t word)
{
	return (has_slots(kind) || kind == UNTYPED) &&
	       (word < 40 ? word % 3 == 0 : word % 509 == 0);
}

static uint64_t plain_word(size_t word)
{
	return word * UINT64_C(0x9e3779b97f4a7c15) | UINT64_C(0x8181818181818181);
}

static void fill(enum kind kind, uint64_t *words, size_t from, size_t to)
{
	uint64_t last = plain_word(to / 8);

	for (size_t i = from / 8; i < to / 8; i++)
		if (holds_pair(kind, i))
			PGC_STORE(((struct link **)words)[i], new_pair(i));
		else
			PGC_STORE(words[i], plain_word(i));
	memcpy(words + to / 8, &last, to % 8);
	pgc_mark_card((uintptr_t)(words + to / 8));
}

static void check_words(enum kind kind, const uint64_t *words, size_t size)
{
	for (size_t i = 0; i < size / 8; i++)
		if (holds_pair(kind, i))
			check_pair(((struct link *const *)words)[i], i);
		else
			CHECK(words[i] == plain_word(i));
}

static void check_buffer(size_t index)
{
	const uint64_t *words = buffers[index];
	size_t size = twins[index].size;
	uint64_t last = plain_word(size / 8);

	check_words(index % KINDS, words, size);
	CHECK(!memcmp(words + size / 8, &last, size % 8));
	CHECK(!is_fixed(index % KINDS) || (uintptr_t)words == disguise(twins[index].disguised));
}

static size_t random_size(uint64_t *random, size_t old)
{
	static const size_t edges[] = { 0, 16, 128, 1008, 16 * KIB, 20 * KIB, 256 * KIB };

	switch (random_below(random, 16)) {
	case 0:
		return random_below(random, 3 * MIB);
	case 1 ... 3:
		return random_below(random, 100 * KIB);
	case 4 ... 6:
		return random_below(random, 300);
	case 7 ... 9:
		return left_of(edges[random_below(random, ARRAY_SIZE(edges))] +
				       random_below(random, 20),
			       10);
	case 10 ... 12:
		return left_of(old + random_below(random, 64), 32);
	default:
		return min_size(old / 2 + random_below(random, old + 1), 3 * MIB);
	}
}

static no_inline void resize_at_random(uint64_t *random)
{
	size_t index = random_below(random, BUFFERS), old = twins[index].size;
	enum kind kind = index % KINDS;
	size_t size = size_for(kind, random_size(random, old)), kept = min_size(old, size);

	/* One that has never been resized is laid out in another way. */
	if (!random_below(random, 8)) {
		PGC_STORE(buffers[index], new_of(kind, size));
		kept = 0;
	} else {
		char *before = buffers[index], *after = resize(before, size);

		check_words(kind, (uint64_t *)after, kept);
		if (after != before)
			check_buffer(index);
		PGC_STORE(buffers[index], after);
	}
	CHECK(is_zero((char *)buffers[index] + kept, size - kept));
	fill(kind, buffers[index], kept, size);
	twins[index] = (struct twin_buffer){ size, disguise((uintptr_t)buffers[index]) };
}

static void follows_the_model(void)
{
	static void (*const collections[])(void) = { pgc_collect_young, pgc_collect_young,
						     pgc_collect_concurrently, pgc_collect };
	uint64_t random = 1;

	CHECK((buffers = pgc_new_fixed_pointers(BUFFERS)));
	for (size_t i = 0; i < BUFFERS; i++) {
		PGC_STORE(buffers[i], new_of(i % KINDS, 0));
		twins[i].disguised = disguise((uintptr_t)buffers[i]);
	}
	for (int round = 0; round < (in_guest() || options.audit ? 5 : 15); round++) {
		for (int i = 0; i < 20; i++)
			resize_at_random(&random);
		scrub_stack();
		collections[random_below(&random, ARRAY_SIZE(collections))]();
		for (size_t i = 0; i < BUFFERS; i++)
			check_buffer(i);
	}
}

static void zeroes_what_was_cut_off(void)
{
	static const size_t sizes[] = { 8, 24, 128, 136, 1000, 16 * KIB, 40 * KIB, MIB };

	for (enum kind kind = 0; kind < KINDS; kind++)
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
			for (size_t eighths = 0; eighths < 8; eighths += 1 + (eighths < 6)) {
				size_t size = sizes[i], less = size_for(kind, size * eighths / 8);
				char *object = new_of(kind, size);

				/* The second time it has been resized before. */
				for (int time = 0; time < 2; time++) {
					memset(object, 0xff, size);
					object = resize(resize(object, less), size);
					CHECK(!less || (object[0] == -1 && object[less - 1] == -1));
					CHECK(is_zero(object + less, size - less));
				}
			}
}

static void stays_within_its_cell(void)
{
	for (enum kind kind = 0; kind < KINDS; kind++)
		for (size_t size = 64; size <= MIB; size *= 4) {
			void *object = new_of(kind, size);

			CHECK(resize(object, size) == object && resize(object, size - 8) == object);
			CHECK(resize(object, size) == object);
		}
}

static void large_cells_change_in_place(void)
{
	for (enum kind kind = BYTES; kind <= UNTYPED; kind++) {
		collect_all();

		char *object = new_of(kind, 512 * KIB);

		CHECK(resize(object, 64 * KIB) == object);
		CHECK_AT_MOST(cell_size_of(object), 68 * KIB);
		CHECK(resize(object, 400 * KIB) == object && is_zero(object, 400 * KIB));
		CHECK_BETWEEN(cell_size_of(object), 400 * KIB, 404 * KIB);
	}
}

/* To give a cell more pages is cheaper than a copy, but takes time for each of its pages too. */
static void grow_in_turns(enum kind kind, size_t count, size_t most)
{
	size_t step = has_slots(kind) ? sizeof(void *) : 1, copied = 0, changes = 0;
	char *objects[2] = { new_of(kind, 0), new_of(kind, 0) };

	for (size_t size = step; size <= most; size += step)
		for (size_t i = 0; i < count; i++) {
			size_t cell = object_model->size((uintptr_t)objects[i]);
			char *grown = resize(objects[i], size);

			copied += grown != objects[i] ? size : 0;
			changes += object_model->size((uintptr_t)grown) != cell;
			objects[i] = grown;
			CHECK(!grown[size - step]);
			grown[size - step] = 1;
		}
	CHECK_AT_MOST(copied, 6 * count * most);
	CHECK_AT_MOST(changes, 5 * floor_log2(most) * count);
	for (size_t i = 0; i < count; i++)
		for (size_t at = 0; at < most; at += step)
			CHECK(objects[i][at] == 1);
}

static void grows_at_linear_cost(void)
{
	for (size_t count = 1; count <= 2; count++) {
		grow_in_turns(BYTES, count, 256 * KIB);
		grow_in_turns(POINTERS, count, MIB);
	}
}

/* Zeroing all the rest of the cell at each call would be as slow as copying. */
static void leaves_its_room_alone(void)
{
	char *object = resize(new_of(BYTES, 2 * MIB), 3 * MIB / 2);
	volatile char *room = object + object_model->size((uintptr_t)object) - 32 * KIB;

	if (room < object + 3 * MIB / 2 + 16) {
		CHECK_AT_MOST(object_model->size((uintptr_t)object), 3 * MIB / 2 + 64 * KIB);
		return;
	}
	*room = 1;
	CHECK(resize(object, 3 * MIB / 2 + 1) == object && *room);
}

static void fails_without_harm(void)
{
	for (enum kind kind = 0; kind < KINDS; kind++)
		for (size_t size = 48; size < MIB; size *= 64) {
			uint64_t *object = new_of(kind, size);

			fill(kind, object, 0, size);
			CHECK_FAILS(!pgc_realloc(object, 64 * MIB), ENOMEM, "heap-max");
			CHECK_FAILS(!pgc_realloc(object, 32 * GIB), ENOMEM, "heap-max");
			CHECK_FAILS(!pgc_realloc(object, SIZE_MAX - 7), ENOMEM,
				    object_model->header_size ? "16 TiB" : "64 GiB");
			check_words(kind, object, size);
		}
}

static void only_shrinks_in_a_full_heap(void)
{
	char *object = stamp(pgc_new_bytes(256 * KIB), 256 * KIB, 1);
	void **ballast = NULL;

	for (size_t count = 8 * KIB; count; count /= 16)
		for (void **more; (more = pgc_new_pointers(count)); ballast = more)
			PGC_STORE(more[0], ballast);
	CHECK_FAILS(!pgc_realloc(object, 2 * MIB), ENOMEM, "heap-max");
	CHECK(has_stamp(object, 256 * KIB, 1));
	CHECK(has_stamp(resize(object, 8 * KIB), 8 * KIB, 1));
	PGC_KEEP_ALIVE(ballast);
}

static void refuses_what_it_cannot_resize(void)
{
	char *small = new_of(BYTES, 64), *large = new_of(UNTYPED, MIB), *foreign = malloc(64);

	CHECK_FAILS(!pgc_realloc(new_item(NULL), 64), EINVAL, "has a type, item");
	CHECK_FAILS(!pgc_realloc(pgc_new_array(item_type(), 3), 64), EINVAL, "has a type");
	CHECK_FAILS(!pgc_realloc(pgc_new_fixed(item_type(), 9000), 64), EINVAL, "has a type");
	CHECK_FAILS(!pgc_realloc(pgc_queue_new(), 64), EINVAL, "has a type");
	CHECK_FAILS(!pgc_realloc(small + 1, 64), EINVAL, "not the start");
	CHECK_FAILS(!pgc_realloc(small + 16, 64), EINVAL, "not the start");
	CHECK_FAILS(!pgc_realloc(large + 64 * KIB, 64), EINVAL, "not the start");
	CHECK_FAILS(!pgc_realloc(foreign, 64), EINVAL, "not in the heap");
	CHECK_FAILS(!pgc_realloc(&buffers, 64), EINVAL, "not in the heap");
	CHECK_FAILS(!pgc_realloc(new_of(POINTERS, 64), 63), EINVAL, "no whole number");
	free(foreign);
}

static void null_gives_an_untyped_object(void)
{
	void *object = resize(NULL, 100);

	CHECK(is_zero(object, 100) && resize(NULL, 0));
	CHECK((object_model->header((uintptr_t)object) & HEADER_UNTYPED) == HEADER_UNTYPED);
}

static struct {
	enum step step;
	size_t size;
} held;

static void make_old_array(void)
{
	CHECK((buffers = pgc_new_fixed_pointers(1)));
	PGC_STORE(buffers[0], resize(new_of(POINTERS, 512 * KIB), 200 * KIB));
	fill(POINTERS, buffers[0], 0, 200 * KIB);
}

static void resize_old_array(void)
{
	PGC_STORE(buffers[0], resize(buffers[0], held.size));
	fill(POINTERS, buffers[0], min_size(held.size, 200 * KIB), held.size);
}

static void resize_in_held_cycle(void)
{
	run_apart(make_old_array);
	collect_all();
	run_cycle_to(held.step);
	run_apart(resize_old_array);
	run_cycle_to(STEP_NONE);
	check_words(POINTERS, buffers[0], held.size);
	collect_all();
	check_words(POINTERS, buffers[0], held.size);
}

static void resizes_beside_the_marker(void **unused)
{
	static const enum step steps[] = { STEP_MARK, STEP_REMARK };
	static const char *const collectors[] = { "sticky", "cms", "g1" };
	static const size_t sizes[] = { 800, 40 * KIB, 180 * KIB, 400 * KIB, 4 * MIB };

	(void)unused;
	for (size_t i = 0; i < (in_guest() ? 1 : ARRAY_SIZE(collectors)); i++)
		for (size_t j = 0; j < ARRAY_SIZE(steps) * ARRAY_SIZE(sizes); j++) {
			held.step = steps[j % 2];
			held.size = sizes[j / 2];
			run_with_cycles(collectors[i], POISONED, resize_in_held_cycle);
			run_with_cycles(collectors[i], "barrier=software," POISONED,
					resize_in_held_cycle);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_EACH_COLLECTOR(follows_the_model, "heap-max=96m,verify=1"),
		ON_EACH_COLLECTOR(follows_the_model, "heap-max=96m,verify=1,barrier=software",
				  true),
		ON_EACH_COLLECTOR(follows_the_model, "heap-max=96m,barrier=software,audit=1", true),
		ON_EACH_COLLECTOR(zeroes_what_was_cut_off, "heap-max=64m", true),
		ON_EACH_COLLECTOR(stays_within_its_cell, "heap-max=64m"),
		STICKY_TEST(large_cells_change_in_place, "young-size=16m,verify=1"),
		ON_EACH_COLLECTOR(grows_at_linear_cost, "heap-max=64m", true),
		ON_EACH_COLLECTOR(leaves_its_room_alone, "heap-max=64m"),
		ON_EACH_COLLECTOR(fails_without_harm, "heap-max=16m"),
		ON_EACH_COLLECTOR(only_shrinks_in_a_full_heap, "heap-max=8m"),
		ON_EACH_COLLECTOR(refuses_what_it_cannot_resize, "heap-max=16m"),
		ON_EACH_COLLECTOR(null_gives_an_untyped_object, "heap-max=16m"),
		cmocka_unit_test(resizes_beside_the_marker),
	};

	return run_suite(tests);
}
