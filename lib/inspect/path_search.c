// SPDX-License-Identifier: MIT
/* The path from a root to an object: a breadth-first walk, from the likeliest roots first. */
#include "heap/slots.h"
#include "inspect/inspect.h"
#include "roots/roots.h"
#include "thread/mutator.h"
#include "weak/references.h"

static bool is_over(const struct path_search *search)
{
	return search->is_found || search->walk.lacks_memory;
}

static bool reach(struct path_search *search, struct visit visit)
{
	if (search->is_found || !walk_reach(&search->walk, visit))
		return false;
	search->is_found = visit.object == search->query->referent;
	return true;
}

static uintptr_t object_in(uintptr_t value)
{
	return points_into(heap_range(), value) ? object_model->around(address_of(value)) : 0;
}

/* NULL if the object is none. */
static const struct pgc_ref *as_reference(uintptr_t object)
{
	return header_type_index(object_model->header(object)) == TYPE_REF ? ref_at(object) : NULL;
}

struct holder {
	struct path_search *search;
	uintptr_t object;
	uint64_t header;
};

static void follow_slot(uintptr_t slot, enum slot_width width, void *argument)
{
	const struct holder *holder = argument;
	size_t offset = slot - holder->object;
	enum pgc_link link = PGC_LINK_SLOT;

	if (holder->header & HEADER_OWNED && slot == owner_slot_of(holder->object))
		link = PGC_LINK_LOADER;
	else if (offset == offsetof(struct pgc_ref, revived) && as_reference(holder->object))
		link = PGC_LINK_FINALIZER;
	reach(holder->search, (struct visit){ object_in(slot_load(slot, width)), holder->object,
					      link == PGC_LINK_SLOT ? offset : 0, link });
}

static void follow_ambiguous(uintptr_t word, enum slot_width width, void *argument)
{
	const struct holder *holder = argument;
	uintptr_t address = slot_target(word, width);
	struct visit visit = { 0, holder->object, word - holder->object, PGC_LINK_SLOT };

	if (range_contains(heap_range(), address))
		visit.object = object_model->around(address);
	reach(holder->search, visit);
	visit.object = object_model->ending_at(address);
	reach(holder->search, visit);
}

static void follow_ephemeron(struct path_search *search, uintptr_t key, uintptr_t value)
{
	size_t *bucket = &search->buckets[hash_word(key, search->bucket_bits)];

	if (set_has(search->walk.seen, key))
		reach(search, (struct visit){ value, key, 0, PGC_LINK_EPHEMERON });
	else if (array_append(search->waiters, (struct waiting_ephemeron){ key, value, *bucket }))
		*bucket = search->waiters.count;
	else
		search->walk.lacks_memory = true;
}

/* Waiters leave their chain, so that many with one key are not passed again and again. */
static void wake_waiters(struct path_search *search, uintptr_t key)
{
	for (size_t *link = &search->buckets[hash_word(key, search->bucket_bits)]; *link;) {
		struct waiting_ephemeron *waiter = &search->waiters.items[*link - 1];

		if (waiter->key == key) {
			*link = waiter->next;
			follow_ephemeron(search, key, waiter->value);
		} else {
			link = &waiter->next;
		}
	}
}

/* Follows all that the roots so far reach by slots and ephemerons. */
static void search_strongly(struct path_search *search)
{
	while (search->expanded < search->walk.visits.count && !is_over(search)) {
		uintptr_t object = search->walk.visits.items[search->expanded++].object;
		struct holder holder = { search, object, object_model->header(object) };
		const struct pgc_ref *ref = as_reference(object);

		each_slot_of(object, SIZE_MAX,
			     holder.header & HEADER_AMBIGUOUS ? follow_ambiguous : follow_slot,
			     &holder);
		if (search->waiters.count)
			wake_waiters(search, object);
		if (ref && ref->kind == REF_EPHEMERON && ref->referent)
			follow_ephemeron(search, ref->referent, object_in(ref->value));
	}
}

/* And by soft references too. */
static void search_softly(struct path_search *search)
{
	search_strongly(search);
	while (search->softened < search->walk.visits.count && !is_over(search)) {
		uintptr_t object = search->walk.visits.items[search->softened++].object;
		const struct pgc_ref *ref = as_reference(object);

		if (ref && ref->kind == REF_SOFT && ref != search->query)
			reach(search, (struct visit){ ref->referent, object, 0, PGC_LINK_SOFT });
		search_strongly(search);
	}
}

static void add_root(struct path_search *search, uintptr_t object, struct pgc_root root)
{
	if (reach(search, (struct visit){ object, search->roots.count, 0, PGC_LINK_NONE }))
		search->walk.lacks_memory = !array_append(search->roots, root);
}

/* A leak is most likely held by a root that lasts, and a stack may hold stale words. */
enum tier { TIER_LASTING, TIER_STACKS, TIER_INFERRED, TIER_NONE };

struct seeder {
	struct root_visitor visitor;
	struct path_search *search;
	enum tier tier;
};

static enum tier tier_of(struct pgc_root root)
{
	/* The caller holds the reference, and that usually lies next to its object. */
	if (root.is_inferred)
		return root.thread == this_mutator.tid ? TIER_NONE : TIER_INFERRED;
	return root.kind == PGC_ROOT_STACK || root.kind == PGC_ROOT_FIBER ? TIER_STACKS :
									    TIER_LASTING;
}

static void seed_object(uintptr_t object, void *search)
{
	add_root(search, object, roots_current());
}

static void seed_range(struct root_visitor *visitor, struct range range)
{
	struct seeder *seeder = (struct seeder *)visitor;
	struct pgc_root root = roots_current();

	if (tier_of(root) == seeder->tier)
		object_model->each_held(range, root.is_inferred, seed_object, seeder->search);
}

/* The library keeps these roots in arrays of the heap, which would tell the caller nothing. */
static void seed_slots(struct path_search *search, void **slots, size_t first,
		       enum pgc_root_kind kind)
{
	uintptr_t array = (uintptr_t)slots;

	if (array != search->query->referent && !is_over(search))
		set_add(search->walk.seen, array);
	for (size_t i = first; i < object_model->size(array) / sizeof(*slots); i++) {
		uintptr_t value = slot_load((uintptr_t)&slots[i], SLOT_WIDE),
			  object = address_of(value);
		struct pgc_root root = { .kind = kind, .address = &slots[i] };

		if (!points_into(heap_range(), value))
			continue;

		const struct pgc_ref *ref = as_reference(object);

		if (ref && ref->kind >= REF_FINAL && ref->handle == root.address)
			root = (struct pgc_root){ .kind = PGC_ROOT_FINALIZER };
		add_root(search, object, root);
	}
}

void path_search_run(struct path_search *search)
{
	size_t most_ephemerons = (heap.used_regions << heap.region_shift) / sizeof(struct pgc_ref);
	struct seeder seeder = { { heap_range(), .visit = seed_range }, search, TIER_LASTING };

	search->walk = walk_begin();
	search->bucket_bits = floor_log2(most_ephemerons | 2);
	search->buckets = os_map(sizeof(size_t) << search->bucket_bits);
	search->walk.lacks_memory |= !search->buckets;
	for (void **chunk = search->handle_chunks; chunk; chunk = chunk[0])
		seed_slots(search, chunk, 1, PGC_ROOT_HANDLE);
	for (void **pair = search->loader_slots; pair; pair = pair[1])
		seed_slots(search, pair[0], 0, PGC_ROOT_LOADER);
	for (; seeder.tier < TIER_NONE && !is_over(search); seeder.tier++) {
		seeder.visitor.is_uncached = true;
		roots_scan(&seeder.visitor);
		(seeder.tier == TIER_LASTING ? search_strongly : search_softly)(search);
	}
}

/*
 * Gathers the path's visits at the end of the list, in order. A holder comes before what it holds,
 * so one pass backwards finds them all.
 */
static struct pgc_path *gather_path(struct path_search *search)
{
	struct visit *visits = search->walk.visits.items, *end = visits + search->walk.visits.count;
	struct visit *first = end - 1;

	for (struct visit *visit = first; first->link != PGC_LINK_NONE;) {
		ASSERT(visit > visits);
		if ((--visit)->object == first->holder)
			*--first = *visit;
	}
	return path_of_visits(search->roots.items[first->holder], first, end - first);
}

struct pgc_path *path_search_end(struct path_search *search, int *error)
{
	struct pgc_path *path =
		search->is_found && !search->walk.lacks_memory ? gather_path(search) : NULL;

	*error = is_over(search) ? ENOMEM : ENOENT;
	walk_end(&search->walk);
	os_unmap(search->buckets, sizeof(size_t) << search->bucket_bits);
	array_free(search->roots);
	array_free(search->waiters);
	return path;
}
