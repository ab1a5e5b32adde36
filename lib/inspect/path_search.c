// SPDX-License-Identifier: MIT
/* The path from a root to one object: a search that keeps every link. */
#include "inspect/inspect.h"
#include "weak/references.h"

static uintptr_t add_visit(struct search *search, struct visit visit)
{
	struct path_search *path = (struct path_search *)search;

	search->lacks_memory |= !array_append(path->visits, visit);
	search->is_done = visit.object == search->ignored->referent;
	return visit.object;
}

static uintptr_t reach_from_root(struct search *search, struct pgc_root root, uintptr_t object)
{
	struct path_search *path = (struct path_search *)search;

	search->lacks_memory |= !array_append(path->roots, root);
	return add_visit(search, (struct visit){ object, path->roots.count - 1, 0, PGC_LINK_NONE });
}

static uintptr_t reach_by_link(struct search *search, uintptr_t holder, struct link link)
{
	size_t offset = link.kind == PGC_LINK_SLOT ? link.offset : 0;

	return add_visit(search, (struct visit){ link.target, holder, offset, link.kind });
}

void path_search_run(struct path_search *path, const struct pgc_ref *query)
{
	*path = (struct path_search){ .search = { reach_from_root, reach_by_link,
						  .ignored = query } };
	search_run(&path->search);
}

/*
 * Gathers the path's visits at the end of the list, in order. A holder comes before what it holds,
 * so one pass backwards finds them all.
 */
static struct pgc_path *gather_path(struct path_search *path)
{
	struct visit *visits = path->visits.items, *end = visits + path->visits.count;
	struct visit *first = end - 1;

	for (struct visit *visit = first; first->link != PGC_LINK_NONE;) {
		ASSERT(visit > visits);
		if ((--visit)->object == first->holder)
			*--first = *visit;
	}
	return path_of_visits(path->roots.items[first->holder], first, end - first);
}

struct pgc_path *path_search_end(struct path_search *path, int *error)
{
	const struct search *search = &path->search;
	struct pgc_path *found =
		search->is_done && !search->lacks_memory ? gather_path(path) : NULL;

	*error = search->is_done || search->lacks_memory ? ENOMEM : ENOENT;
	array_free(path->visits);
	array_free(path->roots);
	return found;
}
