// SPDX-License-Identifier: MIT
/*
 * What the search for dead chains lets go, and how much it reads. The cases play a marking that has
 * reached one object. tests/ordinary/linked_queues.c has the real ones.
 */
#include <pagegc/references.h>

#include "support/child.h"
#include "support/population.h"
#include "trace/inferred.h"

#define OPTIONS "collector=sticky,young-size=64m"

enum { LONG_LIST = 300, CHAIN = 40000, TEXT_SIZE = 24, MANY_HEADS = 200 };

struct entry {
	struct entry *next;
	void *load;
};

static const pgc_type *entry_type, *other_type;
static void *marked;
static size_t kept, links_read;

static const pgc_type *define_entry(pgc_loader *loader)
{
	static const size_t offsets[] = { offsetof(struct entry, next),
					  offsetof(struct entry, load) };

	return pgc_loader_define(loader, &(struct pgc_layout){ .size = sizeof(struct entry),
							       .pointer_offsets = offsets,
							       .pointer_count = 2 });
}

static bool is_unreached(uintptr_t object)
{
	links_read++;
	return object != (uintptr_t)marked;
}

static void count_kept(uintptr_t object, void *unused)
{
	(void)object;
	(void)unused;
	kept++;
}

/* Returns how many are kept. They are judged from the last to the first. */
static size_t infer(bool is_full, struct entry *const *heads, size_t count)
{
	inferred_begin(is_full);
	for (size_t i = 0; i < count; i++)
		CHECK(inferred_wait((uintptr_t)heads[i]));
	kept = links_read = 0;
	inferred_keep(is_unreached, count_kept, NULL);
	return kept;
}

static bool is_kept(struct entry *head)
{
	return infer(true, &head, 1);
}

static void *new_text(void)
{
	return pgc_new_bytes(TEXT_SIZE);
}

static void *new_other(void)
{
	return pgc_new(other_type);
}

/* Without a type the entries are arrays of pointers, as large as a text. */
static struct entry *prepend(struct entry *list, size_t count, const pgc_type *type,
			     void *(*new_load)(void))
{
	while (count--) {
		struct entry *entry =
			type ? pgc_new(type) : (void *)pgc_new_pointers(TEXT_SIZE / sizeof(void *));

		*entry = (struct entry){ list, new_load ? new_load() : NULL };
		list = entry;
	}
	return list;
}

/* The second pointer of each marking hits what the walk from the first has covered. */
static void show_growing_chain(const pgc_type *type, void *(*new_load)(void))
{
	struct entry *heads[2];

	marked = prepend(NULL, 1, type, NULL);
	heads[0] = prepend(marked, CHAIN, type, new_load);
	heads[1] = prepend(heads[0], CHAIN, type, new_load);
	CHECK(infer(true, heads, 2) == 2);
	heads[1] = prepend(heads[1], CHAIN, type, new_load);
	CHECK(infer(true, heads, 2) == 0);
	marked = NULL;
}

static void define_types(void)
{
	entry_type = define_entry(NULL);
	other_type = define_entry(NULL);
}

static void only_long_lists_of_the_chains_type_go(void)
{
	define_types();
	CHECK(is_kept(prepend(NULL, LONG_LIST, entry_type, NULL)));
	show_growing_chain(entry_type, new_other);
	CHECK(!is_kept(prepend(NULL, LONG_LIST, entry_type, NULL)));
	CHECK(is_kept(prepend(NULL, 250, entry_type, NULL)));
	CHECK(is_kept(prepend(NULL, LONG_LIST, other_type, NULL)));
}

static void bytes_do_not_count_as_entries_of_their_size(void)
{
	define_types();
	show_growing_chain(NULL, NULL);
	CHECK(is_kept(prepend(NULL, LONG_LIST, other_type, new_text)));
}

static no_inline size_t show_chain_of_a_loader(void)
{
	pgc_loader *volatile loader = pgc_loader_new(NULL, NULL);
	const pgc_type *type = define_entry(loader);

	show_growing_chain(type, NULL);
	return header_type_index(type->header);
}

static void a_type_does_not_inherit_from_an_unloaded_one(void)
{
	size_t index = show_chain_of_a_loader();

	scrub_stack();
	pgc_collect();
	pgc_run_finalizers();
	define_types();
	CHECK(header_type_index(entry_type->header) == index);
	CHECK(is_kept(prepend(NULL, LONG_LIST, entry_type, NULL)));
}

static void check_reading_is_bounded(bool is_full, struct entry *head)
{
	struct entry *heads[MANY_HEADS];

	for (size_t i = 0; i < MANY_HEADS; i++)
		heads[i] = head;
	infer(is_full, heads, MANY_HEADS);
	CHECK_AT_MOST(links_read, range_size(heap_range()) / sizeof(void *) * 6);
}

/* The last word of an entry points to the next, and the others to the marked object. */
static struct entry *prepend_wide(void *list, size_t count, size_t words)
{
	while (count--) {
		void **entry = pgc_new_pointers(words);

		for (size_t i = 0; i < words; i++)
			entry[i] = i + 1 < words ? marked : list;
		list = entry;
	}
	return list;
}

static void many_probes_of_one_list_are_bounded(void)
{
	marked = new_text();
	check_reading_is_bounded(false, prepend_wide(NULL, 250, 1000));
}

static void many_walks_to_a_distant_chain_are_bounded(void)
{
	define_types();
	show_growing_chain(entry_type, NULL);
	marked = new_text();

	struct entry *wide = prepend_wide(pgc_new(entry_type), 250, 1000);

	check_reading_is_bounded(true, prepend(wide, LONG_LIST, other_type, NULL));
}

static void run_case(void **body)
{
	skip_in_guest();
	expect_success(OPTIONS, *body);
}

#define CASE(body)                                \
	{                                         \
#body, run_case, NULL, NULL, body \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(only_long_lists_of_the_chains_type_go),
		CASE(bytes_do_not_count_as_entries_of_their_size),
		CASE(a_type_does_not_inherit_from_an_unloaded_one),
		CASE(many_probes_of_one_list_are_bounded),
		CASE(many_walks_to_a_distant_chain_are_bounded),
	};

	return run_suite(tests);
}
