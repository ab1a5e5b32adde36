// SPDX-License-Identifier: MIT
#include "inspect/search.h"

#include "thread/mutator.h"
#include "weak/references.h"

/*
 * A leak is most likely held by a root that lasts. A stack may hold stale words, and a pointer just
 * past an object is usually meant for the next.
 */
enum tier { TIER_LASTING, TIER_STACKS, TIER_PAST_END, TIER_INFERRED, TIER_NONE };

enum { PREFETCH_DISTANCE = 8 };

static bool is_over(const struct search *search)
{
	return search->is_done || search->lacks_memory;
}

static bool is_new(struct search *search, uintptr_t object)
{
	if (!object || is_over(search) || set_has(search->seen, object))
		return false;
	set_add(search->seen, object);
	return true;
}

static void enqueue(struct search *search, uintptr_t object, uintptr_t tag)
{
	search->lacks_memory |= !array_append(search->reached, (struct tagged){ object, tag });
}

struct holder {
	struct search *search;
	uintptr_t tag;
};

static void follow(struct link link, void *argument)
{
	const struct holder *holder = argument;
	struct search *search = holder->search;

	if (is_new(search, link.target))
		enqueue(search, link.target, search->reach_by_link(search, holder->tag, link));
}

static void note_ephemeron(struct search *search, const struct pgc_ref *ref)
{
	uintptr_t key = object_in_slot(ref->referent);
	uintptr_t value = object_in_slot(ref_value_object(ref));

	if (!key || !value)
		return;
	if (search->seen && set_has(search->seen, key))
		follow((struct link){ value, 0, PGC_LINK_EPHEMERON },
		       &(struct holder){ search, key });
	else
		search->lacks_memory |= !ephemerons_add(&search->ephemerons, key, value);
}

void search_note_object(struct search *search, uintptr_t object)
{
	const struct pgc_ref *ref = graph_reference(object);

	if (ref)
		note_ephemeron(search, ref);
}

static void expand(struct search *search, struct tagged item)
{
	const struct pgc_ref *ref = graph_reference(item.object);
	struct holder holder = { search, item.tag };

	graph_each_link(item.object, follow, &holder);
	for (uintptr_t value; (value = ephemerons_take(&search->ephemerons, item.object));)
		follow((struct link){ value, 0, PGC_LINK_EPHEMERON }, &holder);
	if (ref && ref->kind == REF_SOFT && ref != search->ignored)
		search->lacks_memory |= !array_append(search->soft_references, item);
	else if (ref && !search->knows_ephemerons)
		note_ephemeron(search, ref);
}

/* Follows all that the roots so far reach by slots and ephemerons, a level at a time. */
static void search_strongly(struct search *search)
{
	while (search->reached.count && !is_over(search)) {
		__auto_type level = search->reached;

		search->reached = search->current;
		search->reached.count = 0;
		search->current = level;
		for (size_t i = 0; i < level.count && !is_over(search); i++) {
			prefetch(level.items[min_size(i + PREFETCH_DISTANCE, level.count - 1)]
					 .object);
			expand(search, level.items[i]);
		}
	}
}

/* And by soft references too. */
static void search_softly(struct search *search)
{
	search_strongly(search);
	for (size_t i = 0; i < search->soft_references.count && !is_over(search); i++) {
		struct tagged item = search->soft_references.items[i];

		follow((struct link){ object_in_slot(ref_at(item.object)->referent), 0,
				      PGC_LINK_SOFT },
		       &(struct holder){ search, item.tag });
		search_strongly(search);
	}
	search->soft_references.count = 0;
}

static enum tier tier_of(struct pgc_root root)
{
	/* The caller may hold a reference, and that usually lies next to its object. */
	if (root.is_inferred)
		return root.thread == this_mutator.tid ? TIER_NONE : TIER_INFERRED;
	if (graph_root_is_past_end())
		return TIER_PAST_END;
	return root.kind == PGC_ROOT_STACK || root.kind == PGC_ROOT_FIBER ? TIER_STACKS :
									    TIER_LASTING;
}

static void seed(uintptr_t object, struct pgc_root root, void *argument)
{
	struct search *search = argument;

	if (tier_of(root) == search->tier && is_new(search, object))
		enqueue(search, object, search->reach_from_root(search, root, object));
}

static void pass_over(uintptr_t root_array, void *argument)
{
	struct search *search = argument;

	if (!search->ignored || root_array != search->ignored->referent)
		is_new(search, root_array);
}

void search_run(struct search *search)
{
	search->seen = set_open();
	search->lacks_memory |= !search->seen;
	graph_each_root_array(pass_over, search);
	for (search->tier = 0; search->tier < TIER_NONE && !is_over(search); search->tier++) {
		graph_each_root(seed, search);
		(search->tier == TIER_LASTING ? search_strongly : search_softly)(search);
	}
	heap_table_close(search->seen);
	array_free(search->reached);
	array_free(search->current);
	array_free(search->soft_references);
	ephemerons_free(&search->ephemerons);
}
