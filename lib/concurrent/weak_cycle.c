// SPDX-License-Identifier: MIT
#include "concurrent/weak_cycle.h"
#include "concurrent/marker.h"
#include "heap/cards.h"
#include "os/array.h"
#include "thread/background.h"
#include "thread/world.h"

enum { EXAMINED_AT_ONCE = 256, PATIENT_ROUNDS = 8 };

struct waiters weak_cycle_waiters;

static struct {
	uint64_t soft_cutoff;
	size_t examined; /* the old entries below this index */

	struct spinlock lock; /* for workers that wake entries */
	uint32_t suspects; /* a chain of finalizers whose objects were white when examined */

	bool has_cleared_young;
	size_t uncleared; /* the old entries below this index */
	size_t *pages_left, last_page;
} progress;

/* The white referents of soft references that were read only after the cycle began. */
static ARRAY_OF(uintptr_t) reread;

static struct weak_list *const list = &references_list;
static struct waiters *const waiters = &weak_cycle_waiters;

void weak_cycle_begin(void)
{
	progress = (typeof(progress)){ .soft_cutoff = references_soft_cutoff };
	reread.count = 0;
	WRITE_ONCE(heap.stage, STAGE_TRACES);
}

static bool wait_for(size_t index, uintptr_t object)
{
	if (!waiters->buckets) {
		waiters->bucket_bits = waiters_bucket_bits(list->old_count);
		waiters->buckets = os_map(sizeof(*waiters->buckets) << waiters->bucket_bits);
	}
	if (waiters->buckets)
		waiters_add(waiters, index, object);
	return waiters->buckets;
}

void weak_cycle_wake(uintptr_t object)
{
	/* No entry begins to wait while workers run. */
	if (!READ_ONCE(*waiters_bucket(waiters, object)))
		return;
	spin_lock(&progress.lock);
	waiters_wake(waiters, object);
	spin_unlock(&progress.lock);
}

void weak_cycle_end_waits(void)
{
	os_unmap(waiters->buckets, sizeof(*waiters->buckets) << waiters->bucket_bits);
	*waiters = (struct waiters){ 0 };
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
			 ref->kind == REF_SOFT &&
				 READ_ONCE(ref->last_read) >= progress.soft_cutoff :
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
		chain_push(&progress.suspects, index);
}

static bool examine_next(void)
{
	if (waiters->ready)
		examine(chain_pop(&waiters->ready));
	else if (progress.examined < list->old_count)
		examine(progress.examined++);
	else if (progress.suspects && heap.stage == STAGE_REVIVES)
		examine(chain_pop(&progress.suspects));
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

	while (reread.count)
		has_shaded |= marker_shade(reread.items[--reread.count]);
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

/* Whether marking has ended without this referent. Whoever made a reference since then held it. */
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

	*progress.pages_left = left_of(*progress.pages_left, page != progress.last_page);
	progress.last_page = page;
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

static void remove_old(struct weak_list *from, size_t index)
{
	conclude(from->entries[index].object);
	weak_list_remove_old(from, index);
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
	progress.uncleared = list->old_count;
	progress.has_cleared_young = true;
	cards_stop(&cycle_cards);
	background_unlock_heap();
	weak_cycle_end_waits();
	return true;
}

bool weak_cycle_clear(size_t *pages_left)
{
	progress.pages_left = pages_left;

	bool is_done =
		(progress.has_cleared_young || clear_young()) &&
		weak_list_prune(list, &progress.uncleared, leaves_list, remove_old, pages_left);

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
 * The referent is loaded first, and held to the end. If that was before marking ended, the pause
 * found it in a register. If it was after, the bitmaps tell, unless the cycle has moved on and
 * wiped them: it has then cleared the reference first, or begun a new stage, and the last test sees
 * that.
 */
uintptr_t weak_cycle_referent(const struct pgc_ref *ref)
{
	for (;;) {
		uintptr_t referent = load_acquire(ref->referent);
		uint64_t ended = load_acquire(heap.markings_ended);
		enum mark_stage stage = load_acquire(heap.stage);
		bool is_open = stage == STAGE_REVIVES && outlasts_finalizers(ref);
		bool is_lost = referent && (stage == STAGE_REVIVES || stage == STAGE_CLEARS) &&
			       is_condemned(ref, referent, is_open || !outlasts_finalizers(ref));

		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (load_acquire(heap.stage) != stage ||
		    load_acquire(heap.markings_ended) != ended ||
		    READ_ONCE(ref->referent) != referent)
			continue;
		if (!(is_lost && is_open))
			return is_lost ? 0 : referent;
		help_to_revive();
	}
}

/*
 * The pass may have seen the old time, and does not come back. The caller holds the referent
 * meanwhile, so it makes no difference if marking ends before the lock is had.
 */
void weak_cycle_note_read(struct pgc_ref *ref, uintptr_t referent)
{
	uint64_t now = references_now(), before = READ_ONCE(ref->last_read);

	if (before == now)
		return;
	WRITE_ONCE(ref->last_read, now);
	/* Only a pause begins the stage, so only the compiler must keep the order. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (load_acquire(heap.stage) != STAGE_TRACES || before >= progress.soft_cutoff ||
	    now < progress.soft_cutoff || !is_white(heap_range(), referent))
		return;
	heap_lock();
	if (heap.stage == STAGE_TRACES)
		(void)array_append(reread, referent);
	heap_unlock();
}
