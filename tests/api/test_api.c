// SPDX-License-Identifier: MIT
/* Every way to define a type and to ask for an object, with good and bad arguments. */
#include "support/refusal.h"
#include "support/population.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The regions are small, so that each kind of placement is cheap to reach. */
#define SMALL_HEAP "heap-max=32m,region-size=64k"
#define REGION (64 * KIB)

#define CHECK_REFUSED(call, error, phrase) CHECK_FAILS(!(call), error, phrase)
#define OFFSETS(...) (size_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((size_t[]){ __VA_ARGS__ }))

static void call_too_early(void)
{
	const char *early = "before pgc_init";
	struct pgc_stats stats;

	CHECK(!strcmp(pgc_error(), ""));
	CHECK_REFUSED(pgc_type_define("early", 8, NULL, 0), EINVAL, early);
	CHECK_REFUSED(pgc_type_define_flexible("early", 8, NULL, 0, NULL), EINVAL, early);
	CHECK_REFUSED(pgc_new_bytes(0), EINVAL, "pgc_new_bytes was called before pgc_init");
	CHECK_REFUSED(pgc_new_pointers(1), EINVAL, early);
	CHECK_REFUSED(pgc_new_fixed_bytes(1), EINVAL, early);
	CHECK_REFUSED(pgc_new_fixed_pointers(1), EINVAL, early);
	CHECK_REFUSED(pgc_get_stats(&stats) != -1, EINVAL, early);
	pgc_collect();
	CHECK(strstr(pgc_error(), "pgc_collect was called before pgc_init"));
	pgc_collect_young();
	CHECK(strstr(pgc_error(), "pgc_collect_young was called before pgc_init"));
	CHECK(pgc_init(NULL) == 0 && heap_stats().pauses == 0);
	check_list(new_list(10), 10);
}

static void calls_before_init_fail_and_say_so(void **state)
{
	(void)state;
	expect_success(NULL, call_too_early);
}

static void define_bad_types(void)
{
	const pgc_type *odd = pgc_type_define("odd", 12, OFFSETS(0));
	const pgc_type *vector = pgc_type_define_flexible("vector", 8, NULL, 0, NULL);

	CHECK(odd && vector && pgc_new(odd) && pgc_new_fixed(odd, 1));
	CHECK_REFUSED(pgc_type_define("t", 0, NULL, 0), EINVAL, "type t: its size is zero");
	CHECK_REFUSED(pgc_type_define(NULL, SIZE_MAX, NULL, 0), EINVAL, "over the limit");
	CHECK_REFUSED(pgc_type_define("t", 16, NULL, 1), EINVAL, "no offsets");
	CHECK_REFUSED(pgc_type_define("t", 16, OFFSETS(4)), EINVAL, "offset 4 is misaligned");
	CHECK_REFUSED(pgc_type_define("t", 16, OFFSETS(0, 16)), EINVAL, "offset 16 is outside");
	CHECK_REFUSED(pgc_type_define("t", 12, OFFSETS(8)), EINVAL, "offset 8 is outside");
	CHECK_REFUSED(pgc_type_define("t", 16, OFFSETS(SIZE_MAX - 7)), EINVAL, "is outside");
	CHECK_REFUSED(pgc_type_define("t", 4, OFFSETS(0)), EINVAL, "do not fit");
	CHECK_REFUSED(pgc_type_define("t", 16, (size_t[]){ 0 }, SIZE_MAX), EINVAL, "do not fit");
	CHECK_REFUSED(pgc_type_define("t", 32, OFFSETS(8, 0, 8)), EINVAL, "8 is listed twice");
	CHECK_REFUSED(pgc_type_define("%s%n", 0, NULL, 0), EINVAL, "type %s%n:");

	CHECK_REFUSED(pgc_type_define_flexible("t", 4, NULL, 0, NULL), EINVAL, "tail offset 4");
	CHECK_REFUSED(pgc_type_define_flexible("t", 8, OFFSETS(8), NULL), EINVAL, "is outside");
	CHECK_REFUSED(pgc_type_define_flexible("t", 8, NULL, 0, odd), EINVAL, "misalign");
	CHECK_REFUSED(pgc_type_define_flexible("t", 8, NULL, 0, vector), EINVAL, "is flexible");

	CHECK_REFUSED(pgc_new(NULL), EINVAL, "pgc_new: the type is NULL");
	CHECK_REFUSED(pgc_new_array(NULL, 1), EINVAL, "pgc_new_array: the type is NULL");
	CHECK_REFUSED(pgc_new_flexible(NULL, 1), EINVAL, "pgc_new_flexible: the type is NULL");
	CHECK_REFUSED(pgc_new_fixed(NULL, 1), EINVAL, "pgc_new_fixed: the type is NULL");
	CHECK_REFUSED(pgc_new_array(odd, 2), EINVAL, "misalign");
	CHECK_REFUSED(pgc_new_fixed(odd, 2), EINVAL, "misalign");
	CHECK_REFUSED(pgc_new_array(vector, 2), EINVAL, "vector is flexible");
	CHECK_REFUSED(pgc_new_flexible(odd, 2), EINVAL, "odd has no flexible tail");
}

static void bad_types_are_refused_with_the_cause(void **state)
{
	(void)state;
	expect_success(SMALL_HEAP, define_bad_types);
}

static void ask_for_too_much(void)
{
	/* Some wrap round to a small size once multiplied, or once the header is added. */
	static const size_t counts[] = {
		32 * MIB,     16 * TIB,		SIZE_MAX / 16 + 1, SIZE_MAX / 16 + 2,
		SIZE_MAX / 8, SIZE_MAX / 8 + 2, SIZE_MAX / 2 + 1,  SIZE_MAX - 23,
		SIZE_MAX - 7, SIZE_MAX,
	};
	const pgc_type *vector = pgc_type_define_flexible("vector", 16, NULL, 0, NULL);
	struct item *list = new_list(100);

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		CHECK_REFUSED(pgc_new_bytes(counts[i]), ENOMEM, "bytes");
		CHECK_REFUSED(pgc_new_pointers(counts[i]), ENOMEM, "bytes");
		CHECK_REFUSED(pgc_new_array(item_type(), counts[i]), ENOMEM, "bytes");
		CHECK_REFUSED(pgc_new_flexible(vector, counts[i]), ENOMEM, "bytes");
		CHECK_REFUSED(pgc_new_fixed(item_type(), counts[i]), ENOMEM, "bytes");
		CHECK_REFUSED(pgc_new_fixed_bytes(counts[i]), ENOMEM, "bytes");
		CHECK_REFUSED(pgc_new_fixed_pointers(counts[i]), ENOMEM, "bytes");
	}
	CHECK_REFUSED(pgc_new(pgc_type_define("huge", 32 * GIB, NULL, 0)), ENOMEM, "heap-max=32m");
	CHECK_REFUSED(pgc_new(pgc_type_define("vast", 16 * TIB, NULL, 0)), ENOMEM,
		      objects_may_move() ? "heap-max=32m" : "the limit of 64 GiB");
	CHECK_REFUSED(pgc_new_bytes(32 * MIB - 64), ENOMEM, "heap-max=32m");
	check_list(list, 100);
	check_list(new_list(100), 100);
}

static void sizes_that_overflow_give_enomem(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector(SMALL_HEAP ",verify=1", ask_for_too_much);
}

static void collect_every_way(void (*check)(void))
{
	for (int i = 0; i < 4; i++) {
		(i == 2 ? collect_all : collect_young)();
		make_garbage(256 * KIB);
		check();
	}
}

enum { EMPTY_KINDS = 8, EMPTY_COUNT = 8 * EMPTY_KINDS };
static void **objects;

static void check_empty_objects(void)
{
	for (size_t i = 0; i < EMPTY_COUNT; i++) {
		CHECK(objects[i] && (uintptr_t)objects[i] % 16 == 0);
		for (size_t j = 0; j < i; j++)
			CHECK(objects[i] != objects[j]);
	}
}

static void allocate_empty_objects(void)
{
	const pgc_type *bare = pgc_type_define_flexible("bare", 0, NULL, 0, item_type());

	objects = pgc_new_pointers(EMPTY_COUNT);
	for (size_t i = 0; i < EMPTY_COUNT; i += EMPTY_KINDS) {
		void *kinds[EMPTY_KINDS] = {
			pgc_new_bytes(0),
			pgc_new_pointers(0),
			pgc_new_array(item_type(), 0),
			pgc_new(bare),
			pgc_new_flexible(bare, 0),
			pgc_new_fixed(item_type(), 0),
			pgc_new_fixed_bytes(0),
			pgc_new_fixed_pointers(0),
		};

		memcpy(objects + i, kinds, sizeof(kinds));
	}
	collect_every_way(check_empty_objects);
}

static void empty_objects_are_distinct(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector(SMALL_HEAP ",verify=1", allocate_empty_objects);
}

/* Around each size at which allocation takes another path. */
static const size_t edges[] = { 24, PGC_INLINE_MAX, 2 * KIB, REGION / 2, REGION, 2 * REGION };
enum { AROUND = 10, SIZE_COUNT = AROUND * ARRAY_SIZE(edges) };

static size_t size_number(size_t number)
{
	static const int distances[AROUND] = { -23, -17, -16, -15, -9, -8, -7, 0, 1, 9 };

	return edges[number % SIZE_COUNT / AROUND] + distances[number % AROUND];
}

static void check_sizes(void)
{
	for (size_t i = 0; i < 2 * SIZE_COUNT; i++)
		CHECK((uintptr_t)objects[i] % 16 == 0 && has_stamp(objects[i], size_number(i), i));
}

static void allocate_each_size(void)
{
	objects = pgc_new_pointers(2 * SIZE_COUNT);
	/* Later rounds get the memory that earlier ones have soiled. */
	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < 2 * SIZE_COUNT; i++) {
			size_t size = size_number(i);
			/* Through their addresses, as a caller in another language would. */
			void *(*volatile get)(size_t) =
				i < SIZE_COUNT ? pgc_new_bytes : pgc_new_fixed_bytes;

			objects[i] = get(size);
			CHECK(objects[i] && is_zero(objects[i], size));
			stamp(objects[i], size, i);
		}
		check_sizes();
	}
	collect_every_way(check_sizes);
}

static void every_size_is_aligned_zeroed_and_kept_whole(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=16m,region-size=64k", allocate_each_size);
}

/* A struct of `words` words, or an array of them after a header of the same shape. */
static const struct shape {
	size_t words;
	uint64_t slots; /* a bit for each word */
} shapes[] = {
	{ 1, 1 }, { 1, 0 }, { 2, 3 }, { 3, 2 }, { 12, 0x801 }, { 13, 0x1000 }, { 40, 0x8000100005 },
};

enum form { SINGLE, ARRAY, FLEXIBLE, FIXED_ARRAY, FIXED_FLEXIBLE, LARGE_ARRAY, FORMS };
enum { SHAPED_COUNT = FORMS * ARRAY_SIZE(shapes) };

static uintptr_t *decoys; /* what the words that are no slots hold */

static size_t repeats(size_t number)
{
	size_t size = shapes[number / FORMS].words * sizeof(void *);

	return number % FORMS == SINGLE ? 1 : number % FORMS == LARGE_ARRAY ? REGION / size + 2 : 7;
}

static void *new_shaped(size_t number)
{
	const struct shape *shape = &shapes[number / FORMS];
	size_t offsets[64], count = 0, size = shape->words * sizeof(void *);

	for (size_t word = shape->words; word--;)
		if (shape->slots >> word & 1)
			offsets[count++] = word * sizeof(void *);

	const pgc_type *type = pgc_type_define("shape", size, offsets, count);
	const pgc_type *flexible = pgc_type_define_flexible("tailed", size, offsets, count, type);

	/* The library has its own copy. */
	explicit_bzero(offsets, sizeof(offsets));
	switch (number % FORMS) {
	case SINGLE:
		return pgc_new(type);
	case FLEXIBLE:
		return pgc_new_flexible(flexible, repeats(number) - 1);
	case FIXED_ARRAY:
		return pgc_new_fixed(type, repeats(number));
	case FIXED_FLEXIBLE:
		return pgc_new_fixed(flexible, repeats(number) - 1);
	default:
		return pgc_new_array(type, repeats(number));
	}
}

static void visit_words(size_t number, bool fill)
{
	const struct shape *shape = &shapes[number / FORMS];
	uintptr_t *words = objects[number];

	for (size_t i = 0; i < shape->words * repeats(number); i++) {
		bool is_slot = shape->slots >> i % shape->words & 1;

		if (fill)
			words[i] =
				is_slot ? (uintptr_t)stamp(pgc_new_bytes(8), 8, i) : decoys[number];
		CHECK(is_slot ? has_stamp((void *)words[i], 8, i) : words[i] == decoys[number]);
	}
}

static void check_shapes(void)
{
	for (size_t i = 0; i < SHAPED_COUNT; i++)
		visit_words(i, false);
}

static void fill_shapes(void)
{
	for (size_t i = 0; i < SHAPED_COUNT; i++) {
		decoys[i] = (uintptr_t)(objects[SHAPED_COUNT + i] = pgc_new_bytes(8));
		visit_words(i, true);
	}
}

static void allocate_each_shape(void)
{
	objects = pgc_new_pointers(2 * SHAPED_COUNT);
	decoys = calloc(SHAPED_COUNT, sizeof(*decoys));
	for (size_t i = 0; i < SHAPED_COUNT; i++) {
		objects[i] = new_shaped(i);
		CHECK(objects[i] && is_zero(objects[i], shapes[i / FORMS].words * 8 * repeats(i)));
	}
	/* The second time they are old, so their cards are what finds the slots. */
	for (int round = 0; round < 2; round++) {
		fill_shapes();
		collect_every_way(check_shapes);
	}
}

static void exactly_the_declared_slots_are_followed(void **state)
{
	(void)state;
	expect_success_on_each_collector(SMALL_HEAP, allocate_each_shape);
}

struct text {
	struct item *list;
	char tag;
	char letters[];
};

static void check_texts(void)
{
	for (size_t length = 0; length < 40; length++) {
		const struct text *text = objects[length];

		check_list(text->list, 2);
		CHECK(text->tag == 't' && strspn(text->letters, "x") == length);
	}
}

static void allocate_texts(void)
{
	const pgc_type *type =
		pgc_type_define_flexible("text", offsetof(struct text, letters), OFFSETS(0),
					 pgc_type_define("char", 1, NULL, 0));

	objects = pgc_new_pointers(40);
	for (size_t length = 0; length < 40; length++) {
		struct text *text = objects[length] = pgc_new_flexible(type, length + 1);

		*text = (struct text){ new_list(2), 't' };
		memset(text->letters, 'x', length);
		text->letters[length] = '\0';
	}
	collect_every_way(check_texts);
}

static void a_tail_may_start_at_any_byte(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector(SMALL_HEAP ",verify=1", allocate_texts);
}

enum { PLAIN_COUNT = 400 };

static void check_plain_values(void)
{
	CHECK(!memcmp(objects[0], decoys, PLAIN_COUNT * sizeof(*decoys)));
}

static void store_plain_values(void)
{
	objects = pgc_new_pointers(1 + PLAIN_COUNT);
	decoys = calloc(PLAIN_COUNT, sizeof(*decoys));
	for (size_t i = 0; i < PLAIN_COUNT; i++) {
		/* A tagged integer may look like the address of an object that moves. */
		uintptr_t address = (uintptr_t)(objects[1 + i] = new_item(NULL));
		uintptr_t values[] = { address + 1,	    address - 1,
				       (uintptr_t)decoys,   2,
				       (uintptr_t)&objects, (uintptr_t)&address,
				       UINTPTR_MAX - 1 };

		decoys[i] = values[i % ARRAY_SIZE(values)];
	}
	objects[0] = memcpy(pgc_new_pointers(PLAIN_COUNT), decoys, PLAIN_COUNT * sizeof(*decoys));
	collect_every_way(check_plain_values);
}

static void slots_may_hold_tagged_integers_and_foreign_addresses(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector(SMALL_HEAP ",verify=1", store_plain_values);
}

static struct crowd fixed;

static void check_fixed(void)
{
	CHECK_EQUAL(crowd_moved(&fixed), 0);
}

static void allocate_fixed(void)
{
	fixed = new_crowd(6000, 100);
	for (size_t i = 0; i < fixed.count; i++)
		fixed.members[i] = stamp(pgc_new_fixed_bytes(fixed.size), fixed.size, i);
	crowd_moved(&fixed);
	/* Gaps that compaction would love to close. */
	for (size_t i = 0; i < fixed.count; i++)
		if (i % 10)
			fixed.members[i] = NULL;
	collect_every_way(check_fixed);
	/* More than the heap holds: they are freed like any others. */
	for (size_t i = 0; i < 8 * MIB / KIB; i++)
		stamp(pgc_new_fixed_bytes(KIB), KIB, i);
	check_fixed();
}

static void fixed_objects_stay_put_and_are_freed(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=4m", allocate_fixed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_before_init_fail_and_say_so),
		cmocka_unit_test(bad_types_are_refused_with_the_cause),
		cmocka_unit_test(sizes_that_overflow_give_enomem),
		cmocka_unit_test(empty_objects_are_distinct),
		cmocka_unit_test(every_size_is_aligned_zeroed_and_kept_whole),
		cmocka_unit_test(exactly_the_declared_slots_are_followed),
		cmocka_unit_test(a_tail_may_start_at_any_byte),
		cmocka_unit_test(slots_may_hold_tagged_integers_and_foreign_addresses),
		cmocka_unit_test(fixed_objects_stay_put_and_are_freed),
	};

	return run_suite(tests);
}
