// SPDX-License-Identifier: MIT
#include "trace/inferred.h"
#include "event/event.h"
#include "heap/walk.h"
#include "trace/links.h"

#define LEAST_CHAIN_BYTES MIB
#define LARGEST_PROBED (64 * KIB)

enum {
	LONG_PATH = 256, /* links; trees and tables are far shallower */
	MOST_READS_OF_HEAP = 5, /* by a search, since the walks along a chain overlap */
	MAX_KINDS = 32,
};

struct kinds {
	size_t count;
	uint64_t at[MAX_KINDS];
};

size_t dead_chain_heads;

static ARRAY_OF(uintptr_t) waiting;
static bool is_full_collection;

static struct {
	struct kinds growing; /* their chains are let go */
	size_t chain_bytes; /* of other kinds, when such chains were last found */
} history;

struct search {
	bool (*is_unreached)(uintptr_t object);
	uint64_t *seen;
	uint64_t *joining; /* what earlier walks found on the way to a live object like it */
	size_t bytes_left, chain_bytes;
	struct kinds joined; /* of those live objects, since `joining` has the entries' loads too */
	struct kinds of_chains;
	/* Of the walk in hand. */
	ARRAY_OF(uintptr_t) visits; /* breadth first. A struct walk would take thrice the memory. */
	size_t depth;
	struct kinds passed;
	bool joins_live, is_chain, is_growing_chain;
};

/* A type, or the size of an object that has none; or 0 for one that can be on no path. */
static uint64_t kind_of(uintptr_t object)
{
	const struct pgc_type *type = type_table[header_type_index(object_model->header(object))];

	if (!object_has_links(object))
		return 0;
	return type ? type->serial : ~object_model->size(object);
}

static bool has_kind(const struct kinds *kinds, uint64_t kind)
{
	for (size_t i = 0; i < kinds->count; i++)
		if (kinds->at[i] == kind)
			return true;
	return false;
}

static void add_kind(struct kinds *kinds, uint64_t kind)
{
	if (kinds->count < MAX_KINDS && !has_kind(kinds, kind))
		kinds->at[kinds->count++] = kind;
}

/* Without memory the search ends, so what it has yet to judge is kept. */
static void reach(struct search *search, uintptr_t object)
{
	if (!search->seen)
		search->seen = set_open();
	if (search->seen && set_has(search->seen, object))
		return;
	if (search->seen && array_append(search->visits, object))
		set_add(search->seen, object);
	else
		search->bytes_left = 0;
}

static void follow(struct link link, void *argument)
{
	struct search *search = argument;
	bool is_far = search->depth >= LONG_PATH;

	if (!search->is_unreached(link.target)) {
		uint64_t kind = kind_of(link.target);

		if (!has_kind(&search->passed, kind))
			return;
		search->joins_live = true;
		search->is_chain |= is_far;
		add_kind(&search->joined, kind);
		if (is_far)
			add_kind(&search->of_chains, kind);
	} else if (is_far && has_kind(&history.growing, kind_of(link.target))) {
		search->is_growing_chain = true;
	} else if (is_far && search->joining && set_has(search->joining, link.target) &&
		   has_kind(&search->joined, kind_of(link.target))) {
		search->joins_live = search->is_chain = true;
		add_kind(&search->of_chains, kind_of(link.target));
	} else {
		reach(search, link.target);
	}
}

/* Returns whether the object may still be read. */
static bool spend(size_t *bytes_left, uintptr_t object)
{
	*bytes_left = left_of(*bytes_left, object_model->size(object));
	return *bytes_left;
}

/* Returns false if the search is out of bytes. */
static bool expand(struct search *search, uintptr_t object)
{
	/* A mark procedure must see no more dead objects than it has to. */
	if (!object_has_links(object) || has_mark_procedure(object))
		return true;
	if (!spend(&search->bytes_left, object))
		return false;
	add_kind(&search->passed, kind_of(object));
	each_link_of(object, follow, search);
	return true;
}

static bool walk_from(struct search *search, uintptr_t object)
{
	search->visits.count = search->depth = search->passed.count = 0;
	search->joins_live = search->is_chain = search->is_growing_chain = false;
	if (!expand(search, object))
		return false;
	for (size_t next = 0; next < search->visits.count && !search->is_growing_chain;) {
		search->depth++;
		for (size_t level_end = search->visits.count; next < level_end; next++)
			if (!expand(search, search->visits.items[next]))
				return false;
	}
	return true;
}

/* Objects on the way to live ones leave `seen`, so that the next walk can measure its own way. */
static void record_walk(struct search *search)
{
	bool joins = search->joins_live && !search->is_growing_chain && search->visits.count &&
		     (search->joining || (search->joining = set_open()));

	for (size_t i = 0; i < search->visits.count && (joins || search->is_growing_chain); i++) {
		uintptr_t object = search->visits.items[i];

		bitmap_clear(search->seen, set_bit_of(object));
		if (!joins || set_has(search->joining, object))
			continue;
		set_add(search->joining, object);
		if (search->is_chain)
			search->chain_bytes += object_model->size(object);
	}
}

static bool heads_growing_chain(struct search *search, uintptr_t object)
{
	if (walk_from(search, object))
		record_walk(search);
	return search->is_growing_chain;
}

struct probe {
	bool (*is_unreached)(uintptr_t object);
	uintptr_t previous, object, next;
	bool is_next_alike;
};

static void choose_next(struct link link, void *argument)
{
	struct probe *probe = argument;

	if (probe->is_next_alike || link.target == probe->previous ||
	    link.target == probe->object || !probe->is_unreached(link.target) ||
	    !object_has_links(link.target))
		return;
	probe->is_next_alike = kind_of(link.target) == kind_of(probe->object);
	if (probe->is_next_alike || !probe->next)
		probe->next = link.target;
}

/* Follows one link of each object, so that a dead tree costs only its depth. Brent finds loops. */
static bool has_long_path(bool (*is_unreached)(uintptr_t object), uintptr_t object,
			  size_t *bytes_left)
{
	struct probe probe = { is_unreached, .object = object };
	uintptr_t milestone = object;

	for (size_t links = 1; links <= LONG_PATH; links++) {
		if (has_mark_procedure(probe.object) ||
		    object_model->size(probe.object) > LARGEST_PROBED ||
		    !spend(bytes_left, probe.object))
			return false;
		each_link_of(probe.object, choose_next, &probe);
		if (!probe.next || probe.next == milestone)
			return false;
		probe = (struct probe){ is_unreached, .previous = probe.object,
					.object = probe.next };
		if (!(links & (links - 1)))
			milestone = probe.object;
	}
	return true;
}

static bool is_worth_a_search(bool (*is_unreached)(uintptr_t object))
{
	size_t bytes_left = range_size(heap_range());

	for (size_t i = 0; i < waiting.count; i++)
		if (is_unreached(waiting.items[i]) &&
		    (is_full_collection ||
		     has_long_path(is_unreached, waiting.items[i], &bytes_left)))
			return true;
	return false;
}

/* Returns whether they have grown, so that their kinds are now let go. */
static bool learn_from_chains(const struct search *search)
{
	if (search->chain_bytes < LEAST_CHAIN_BYTES)
		return false;

	bool have_grown = history.chain_bytes && search->chain_bytes > history.chain_bytes;

	history.chain_bytes = have_grown ? 0 : search->chain_bytes;
	for (size_t i = 0; have_grown && i < search->of_chains.count; i++)
		add_kind(&history.growing, search->of_chains.at[i]);
	return have_grown;
}

/* Takes the heads of growing chains off the list. Returns whether it has learnt of more such. */
static bool drop_heads(bool (*is_unreached)(uintptr_t object))
{
	struct search search = { is_unreached,
				 .bytes_left = MOST_READS_OF_HEAP * range_size(heap_range()) };

	for (size_t i = waiting.count; i--;) {
		if (is_unreached(waiting.items[i]) &&
		    heads_growing_chain(&search, waiting.items[i])) {
			waiting.items[i] = waiting.items[--waiting.count];
			dead_chain_heads++;
		}
	}
	array_free(search.visits);
	heap_table_close(search.seen);
	heap_table_close(search.joining);
	return learn_from_chains(&search);
}

bool inferred_wait(uintptr_t object)
{
	return array_append(waiting, object);
}

void inferred_begin(bool is_full)
{
	is_full_collection = is_full;
	waiting.count = 0;
}

/* All are judged before any is kept, which would make its objects look alive. */
bool inferred_keep(bool (*is_unreached)(uintptr_t object), object_visitor *keep, void *argument)
{
	if (is_worth_a_search(is_unreached) && drop_heads(is_unreached)) {
		event_note("gc,ergo",
			   "Freeing chains that only inferred pointers lead to from now on");
		drop_heads(is_unreached);
	}

	bool has_kept = waiting.count;

	while (waiting.count)
		keep(waiting.items[--waiting.count], argument);
	return has_kept;
}
