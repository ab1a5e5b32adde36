// SPDX-License-Identifier: MIT
#include "inspect/path_search.h"
#include "heap/reference.h"
#include "weak/weak_list.h"
#include "heap/slots.h"
#include "os/os.h"

struct waiter {
	uintptr_t key, value;
	size_t next; /* an index plus 1, as in a bucket */
};

void path_search_begin(struct path_search *search, const struct pgc_ref *query)
{
	size_t most_ephemerons = (heap.used_regions << heap.region_shift) / sizeof(struct pgc_ref);

	*search = (struct path_search){ .query = query,
					.seen = heap_table_open(1, GRANULE),
					.bucket_bits = floor_log2(most_ephemerons | 2) };
	search->buckets = os_map(sizeof(size_t) << search->bucket_bits);
	search->lacks_memory = !search->seen || !search->buckets;
}

void path_search_end(struct path_search *search)
{
	heap_table_close(search->seen);
	os_unmap(search->buckets, sizeof(size_t) << search->bucket_bits);
	os_unmap(search->visits.items, search->visits.bytes);
	os_unmap(search->roots.items, search->roots.bytes);
	os_unmap(search->waiters.items, search->waiters.bytes);
}

/* The items may move. */
static void append(struct path_search *search, struct mapped_list *list, const void *item,
		   size_t size)
{
	if ((list->count + 1) * size > list->bytes) {
		size_t bytes = max_size(2 * list->bytes, 64 * KIB);
		void *items = os_remap(list->items, list->bytes, bytes);

		if (!items) {
			search->lacks_memory = true;
			return;
		}
		list->items = items;
		list->bytes = bytes;
	}
	__builtin_memcpy((char *)list->items + list->count++ * size, item, size);
}

static bool is_seen(const struct path_search *search, uintptr_t object)
{
	return bitmap_test(search->seen, granule_of(object));
}

void path_search_avoid(struct path_search *search, uintptr_t object)
{
	if (!path_search_is_over(search))
		bitmap_set(search->seen, granule_of(object));
}

/* Returns whether the object is a new one. It may be 0. */
static bool reach(struct path_search *search, struct visit visit)
{
	if (!visit.object || path_search_is_over(search) || is_seen(search, visit.object))
		return false;
	bitmap_set(search->seen, granule_of(visit.object));
	append(search, &search->visits, &visit, sizeof(visit));
	search->is_found = visit.object == search->query->referent;
	return true;
}

void path_search_add_root(struct path_search *search, uintptr_t object, struct pgc_root root)
{
	if (reach(search, (struct visit){ object, search->roots.count, 0, PGC_LINK_NONE }))
		append(search, &search->roots, &root, sizeof(root));
}

static uintptr_t object_in(uintptr_t word)
{
	return points_into(heap_range(), word) ? object_model->around(address_of(word)) : 0;
}

/* NULL if the object is none, or of another kind, or cleared. */
static const struct pgc_ref *as_reference(uintptr_t object, enum ref_kind kind)
{
	const struct pgc_ref *ref = (const struct pgc_ref *)heap_word(object);

	return label_of(object) == TYPE_REF && ref->kind == kind && ref->referent ? ref : NULL;
}

struct holder {
	struct path_search *search;
	uintptr_t object;
	uint64_t header;
};

static void follow_slot(uintptr_t slot, void *argument)
{
	const struct holder *holder = argument;
	uintptr_t word = *heap_word(slot);
	struct visit visit = { object_in(word), holder->object, slot - holder->object,
			       PGC_LINK_SLOT };

	if (holder->header & HEADER_AMBIGUOUS)
		visit.object = range_contains(heap_range(), address_of(word)) ?
				       object_model->around(address_of(word)) :
				       0;
	else if (holder->header & HEADER_OWNED &&
		 visit.offset + sizeof(word) == object_model->size(holder->object))
		visit.link = PGC_LINK_LOADER;
	else if (header_type_index(holder->header) == TYPE_REF &&
		 visit.offset == offsetof(struct pgc_ref, revived))
		visit.link = PGC_LINK_FINALIZER;
	if (visit.link != PGC_LINK_SLOT)
		visit.offset = 0;
	reach(holder->search, visit);
	if (holder->header & HEADER_AMBIGUOUS) {
		visit.object = object_model->ending_at(address_of(word));
		reach(holder->search, visit);
	}
}

static void follow_ephemeron(struct path_search *search, struct waiter waiter)
{
	size_t *bucket = &search->buckets[weak_list_hash(waiter.key, search->bucket_bits)];

	if (is_seen(search, waiter.key)) {
		reach(search, (struct visit){ waiter.value, waiter.key, 0, PGC_LINK_EPHEMERON });
		return;
	}
	waiter.next = *bucket;
	append(search, &search->waiters, &waiter, sizeof(waiter));
	*bucket = search->waiters.count;
}

/* Waiters leave their chain, so that many with one key are not passed again and again. */
static void wake_waiters(struct path_search *search, uintptr_t key)
{
	size_t *link = &search->buckets[weak_list_hash(key, search->bucket_bits)];

	while (*link) {
		struct waiter *waiter = (struct waiter *)search->waiters.items + *link - 1;

		if (waiter->key == key) {
			*link = waiter->next;
			follow_ephemeron(search, *waiter);
		} else {
			link = &waiter->next;
		}
	}
}

static uintptr_t visited(const struct path_search *search, size_t index)
{
	return ((const struct visit *)search->visits.items)[index].object;
}

void path_search_strongly(struct path_search *search)
{
	while (search->expanded < search->visits.count && !path_search_is_over(search)) {
		uintptr_t object = visited(search, search->expanded++);
		struct holder holder = { search, object, object_model->header(object) };
		const struct pgc_ref *ephemeron = as_reference(object, REF_EPHEMERON);
		uintptr_t end = object + object_model->size(object);

		each_slot_in(object, end, holder.header, (struct range){ object, end }, follow_slot,
			     &holder);
		if (search->waiters.count)
			wake_waiters(search, object);
		if (ephemeron)
			follow_ephemeron(search, (struct waiter){ ephemeron->referent,
								  object_in(ephemeron->value), 0 });
	}
}

void path_search_softly(struct path_search *search)
{
	path_search_strongly(search);
	while (search->softened < search->visits.count && !path_search_is_over(search)) {
		uintptr_t object = visited(search, search->softened++);
		const struct pgc_ref *soft = as_reference(object, REF_SOFT);

		if (soft && soft != search->query)
			reach(search, (struct visit){ soft->referent, object, 0, PGC_LINK_SOFT });
		path_search_strongly(search);
	}
}
