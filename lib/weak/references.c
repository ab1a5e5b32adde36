// SPDX-License-Identifier: MIT
#include "weak/references.h"
#include "heap/cards.h"
#include "heap/model.h"
#include "weak/weak_list.h"
#include "concurrent/relocation_set.h"
#include "concurrent/weak_cycle.h"
#include "weak/weak.h"

#include <string.h>

enum { MIN_BUCKET_BITS = 12 };

uint32_t references_enqueued;

struct weak_list references_list;

static struct weak_list *const list = &references_list;
static bool has_enqueued;
static uint64_t soft_cutoff; /* those last read before this are not kept */

/*
 * Ephemerons and soft references that wait for an object to be reached, in chains by that object's
 * hash. Each is looked at again only when an object of its chain is reached, which makes the time
 * linear however they depend on each other. Links are indexes plus 1, kept in the entries' notes.
 */
struct closure {
	struct reach_listener listener; /* first, so that it leads here */
	const struct reachability *trace;
	unsigned int bucket_bits;
	size_t waiting;
	uint32_t ready;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_young_entry(entry)                                           \
	for (struct weak_list_entry *entry = list->entries + list->old_count; \
	     (entry) < list->entries + list->count; (entry)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A dead reference still lies where it was, and may yet be revived from there. */
static struct pgc_ref *current_ref(const struct closure *closure,
				   const struct weak_list_entry *entry)
{
	uintptr_t moved = closure->trace->survivor(entry->object);

	return ref_at(moved ? moved : entry->object);
}

static bool keeps_referent(const struct pgc_ref *ref)
{
	return ref->kind == REF_SOFT && READ_ONCE(ref->last_read) >= soft_cutoff;
}

int references_add(struct pgc_ref *ref)
{
	if (weak_make_room(list))
		return -1;
	weak_list_add(list, (uintptr_t)ref, 0);
	return 0;
}

void references_set_soft_lifetime(uint64_t ms)
{
	soft_cutoff = ms ? left_of(references_now(), ms) : UINT64_MAX;
}

uint64_t references_soft_cutoff(void)
{
	return soft_cutoff;
}

bool references_exist(bool covers_old)
{
	return list->count > (covers_old ? 0 : list->old_count);
}

static bool is_untouched(const struct reachability *trace, uintptr_t object)
{
	return object && trace->survivor(object) == object;
}

/* One pass, after which only the entries that the trace bears on need a look. */
static void pick_from_old(const struct reachability *trace)
{
	for (size_t i = list->old_count; i--;) {
		const struct pgc_ref *ref = ref_at(list->entries[i].object);

		if (!is_untouched(trace, list->entries[i].object) ||
		    !is_untouched(trace, ref->referent) ||
		    (ref_value_object(ref) && !is_untouched(trace, ref_value_object(ref))))
			weak_list_make_young(list, i);
	}
}

static void wait_for(struct closure *closure, struct weak_list_entry *entry, uintptr_t object)
{
	uint32_t *bucket = &list->scratch[weak_list_hash(object, closure->bucket_bits)];

	entry->note = *bucket;
	*bucket = entry - list->entries + 1;
	closure->waiting++;
}

static void wake(struct reach_listener *listener, uintptr_t object)
{
	struct closure *closure = (struct closure *)listener;
	uint32_t *bucket = &list->scratch[weak_list_hash(object, closure->bucket_bits)];

	while (*bucket) {
		uint32_t link = *bucket;

		*bucket = list->entries[link - 1].note;
		list->entries[link - 1].note = closure->ready;
		closure->ready = link;
		closure->waiting--;
	}
}

static bool is_unreached_target(const struct reachability *trace, uintptr_t value)
{
	return points_into(heap_range(), value) && !trace->survivor(address_of(value));
}

static void follow(struct closure *closure, uintptr_t *field)
{
	uintptr_t object = address_of(*field);

	if (!is_unreached_target(closure->trace, *field))
		return;
	closure->trace->keep(closure->trace, field);
	/* Some traces reach it at once, and not when they drain. */
	if (closure->waiting && closure->trace->survivor(object))
		wake(&closure->listener, object);
}

static void follow_if_due(struct closure *closure, struct weak_list_entry *entry)
{
	struct pgc_ref *ref = current_ref(closure, entry);

	if (ref->kind == REF_FINAL_DUE)
		follow(closure, &ref->referent);
	if (!ref->referent || (ref->kind != REF_EPHEMERON && !keeps_referent(ref)))
		return;
	if (!closure->trace->survivor(entry->object))
		wait_for(closure, entry, entry->object);
	else if (ref->kind == REF_SOFT)
		follow(closure, &ref->referent);
	else if (!closure->trace->survivor(ref->referent))
		wait_for(closure, entry, ref->referent);
	else
		follow(closure, &ref->value);
}

/* Traces from what was followed, until no reference can add to it. */
static void close_over(struct closure *closure)
{
	for (;;) {
		closure->trace->drain(closure->trace, closure->waiting ? &closure->listener : NULL);
		if (!closure->ready)
			return;
		while (closure->ready) {
			struct weak_list_entry *entry = &list->entries[closure->ready - 1];

			closure->ready = entry->note;
			follow_if_due(closure, entry);
		}
	}
}

/*
 * Before anything is revived: weak and soft references learn that their referents are dead, and
 * finalizers that they are due.
 */
static void clear_weak(const struct closure *closure)
{
	for_each_young_entry(entry) {
		struct pgc_ref *ref = current_ref(closure, entry);

		if (!ref->referent || closure->trace->survivor(ref->referent))
			continue;
		if (ref->kind == REF_FINAL) {
			ref->kind = REF_FINAL_DUE;
		} else if (ref->kind <= REF_WEAK) {
			ref->referent = 0;
			ref->is_newly_cleared = true;
		}
	}
}

static void follow_all(struct closure *closure)
{
	for_each_young_entry(entry)
		follow_if_due(closure, entry);
	close_over(closure);
	if (closure->waiting)
		memset(list->scratch, 0, sizeof(*list->scratch) << closure->bucket_bits);
	closure->waiting = 0;
}

/* Beside the program it is a plain store: a remembered card would make the page look hot. */
static void store(void *slot, void *value)
{
	if (!heap.is_paused) {
		pgc_copy_and_mark(slot, &value, 1);
		return;
	}
	WRITE_ONCE(*(void **)slot, value);
	cards_note_store((uintptr_t)slot);
}

void references_enqueue(struct pgc_ref *ref, uintptr_t referent)
{
	if (ref->kind == REF_FINAL_DUE)
		store(&ref->revived, (void *)referent);
	else
		WRITE_ONCE(ref->value, 0);
	WRITE_ONCE(ref->referent, 0);
	if (!ref->queue)
		return;
	store(&ref->next, ref->queue->first);
	store(&ref->queue->first, ref);
	has_enqueued = true;
}

void references_announce(void)
{
	if (!has_enqueued)
		return;
	has_enqueued = false;
	__atomic_fetch_add(&references_enqueued, 1, __ATOMIC_RELEASE);
	os_futex_wake_all(&references_enqueued);
}

static void set_value_object(struct pgc_ref *ref, uintptr_t object)
{
	if (object != ref_value_object(ref))
		ref->value += object - ref_value_object(ref);
}

/* Returns whether the reference, which is alive, stays on the list. */
static bool conclude(struct closure *closure, struct pgc_ref *ref)
{
	uintptr_t referent = ref->referent ? closure->trace->survivor(ref->referent) : 0;

	if (referent && ref->kind != REF_FINAL_DUE) {
		/* A store that changes nothing would still dirty the page. */
		if (referent != ref->referent)
			ref->referent = referent;
		if (ref_value_object(ref))
			set_value_object(ref, closure->trace->survivor(ref_value_object(ref)));
		return true;
	}
	if (!ref->referent && !ref->is_newly_cleared)
		return false;
	if (weak_cycle_holds_back((uintptr_t)ref)) {
		ref->referent = ref->value = 0;
		ref->is_newly_cleared = true;
		return true;
	}
	references_enqueue(ref, referent);
	return false;
}

bool references_keep_due(const struct reachability *trace)
{
	bool has_kept = false;

	for (size_t i = 0; i < list->count; i++) {
		struct pgc_ref *ref = ref_at(list->entries[i].object);
		uintptr_t *field = keeps_referent(ref) ? &ref->referent : NULL;

		if (ref->kind == REF_EPHEMERON && ref->referent && trace->survivor(ref->referent))
			field = &ref->value;
		if (field && trace->survivor(list->entries[i].object) &&
		    is_unreached_target(trace, *field)) {
			trace->keep(trace, field);
			has_kept = true;
		}
	}
	return has_kept;
}

void references_process(const struct reachability *trace)
{
	if (trace->covers_old)
		pick_from_old(trace);

	struct closure closure = {
		.listener = { wake },
		.trace = trace,
		.bucket_bits = max_size(floor_log2((list->count - list->old_count) | 1) + 1,
					MIN_BUCKET_BITS),
	};

	if (references_exist(false))
		follow_all(&closure);
	clear_weak(&closure);
	if (trace->reach_inferred)
		trace->reach_inferred(trace->argument);
	if (references_exist(false))
		follow_all(&closure);

	for_each_young_entry(entry) {
		entry->object = trace->survivor(entry->object);
		if (entry->object && !conclude(&closure, ref_at(entry->object)))
			entry->object = 0;
	}
	weak_list_close_gaps(list);
	references_announce();
}

void references_forward(uintptr_t (*new_address)(uintptr_t object))
{
	list->old_count = 0;
	for_each_young_entry(entry) {
		struct pgc_ref *ref = ref_at(entry->object);

		ref->referent = new_address(ref->referent);
		if (ref_value_object(ref))
			set_value_object(ref, new_address(ref_value_object(ref)));
		entry->object = new_address(entry->object);
	}
}

void references_settle(void)
{
	for (size_t i = list->old_count; i < list->count; i++) {
		const struct pgc_ref *ref = ref_at(list->entries[i].object);

		if (!object_model->is_young(list->entries[i].object) && ref->referent &&
		    !object_model->is_young(ref->referent) &&
		    !(ref_value_object(ref) && object_model->is_young(ref_value_object(ref))))
			weak_list_make_old(list, i);
	}
}

void reference_hold(uintptr_t object)
{
	uintptr_t named[] = { object, READ_ONCE(ref_at(object)->referent),
			      ref_value_object(ref_at(object)) };

	for (size_t i = 0; i < ARRAY_SIZE(named); i++)
		if (named[i])
			relocation_hold(named[i]);
}

bool references_hold(size_t *cursor)
{
	return relocation_hold_list(list, cursor, reference_hold);
}
