// SPDX-License-Identifier: MIT
/*
 * A handle is a slot of a fixed array, so every collector updates it like any other. An attached
 * thread has a few free ones of its own, and stores to them as the program does to any slot. So it
 * needs the heap lock only to trade a batch with the others.
 */
#include "api/objects.h"
#include "heap/slots.h"
#include "thread/mutator.h"

enum { CHUNK_SLOTS = 511, BATCH = 64 };

/* Free handles are linked by addresses that are tagged as integers, in a way that none uses. */
#define FREE_TAG (UINT64_C(0x7ff5) << 48 | 1)

struct free_handles {
	void **first;
	size_t count;
};

void **handle_chunks;
static struct free_handles shared; /* under the heap lock */
/* Empty while the thread is detached. The child of a fork loses those of the other threads. */
static __thread struct free_handles own;

static void push(struct free_handles *list, void **slot)
{
	slot_store((uintptr_t)slot, SLOT_WIDE, (uintptr_t)list->first | FREE_TAG);
	list->first = slot;
	list->count++;
}

static void **pop(struct free_handles *list)
{
	void **slot = list->first;

	list->first = (void **)(slot_load((uintptr_t)slot, SLOT_WIDE) - FREE_TAG);
	list->count--;
	return slot;
}

static void move(struct free_handles *to, struct free_handles *from, size_t most)
{
	for (; most && from->count; most--)
		push(to, pop(from));
}

static void share_all(void)
{
	move(&shared, &own, SIZE_MAX);
}

/* Under the heap lock, which it lets go of meanwhile. */
static bool add_chunk(void)
{
	heap_unlock();

	void **chunk = pgc_new_fixed_pointers(CHUNK_SLOTS);

	heap_lock();
	if (!chunk)
		return false;
	SET_SLOT(chunk[0], handle_chunks);
	handle_chunks = chunk;
	for (size_t i = 1; i < CHUNK_SLOTS; i++)
		push(&shared, &chunk[i]);
	return true;
}

static no_inline bool take_batch(void)
{
	HOLD_HEAP_LOCK;
	mutator_hooks.return_handles = share_all;
	if (!shared.count && !add_chunk())
		return false;
	move(&own, &shared, BATCH);
	return true;
}

pgc_handle *pgc_handle_new(void *object)
{
	if (attach_to_heap(__func__) ||
	    (object && check_unlocked(check_slot_value, __func__, object)) ||
	    (!own.count && !take_batch()))
		return NULL;

	void **slot = pop(&own);

	SET_SLOT(*slot, object);
	return (pgc_handle *)slot;
}

static bool is_handle(const char *call, const pgc_handle *handle)
{
	uintptr_t address = (uintptr_t)handle;

	if (!range_contains(heap_range(), address) || address % sizeof(void *) ||
	    !(region_of(address)->holds & HOLDS_FIXED))
		return !fail(EINVAL, "%s: %p is not a handle", call, (void *)handle);
	if ((ambiguous_load(address) & (~ADDRESS_MASK | 7)) == FREE_TAG)
		return !fail(EINVAL, "%s: handle %p has been freed", call, (void *)handle);
	return true;
}

void *pgc_handle_get(const pgc_handle *handle)
{
	return is_handle(__func__, handle) ? (void *)slot_load((uintptr_t)handle, SLOT_WIDE) : NULL;
}

void pgc_handle_set(pgc_handle *handle, void *object)
{
	HOLD_HEAP_LOCK;
	if (is_handle(__func__, handle) && !check_slot_value(__func__, object))
		SET_SLOT(*(void **)handle, object);
}

/* A thread that is detached or parked runs during pauses, and only the lock keeps those away. */
static bool may_store_without_lock(void)
{
	return READ_ONCE(this_mutator.state) != MUTATOR_DETACHED && !this_mutator.blocking;
}

void pgc_handle_free(pgc_handle *handle)
{
	if (!handle)
		return;
	if (may_store_without_lock() && own.count < 2 * BATCH) {
		if (is_handle(__func__, handle))
			push(&own, (void **)handle);
		return;
	}
	HOLD_HEAP_LOCK;
	if (is_handle(__func__, handle))
		push(&shared, (void **)handle);
	move(&shared, &own, BATCH);
}
