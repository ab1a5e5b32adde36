// SPDX-License-Identifier: MIT
#include "concurrent/weak_cycle.h"
#include "heap/cards.h"
#include "thread/background.h"
#include "thread/world.h"
#include "concurrent/marker.h"
#include "weak/references.h"
#include "weak/weak.h"

enum { MIN_BUCKET_BITS = 12, EXAMINED_AT_ONCE = 256, PATIENT_ROUNDS = 8 };

size_t weak_cycle_waiting;

/* Lists of old entries are linked through their notes, by indexes plus 1. */
static struct {
	uint64_t soft_cutoff;
	size_t examined; /* the old entries below this index */

	struct spinlock lock; /* for workers that wake entries */
	uint32_t *buckets; /* of those that wait, by the hash of their object */
	unsigned int bucket_bits;
	uint32_t ready;
	uint32_t suspects; /* finalizers whose objects were white when they were examined */

	bool has_cleared_young;
	size_t uncleared; /* the old entries below this index */
	size_t *pages_left, last_page;
} verdict;

/* The white referents of soft references that were read only after the cycle began. */
static struct weak_list reread;

static struct weak_list *const list = &references_list;

void weak_cycle_begin(void)
{
	verdict = (typeof(verdict)){ .soft_cutoff = references_soft_cutoff() };
	reread.count = 0;
	WRITE_ONCE(heap.stage, STAGE_TRACES);
}

static void push(uint32_t *head, size_t index)
{
	list->entries[index].note = *head;
	WRITE_ONCE(*head, index + 1);
}

static size_t pop(uint32_t *head)
{
	size_t index = *head - 1;

	WRITE_ONCE(*head, list->entries[index].note);
	return index;
}

static bool wait_for(size_t index, uintptr_t object)
{
	if (!verdict.buckets) {
		verdict.bucket_bits = max_size(floor_log2(list->old_count) + 1, MIN_BUCKET_BITS);
		verdict.buckets = os_map(sizeof(*verdict.buckets) << verdict.bucket_bits);
		if (!verdict.buckets)
			return false;
	}
	push(&verdict.buckets[weak_list_hash(object, verdict.bucket_bits)], index);
	weak_cycle_waiting++;
	return true;
}

void weak_cycle_wake(uintptr_t object)
{
	uint32_t *bucket = &verdict.buckets[weak_list_hash(object, verdict.bucket_bits)];

	/* No entry begins to wait while workers run. */
	if (!READ_ONCE(*bucket))
		return;
	spin_lock(&verdict.lock);
	while (*bucket) {
		push(&verdict.ready, pop(bucket));
		WRITE_ONCE(weak_cycle_waiting, weak_cycle_waiting - 1);
	}
	spin_unlock(&verdict.lock);
}

static void drop_buckets(void)
{
	os_unmap(verdict.buckets, sizeof(*verdict.buckets) << verdict.bucket_bits);
	verdict.buckets = NULL;
	weak_cycle_waiting = 0;
}

void weak_cycle_abandon(void)
{
	drop_buckets();
}

/* A white object that a reference would keep, and a white one that must be reached first, or 0. */
struct claim {
	uintptr_t kept, awaited;
};

static struct claim claim_of(uintptr_t object)
{
	const struct pgc_ref *ref = ref_at(object);
	uintptr_t referent = READ_ONCE(ref->referent), kept = 0;

	if (ref->kind == REF_EPHEMERON && referent)
		kept = ref_value_object(ref);
	else if (heap.stage == STAGE_TRACES ?
			 ref->kind == REF_SOFT && READ_ONCE(ref->last_read) >= verdict.soft_cutoff :
			 ref->kind == REF_FINAL)
		kept = referent;
	if (!is_white(heap_range(), kept))
		return (struct claim){ 0 };
	if (is_white(heap_range(), object))
		return (struct claim){ kept, object };
	return (struct claim){
		kept, ref->kind == REF_EPHEMERON && is_white(heap_range(), referent) ? referent : 0
	};
}

static void examine(size_t index)
{
	const struct pgc_ref *ref = ref_at(list->entries[index].object);
	struct claim claim = claim_of(list->entries[index].object);

	/* Without memory to wait in, it keeps its object through this cycle. */
	if (claim.kept && !(claim.awaited && wait_for(index, claim.awaited)))
		marker_shade(claim.kept);
	else if (heap.stage == STAGE_TRACES && ref->kind == REF_FINAL &&
		 is_white(heap_range(), READ_ONCE(ref->referent)))
		push(&verdict.suspects, index);
}

static bool examine_next(void)
{
	if (verdict.ready)
		examine(pop(&verdict.ready));
	else if (verdict.examined < list->old_count)
		examine(verdict.examined++);
	else if (verdict.suspects && heap.stage == STAGE_REVIVES)
		examine(pop(&verdict.suspects));
	else
		return false;
	return true;
}

static bool trace_from_old(void)
{
	for (;;) {
		size_t count = 0;

		while (count < EXAMINED_AT_ONCE && examine_next())
			count++;
		if (!count)
			return true;
		if (!(count == EXAMINED_AT_ONCE ? marker_trace() : marker_trace_alone()) ||
		    marker_should_yield())
			return false;
	}
}

/*
 * Under the heap lock. Young entries change their indexes and cannot wait, so they take rounds.
 * Without patience each keeps its object, which ends a long chain at the price of some garbage.
 */
static bool shade_from_young(bool is_patient)
{
	bool has_shaded = false;

	for (; reread.count; reread.count--)
		has_shaded |= marker_shade(reread.entries[reread.count - 1].object);
	for (size_t i = list->old_count; i < list->count; i++) {
		struct claim claim = claim_of(list->entries[i].object);

		if (!claim.awaited || !is_patient)
			has_shaded |= marker_shade(claim.kept);
	}
	return has_shaded;
}

bool weak_cycle_trace(void)
{
	for (unsigned int round = 0;; round++) {
		if (!marker_trace() || !trace_from_old())
			return false;
		/* The young part will have changed by the time of the pause. */
		if (heap.stage == STAGE_TRACES && !heap.is_paused)
			return true;
		if (!background_lock_heap())
			return false;

		bool has_shaded = shade_from_young(round < PATIENT_ROUNDS);

		background_unlock_heap();
		if (!has_shaded)
			return true;
	}
}

void weak_cycle_end_marking(void)
{
	/* Or a young collection could find a large one dead, and run its finalizer too early. */
	for (size_t i = list->old_count; i < list->count; i++) {
		uintptr_t referent = ref_at(list->entries[i].object)->referent;

		if (is_white(heap_range(), referent) || is_finalizable(referent))
			region_of(referent)->is_reclaim_candidate = false;
	}
	WRITE_ONCE(heap.markings_ended, heap.markings_ended + 1);
	WRITE_ONCE(heap.stage, STAGE_REVIVES);
}

bool weak_cycle_revive(void)
{
	if (heap.stage != STAGE_REVIVES)
		return true;
	if (!weak_cycle_trace())
		return false;
	marker_set_finalizable(false);
	/* Release: a getter that sees this sees every mark. */
	store_release(heap.stage, STAGE_CLEARS);
	return true;
}

/* Whether the verdict takes this referent. A reference made since was made by one who held it. */
static bool is_condemned(const struct pgc_ref *ref, uintptr_t referent, bool even_if_finalizable)
{
	if (ref->made_after == READ_ONCE(heap.markings_ended))
		return false;
	if (is_white(heap_range(), referent))
		return true;
	/* Pairs with the release in the marker's take_white. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return even_if_finalizable && is_finalizable(referent);
}

static bool outlasts_finalizers(const struct pgc_ref *ref)
{
	return ref->kind == REF_EPHEMERON || ref->kind == REF_PHANTOM;
}

static bool leaves_list(uintptr_t object)
{
	if (is_white(heap_range(), object))
		return true;

	const struct pgc_ref *ref = ref_at(object);
	uintptr_t referent = READ_ONCE(ref->referent);

	return !referent || is_condemned(ref, referent, !outlasts_finalizers(ref));
}

/* Under the heap lock, which pgc_queue_take needs too: to it, this is one step. */
static void conclude(uintptr_t object)
{
	struct pgc_ref *ref = ref_at(object);

	if (is_white(heap_range(), object) || !(READ_ONCE(ref->referent) || ref->is_newly_cleared))
		return;

	size_t page = (object - heap.base) / OS_PAGE_SIZE;

	*verdict.pages_left = left_of(*verdict.pages_left, page != verdict.last_page);
	verdict.last_page = page;
	barrier_excuse(heap.barrier, object, object + sizeof(*ref));

	/* If pgc_ref_clear comes first, the reference stays off its queue. */
	uintptr_t referent = __atomic_exchange_n(&ref->referent, 0, __ATOMIC_SEQ_CST);

	if (ref->kind == REF_FINAL) {
		ASSERT(is_finalizable(referent));
		WRITE_ONCE(ref->kind, REF_FINAL_DUE);
	}
	if (referent || ref->is_newly_cleared)
		references_enqueue(ref, referent);
}

static void remove_old(size_t index)
{
	conclude(list->entries[index].object);
	weak_list_remove_old(list, index);
}

/* The young part comes first, so that whatever enters the old part later has been dealt with. */
static bool clear_young(void)
{
	if (!background_lock_heap())
		return false;
	for (size_t i = list->old_count; i < list->count; i++)
		if (leaves_list(list->entries[i].object)) {
			conclude(list->entries[i].object);
			list->entries[i].object = 0;
		}
	weak_list_close_gaps(list);
	verdict.uncleared = list->old_count;
	verdict.has_cleared_young = true;
	cards_stop_recording();
	background_unlock_heap();
	drop_buckets();
	return true;
}

static bool has_dirtied_enough(void)
{
	return !*verdict.pages_left;
}

bool weak_cycle_clear(size_t *pages_left)
{
	verdict.pages_left = pages_left;

	bool is_done =
		(verdict.has_cleared_young || clear_young()) &&
		weak_prune(list, &verdict.uncleared, leaves_list, remove_old, has_dirtied_enough);

	references_announce();
	return is_done;
}

/* Any thread may do it: this one needs the result, and the cycle's own may lack a CPU. */
static void help_to_revive(void)
{
	background_enter();
	weak_cycle_revive();
	background_leave();
}

/*
 * The referent is loaded first, and held to the end. If that was before the verdict, the pause
 * found it in a register. If it was after, the bitmaps tell, unless the cycle has moved on and
 * wiped them: it has then cleared the reference first, or begun a new stage, and the last test sees
 * that.
 */
uintptr_t weak_cycle_referent(const struct pgc_ref *ref)
{
	for (;;) {
		uintptr_t referent = load_acquire(ref->referent);
		uint64_t verdicts = load_acquire(heap.markings_ended);
		enum mark_stage stage = load_acquire(heap.stage);
		bool is_open = stage == STAGE_REVIVES && outlasts_finalizers(ref);
		bool is_lost = referent && (stage == STAGE_REVIVES || stage == STAGE_CLEARS) &&
			       is_condemned(ref, referent, is_open || !outlasts_finalizers(ref));

		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (load_acquire(heap.stage) != stage ||
		    load_acquire(heap.markings_ended) != verdicts ||
		    READ_ONCE(ref->referent) != referent)
			continue;
		if (!(is_lost && is_open))
			return is_lost ? 0 : referent;
		help_to_revive();
	}
}

/*
 * The pass may have seen the old time, and does not come back. The caller holds the referent
 * meanwhile, so it makes no difference if the verdict falls before the lock is had.
 */
void weak_cycle_note_read(struct pgc_ref *ref, uintptr_t referent)
{
	uint64_t now = references_now(), before = READ_ONCE(ref->last_read);

	if (before == now)
		return;
	WRITE_ONCE(ref->last_read, now);
	/* Only a pause begins the stage, so only the compiler must keep the order. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (load_acquire(heap.stage) != STAGE_TRACES || before >= verdict.soft_cutoff ||
	    now < verdict.soft_cutoff || !is_white(heap_range(), referent))
		return;
	heap_lock();
	if (heap.stage == STAGE_TRACES && (!weak_list_is_full(&reread) || !weak_list_grow(&reread)))
		weak_list_add(&reread, referent, 0);
	heap_unlock();
}
