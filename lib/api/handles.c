// SPDX-License-Identifier: MIT
/* A handle is a slot of a fixed array, so every collector updates it like any other. */
#include "api/objects.h"
#include "heap/slots.h"

enum { CHUNK_SLOTS = 511 };

/* Free handles are linked by addresses that are tagged as integers, in a way that none uses. */
#define FREE_TAG (UINT64_C(0x7ff5) << 48 | 1)

void **handle_chunks;
static void **first_free;

static void add_free(void **slot)
{
	slot_store((uintptr_t)slot, SLOT_WIDE, (uintptr_t)first_free | FREE_TAG);
	first_free = slot;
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
	for (size_t i = CHUNK_SLOTS - 1; i; i--)
		add_free(&chunk[i]);
	return true;
}

pgc_handle *pgc_handle_new(void *object)
{
	if (attach_to_heap(__func__))
		return NULL;

	void **slot = NULL;

	heap_lock();
	if ((first_free || add_chunk()) && !check_slot_value(__func__, object)) {
		slot = first_free;
		first_free = (void **)(slot_load((uintptr_t)slot, SLOT_WIDE) - FREE_TAG);
		SET_SLOT(*slot, object);
	}
	heap_unlock();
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

void pgc_handle_free(pgc_handle *handle)
{
	if (!handle)
		return;
	HOLD_HEAP_LOCK;
	if (is_handle(__func__, handle))
		add_free((void **)handle);
}
