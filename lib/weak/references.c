// SPDX-License-Identifier: MIT
#include "weak/references.h"
#include "heap/cards.h"
#include "heap/model.h"
#include "heap/slots.h"
#include "os/array.h"
#include "trace/reachability.h"
#include "weak/waiters.h"

#include <string.h>

struct weak_list references_list;
uint32_t references_enqueued;
uint64_t references_soft_cutoff;

static struct weak_list *const list = &references_list;
static bool has_enqueued;
/* Enough for all references to wait in, so that a pause needs no memory. Zero between pauses. */
static ARRAY_OF(uint32_t) buckets;

/* Takes a trace on through ephemerons and soft references. */
struct closure {
	struct reach_listener listener; /* first, so that it leads here */
	const struct reachability *trace;
	struct waiters waiters;
	bool has_kept;
};

/* A dead reference still lies where it was, and may yet be revived from there. */
static struct pgc_ref *current_ref(const struct reachability *trace, uintptr_t object)
{
	uintptr_t moved = trace->survivor(object);

	return ref_at(moved ? moved : object);
}

static bool keeps_referent(const struct pgc_ref *ref)
{
	return ref->kind == REF_SOFT && READ_ONCE(ref->last_read) >= references_soft_cutoff;
}

int references_add(struct pgc_ref *ref, const struct pgc_ref *model)
{
	if (!array_reserve(&buckets.items, &buckets.bytes,
			   sizeof(*buckets.items) << waiters_bucket_bits(list->count + 1)))
		return fail_to_track(list->count);
	if (weak_list_add(list, (uintptr_t)ref, 0))
		return -1;
	*ref = *model;
	ref->made_after = heap.markings_ended;
	/* In a full heap, even a small object may start old. */
	pgc_copy_and_mark(ref, model, offsetof(struct pgc_ref, referent) / SLOT_SIZE);
	return 0;
}

void references_set_soft_lifetime(uint64_t ms)
{
	references_soft_cutoff = ms ? left_of(references_now(), ms) : UINT64_MAX;
}

bool references_exist(bool covers_old)
{
	return READ_ONCE(list->count) > (covers_old ? 0 : list->old_count);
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

static void wake(struct reach_listener *listener, uintptr_t object)
{
	waiters_wake(&((struct closure *)listener)->waiters, object);
}

static void follow(struct closure *closure, uintptr_t *field)
{
	uintptr_t object = address_of(*field);

	if (!points_into(heap_range(), *field) || closure->trace->survivor(object))
		return;
	closure->trace->keep((uintptr_t)field);
	closure->has_kept = true;
	/* Some traces reach it at once, and not when they drain. */
	if (closure->waiters.count && closure->trace->survivor(object))
		waiters_wake(&closure->waiters, object);
}

/* Follows what a reference keeps. Returns the object that must be reached before that, or 0. */
static uintptr_t follow_if_due(struct closure *closure, struct pgc_ref *ref, uintptr_t object)
{
	if (ref->kind == REF_FINAL_DUE)
		follow(closure, &ref->referent);
	if (!ref->referent || (ref->kind != REF_EPHEMERON && !keeps_referent(ref)))
		return 0;
	if (!closure->trace->survivor(object))
		return object;
	if (ref->kind == REF_EPHEMERON && !closure->trace->survivor(ref->referent))
		return ref->referent;
	follow(closure, ref->kind == REF_SOFT ? &ref->referent : &ref->value);
	return 0;
}

static void follow_or_wait(struct closure *closure, size_t index)
{
	uintptr_t object = list->entries[index].object;
	uintptr_t awaited = follow_if_due(closure, current_ref(closure->trace, object), object);

	if (awaited)
		waiters_add(&closure->waiters, index, awaited);
}

/* Traces from the young part, until no reference can add to what is reached. */
static void close_over(struct closure *closure)
{
	struct waiters *waiters = &closure->waiters;

	if (!references_exist(false))
		return;
	*waiters = (struct waiters){ .buckets = buckets.items,
				     .bucket_bits =
					     waiters_bucket_bits(list->count - list->old_count) };
	for (size_t i = list->old_count; i < list->count; i++)
		follow_or_wait(closure, i);
	do {
		while (waiters->ready)
			follow_or_wait(closure, chain_pop(&waiters->ready));
		closure->trace->drain(closure->trace, waiters->count ? &closure->listener : NULL);
	} while (waiters->ready);
	if (waiters->count)
		memset(waiters->buckets, 0, sizeof(*waiters->buckets) << waiters->bucket_bits);
}

/*
 * Before anything is revived: weak and soft references learn that their referents are dead, and
 * finalizers that they are due.
 */
static void clear_weak(const struct reachability *trace)
{
	for (size_t i = list->old_count; i < list->count; i++) {
		struct pgc_ref *ref = current_ref(trace, list->entries[i].object);

		if (!ref->referent || trace->survivor(ref->referent))
			continue;
		if (ref->kind == REF_FINAL) {
			ref->kind = REF_FINAL_DUE;
		} else if (ref->kind <= REF_WEAK) {
			ref->referent = 0;
			ref->is_newly_cleared = true;
		}
	}
}

/* Beside the program it is a plain store: a remembered card would make the page look hot. */
static void store(void *slot, void *value)
{
	if (!heap.is_paused) {
		pgc_copy_and_mark(slot, &value, 1);
		return;
	}
	slot_store((uintptr_t)slot, SLOT_WIDE, (uintptr_t)value);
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

struct pgc_ref *references_dequeue(struct pgc_queue *queue)
{
	struct pgc_ref *ref = queue->first;

	if (ref) {
		store(&queue->first, ref->next);
		ref->next = NULL;
	}
	return ref;
}

void references_announce(void)
{
	if (!has_enqueued)
		return;
	has_enqueued = false;
	__atomic_fetch_add(&references_enqueued, 1, __ATOMIC_RELEASE);
	os_futex_wake_all(&references_enqueued);
}

/* A store that changes nothing would still dirty the page. */
static void update(struct pgc_ref *ref, uintptr_t referent, uintptr_t (*new_address)(uintptr_t))
{
	uintptr_t target = ref_value_object(ref), moved = target ? new_address(target) : 0;

	if (referent != ref->referent)
		ref->referent = referent;
	if (moved != target)
		ref->value += moved - target;
}

/*
 * Whether a reference that a young collection has cleared must stay off its queue for now, as a
 * concurrent cycle has found it unreachable. See concurrent/weak_cycle.h.
 */
static bool is_held_back(uintptr_t ref)
{
	return heap.stage >= STAGE_REVIVES &&
	       (is_white(heap_range(), ref) ||
		(heap.stage == STAGE_REVIVES && is_finalizable(ref)));
}

/* Returns whether the reference, which is alive, stays on the list. */
static bool conclude(const struct reachability *trace, struct pgc_ref *ref)
{
	uintptr_t referent = ref->referent ? trace->survivor(ref->referent) : 0;

	if (referent && ref->kind != REF_FINAL_DUE) {
		update(ref, referent, trace->survivor);
		return true;
	}
	if (!ref->referent && !ref->is_newly_cleared)
		return false;
	if (is_held_back((uintptr_t)ref)) {
		ref->referent = ref->value = 0;
		ref->is_newly_cleared = true;
		return true;
	}
	references_enqueue(ref, referent);
	return false;
}

bool references_keep_due(const struct reachability *trace)
{
	struct closure closure = { .trace = trace };

	for (size_t i = trace->covers_old ? 0 : list->old_count; i < list->count; i++)
		follow_if_due(&closure, ref_at(list->entries[i].object), list->entries[i].object);
	return closure.has_kept;
}

void references_process(const struct reachability *trace)
{
	struct closure closure = { .listener = { wake }, .trace = trace };

	if (trace->covers_old)
		pick_from_old(trace);
	close_over(&closure);
	clear_weak(trace);
	if (trace->reach_inferred)
		trace->reach_inferred(trace->argument);
	close_over(&closure);

	for (size_t i = list->old_count; i < list->count; i++) {
		uintptr_t object = trace->survivor(list->entries[i].object);

		list->entries[i].object = object && conclude(trace, ref_at(object)) ? object : 0;
	}
	weak_list_close_gaps(list);
	references_announce();
}

void references_forward(uintptr_t (*new_address)(uintptr_t object))
{
	list->old_count = 0;
	for (size_t i = 0; i < list->count; i++) {
		struct pgc_ref *ref = ref_at(list->entries[i].object);

		update(ref, new_address(ref->referent), new_address);
		list->entries[i].object = new_address(list->entries[i].object);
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

void reference_hold(uintptr_t object, void (*hold)(uintptr_t object))
{
	uintptr_t named[] = { object, READ_ONCE(ref_at(object)->referent),
			      ref_value_object(ref_at(object)) };

	for (size_t i = 0; i < ARRAY_SIZE(named); i++)
		if (named[i])
			hold(named[i]);
}
