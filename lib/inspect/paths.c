// SPDX-License-Identifier: MIT
/* The path from a root to an object: the order in which roots are tried, and the caller's copy. */
#include "api/finalizers.h"
#include "api/handles.h"
#include "api/loaders.h"
#include "api/objects.h"
#include "inspect/path_search.h"
#include "cycle/allocate.h"
#include "cycle/pauses.h"
#include "heap/reference.h"
#include "os/os.h"
#include "thread/background.h"
#include "thread/mutator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
	path_search_add_root(search, object, roots_current());
}

static void seed_range(struct root_visitor *visitor, struct range range)
{
	struct seeder *seeder = (struct seeder *)visitor;
	struct pgc_root root = roots_current();

	if (tier_of(root) == seeder->tier)
		object_model->each_held(range, root.is_inferred, seed_object, seeder->search);
}

static void seed(struct path_search *search, enum tier tier)
{
	if (!path_search_is_over(search))
		roots_scan(&(struct seeder){ { heap_range(), .visit = seed_range }, search, tier }
				    .visitor);
}

static bool is_root_of_finalizer(uintptr_t object, void *const *slot)
{
	const struct pgc_ref *ref = (const struct pgc_ref *)heap_word(object);

	return label_of(object) == TYPE_REF && ref->kind >= REF_FINAL &&
	       ref->handle == (void *)slot;
}

/* The library keeps these roots in arrays of the heap, which would tell the caller nothing. */
static void seed_slots(struct path_search *search, void **slots, size_t first,
		       enum pgc_root_kind kind)
{
	uintptr_t array = (uintptr_t)slots;

	if (array != search->query->referent)
		path_search_avoid(search, array);
	for (size_t i = first; i < object_model->size(array) / sizeof(*slots); i++) {
		uintptr_t word = *heap_word((uintptr_t)&slots[i]), object = address_of(word);
		struct pgc_root root = { .kind = kind, .address = &slots[i] };

		if (!points_into(heap_range(), word))
			continue;
		if (is_root_of_finalizer(object, &slots[i]))
			root = (struct pgc_root){ .kind = PGC_ROOT_FINALIZER };
		path_search_add_root(search, object, root);
	}
}

static void search_from_roots(struct path_search *search)
{
	for (void **chunk = handle_chunks(); chunk; chunk = chunk[0])
		seed_slots(search, chunk, 1, PGC_ROOT_HANDLE);
	for (void **pair = default_loader_slots(); pair; pair = pair[1])
		seed_slots(search, pair[0], 0, PGC_ROOT_LOADER);
	seed(search, TIER_LASTING);
	path_search_strongly(search);
	seed(search, TIER_STACKS);
	path_search_softly(search);
	seed(search, TIER_INFERRED);
	path_search_softly(search);
}

/*
 * Leaves the path's visits at the end of the list, in order, and returns the first. A holder comes
 * before what it holds, so one pass backwards finds them all.
 */
static struct visit *gather_path(struct path_search *search)
{
	struct visit *visits = search->visits.items, *first = visits + search->visits.count - 1;

	for (struct visit *visit = first; first->link != PGC_LINK_NONE;) {
		ASSERT(visit > visits);
		if ((--visit)->object == first->holder)
			*--first = *visit;
	}
	return first;
}

/* `places` has a zero for each label. Each name is copied once, however long the path is. */
static struct pgc_path *copy_steps(const struct visit *visits, size_t count, size_t *places)
{
	size_t size = sizeof(struct pgc_path) + count * sizeof(struct pgc_path_step);

	for (size_t i = 0; i < count; i++) {
		size_t label = label_of(visits[i].object);

		if (!places[label]) {
			places[label] = size;
			size += strlen(label_name(label)) + 1;
		}
	}

	struct pgc_path *path = calloc(1, size);

	if (!path)
		return NULL;
	path->step_count = count;
	path->steps = (void *)(path + 1);
	for (size_t i = 0; i < count; i++) {
		size_t label = label_of(visits[i].object);
		char *name = (char *)path + places[label];

		if (!*name)
			stpcpy(name, label_name(label));
		path->steps[i].type = name;
		path->steps[i].bytes = bytes_of(visits[i].object);
		if (i) {
			path->steps[i - 1].link = visits[i].link;
			path->steps[i - 1].offset = visits[i].offset;
		}
	}
	return path;
}

static struct pgc_path *copy_path(struct path_search *search)
{
	const struct visit *first = gather_path(search);
	size_t count = (struct visit *)search->visits.items + search->visits.count - first;
	size_t *places = os_map(LABEL_COUNT * sizeof(*places));
	struct pgc_path *path = places ? copy_steps(first, count, places) : NULL;

	if (path)
		path->root = ((struct pgc_root *)search->roots.items)[first->holder];
	os_unmap(places, LABEL_COUNT * sizeof(*places));
	return path;
}

struct query {
	const struct pgc_ref *ref;
	uintptr_t callers_sp;
	struct pgc_path *path;
	int error;
};

/* Nothing moves, and no type is freed, until the heap lock is let go. */
static void answer(void *argument)
{
	struct query *query = argument;
	struct path_search search;

	if (!query->ref->referent)
		return;
	world_leave_frames(query->callers_sp);
	background_exclude();
	pause_begin(PAUSE_FULL, "Pause Inspection", NULL);
	path_search_begin(&search, query->ref);
	PHASE("Find Path", search_from_roots(&search));
	pause_end();
	background_admit();

	if (path_search_is_over(&search))
		query->error = ENOMEM;
	if (search.is_found && !search.lacks_memory)
		query->path = copy_path(&search);
	path_search_end(&search);
}

struct pgc_path *path_find(const char *call, const pgc_ref *ref, const void *callers_sp)
{
	struct query query = { ref, (uintptr_t)callers_sp, NULL, ENOENT };

	if (!is_own_object(call, ref, TYPE_REF) || world_attach())
		return NULL;
	collect_and_run(SCOPE_FULL, INSPECTION_CAUSE, answer, &query);
	finalizers_poll();
	if (!query.path)
		fail(query.error, "%s: %s", call,
		     query.error == ENOENT ? "no root reaches the object" :
					     "no memory for the search");
	return query.path;
}

struct pgc_path *pgc_path_find(pgc_ref *ref)
{
	return path_find(__func__, ref, __builtin_dwarf_cfa());
}
