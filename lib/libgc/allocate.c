// SPDX-License-Identifier: MIT
/* GC_malloc and its relatives. */
#include "api/dump.h"
#include "cycle/allocate.h"
#include "inspect/profile.h"
#include "libgc/internal.h"
#include "space/cells/blocks.h"
#include "space/cells/cache.h"
#include "thread/mutator.h"
#include "weak/cell_disclaim.h"
#include "weak/samples.h"

#include <string.h>

/* What is left of a list at a pause becomes old, so lists are short. */
#define LIST_BYTES (4 * KIB)

enum { FINALIZER_ROUNDS = 4, STRESSED_LIST_CELLS = 4 };

static void *give_up(size_t size)
{
	(void)size;
	return NULL;
}

EXPORT GC_oom_func GC_oom_fn = give_up;
GC_word GC_non_gc_bytes;

SETTING(GC_oom_func, oom_fn, GC_oom_fn)
SETTING(GC_word, non_gc_bytes, GC_non_gc_bytes)

/* GC_oom_fn may throw, or jump away. */
void *out_of_memory(size_t size)
{
	warn_client("GC Warning: Out of Memory! Heap size: %lu MiB. Returning NULL!\n",
		    GC_get_heap_size() / MIB);
	errno = ENOMEM;
	return GC_get_oom_fn()(size);
}

struct call {
	unsigned int kind;
	size_t size;
	void **list; /* NULL for one object */
	void *callers_sp; /* for world_leave_frames */
};

static force_inline void *try_call(const struct call *call, struct request *request)
{
	void **cell = cell_cache_take(request->bin, 0) ?: allocate(request);

	if (!call->list)
		return cell;
	/* The list is whole at any pause, so the program can keep even a pointer-free one. */
	if (cell)
		*cell = NULL;
	*call->list = cell;
	if (cell && cell_cache)
		cell_cache_take_list(request->bin,
				     options.stress ? (STRESSED_LIST_CELLS - 1) * call->size :
						      left_of(LIST_BYTES, call->size),
				     cell);
	return cell;
}

static void *make_call(void *argument)
{
	const struct call *call = argument;

	if (unlikely(READ_ONCE(finalizers_are_ready)))
		attend_to_finalizers();
	if (unlikely(cursors_are_hidden())) {
		if (this_mutator.blocking)
			return GC_call_with_gc_active(make_call, argument);
		enter_heap();
	}
	if (unlikely(owes_descriptors))
		relieve_descriptors();
	keep_chains_draining();

	int saved_errno = errno;
	struct request request = { .size = call->size,
				   .cell_size = call->size,
				   .bin = cell_bin_of(call->kind, call->size),
				   .callers_sp = (uintptr_t)call->callers_sp };
	void *result = try_call(call, &request);

	/* What they release takes another collection to free. */
	for (int i = 0; unlikely(!result) && i < FINALIZER_ROUNDS && attend_to_finalizers(); i++) {
		enter_heap();
		result = try_call(call, &request);
	}
	if (unlikely(!result))
		dump_on_oom();
	errno = saved_errno;
	return result;
}

static force_inline void *count_if_permanent(unsigned int kind, void *object)
{
	if (unlikely(cells.kinds[kind].is_permanent) && object)
		__atomic_add_fetch(&GC_non_gc_bytes,
				   cell_page_of((uintptr_t)object)->granules * CELL_GRANULE,
				   __ATOMIC_RELAXED);
	return object;
}

inline void *take_from_next_hole(unsigned int kind, size_t size)
{
	if (unlikely(READ_ONCE(finalizers_are_ready)))
		return NULL;
	return count_if_permanent(kind, cell_cache_take(cell_bin_of(kind, size), 0));
}

void *allocate_exactly(unsigned int kind, size_t size, void *callers_sp)
{
	return count_if_permanent(kind, make_call(&(struct call){ kind, size, NULL, callers_sp }));
}

static size_t with_extra(size_t size)
{
	GC_init();
	return size + (size < SIZE_MAX ? READ_ONCE(extra_bytes) : 0);
}

static no_inline void *allocate_slowly(unsigned int kind, size_t size)
{
	void *object = allocate_exactly(kind, with_extra(size), __builtin_dwarf_cfa());

	return object ? object : out_of_memory(size);
}

/* Most calls have only come to the end of a hole, and the next is close. */
static no_inline void *allocate_from_next_hole(unsigned int kind, size_t size)
{
	void *object = NULL;

	if (likely(size < MAX_SMALL_CELL))
		object = take_from_next_hole(kind, size + READ_ONCE(extra_bytes));
	return likely(object) ? object : allocate_slowly(kind, size);
}

/* Before start-up, and for permanent kinds, every hole is empty. */
static force_inline void *allocate_object(unsigned int kind, size_t size)
{
	void *object = NULL;

	if (likely(size < MAX_SMALL_CELL))
		object = take_inline(kind, size + READ_ONCE(extra_bytes));
	return likely(object) ? object : allocate_from_next_hole(kind, size);
}

void *GC_malloc(size_t size)
{
	return allocate_object(KIND_NORMAL, size);
}

EXPORT void *GC_malloc_atomic(size_t size)
{
	return allocate_object(KIND_ATOMIC, size);
}

void *GC_generic_malloc(size_t size, int kind)
{
	if (unlikely((unsigned int)kind >= OWN_KINDS))
		check_kind(kind);
	return allocate_object(kind, size);
}

EXPORT void *GC_malloc_uncollectable(size_t size)
{
	return allocate_from_next_hole(KIND_UNCOLLECTABLE, size);
}

EXPORT void *GC_malloc_atomic_uncollectable(size_t size)
{
	return allocate_from_next_hole(KIND_ATOMIC_UNCOLLECTABLE, size);
}

/* A large object is found from any of its pages, so the promise of ignore_off_page is not used. */
ALIAS(GC_malloc_ignore_off_page, GC_malloc);
ALIAS(GC_malloc_stubborn, GC_malloc);
ALIAS(GC_malloc_atomic_ignore_off_page, GC_malloc_atomic);
ALIAS(GC_generic_malloc_ignore_off_page, GC_generic_malloc);
ALIAS(GC_generic_or_special_malloc, GC_generic_malloc);
ALIAS(GC_malloc_kind, GC_generic_malloc);
ALIAS(GC_malloc_kind_global, GC_generic_malloc);

EXPORT void *GC_generic_malloc_uncollectable(size_t size, int kind)
{
	GC_init();
	check_kind(kind);
	return cells.kinds[kind].scan == SCAN_NONE ? GC_malloc_atomic_uncollectable(size) :
						     GC_malloc_uncollectable(size);
}

EXPORT void GC_generic_malloc_many(size_t size, int kind, void **list)
{
	if (unlikely((unsigned int)kind >= OWN_KINDS))
		check_kind(kind);
	make_call(&(struct call){ kind, size, list, NULL });
}

EXPORT void *GC_malloc_many(size_t size)
{
	void *list;

	GC_generic_malloc_many(with_extra(size), KIND_NORMAL, &list);
	return list;
}

static void *align_within_object(size_t alignment, size_t size)
{
	char *object = GC_malloc(min_size(size, MAX_CELL) + alignment - 1);

	if (!object)
		return NULL;

	size_t offset = (alignment - (uintptr_t)object % alignment) % alignment;

	GC_register_displacement(offset);
	return object + offset;
}

/* Blocks start at pages, so a cell whose size is a power of two is aligned to that. */
EXPORT void *GC_memalign(size_t alignment, size_t size)
{
	if (alignment <= GRANULE)
		return GC_malloc(size);
	if (!is_power_of_two(alignment) && alignment < OS_PAGE_SIZE)
		return align_within_object(alignment, size);

	size_t cell_size = max_size(with_extra(size), alignment);

	if (cell_size <= MAX_SMALL_CELL)
		cell_size = (size_t)2 << floor_log2(cell_size - 1);

	void *object =
		alignment <= OS_PAGE_SIZE ? allocate_exactly(KIND_NORMAL, cell_size, NULL) : NULL;

	return object ? object : out_of_memory(size);
}

EXPORT int GC_posix_memalign(void **result, size_t alignment, size_t size)
{
	if (!is_power_of_two(alignment) || alignment < sizeof(void *))
		return EINVAL;

	void *object = GC_memalign(alignment, size);

	if (!object)
		return ENOMEM;
	*result = object;
	return 0;
}

char *finish_string(char *copy, const char *text, size_t length)
{
	if (!copy) {
		errno = ENOMEM;
		return NULL;
	}
	memcpy(copy, text, length);
	copy[length] = '\0';
	return copy;
}

EXPORT char *GC_strndup(const char *text, size_t most)
{
	size_t length = strnlen(text, most);

	return finish_string(GC_malloc_atomic(length + 1), text, length);
}

EXPORT char *GC_strdup(const char *text)
{
	return text ? GC_strndup(text, SIZE_MAX) : NULL;
}

static force_inline void free_cell(struct range cell, unsigned int kind)
{
	/* Any other thread does without a cache: once attached, it would have to take signals. */
	if (unlikely(cursors_are_hidden()) && GC_thread_is_registered() && !this_mutator.blocking)
		enter_heap();

	/* A cell that came onto a list twice would be handed out twice. */
	const bool is_free = cell_seems_free(cell.start);

	if (unlikely(cells.kinds[kind].is_permanent) && !is_free)
		__atomic_sub_fetch(&GC_non_gc_bytes, range_size(cell), __ATOMIC_RELAXED);
	samples_remove(cell.start);
	if (unlikely(READ_ONCE(disclaimers[kind].proc)))
		free_disclaimable(cell);
	else if (unlikely(GC_find_leak) && !cells.kinds[kind].is_permanent)
		free_for_leak_check(cell);
	else if (likely(!is_free))
		cell_free(cell);
}

EXPORT void GC_free(void *object)
{
	if (!object)
		return;

	struct range cell = cell_at(object, __func__);

	free_cell(cell, cell_page_of((uintptr_t)object)->kind);
}

/* A large cell takes the pages after it, if they are free. */
static no_inline bool grow_in_place(struct range cell, size_t size)
{
	if (cursors_are_hidden() || !collector->space->resize(cell.start, 0, size))
		return false;
	if (cells.kinds[cell_page_of(cell.start)->kind].is_permanent)
		__atomic_add_fetch(&GC_non_gc_bytes, cell_around(cell.start).end - cell.end,
				   __ATOMIC_RELAXED);
	profile_resize(cell.start);
	return true;
}

EXPORT void *GC_realloc(void *object, size_t size)
{
	if (!object)
		return GC_malloc(size);
	if (!size) {
		GC_free(object);
		return NULL;
	}

	struct range cell = cell_at(object, "GC_realloc");
	size_t old_size = cell.end - (uintptr_t)object;
	unsigned int kind = cell_page_of((uintptr_t)object)->kind;

	if (kind == KIND_TYPED || kind == KIND_TYPED_ARRAY) {
		/* The descriptor at its end would be lost, and scanning every word is as safe. */
		old_size -= (kind == KIND_TYPED ? 1 : 2) * sizeof(GC_word);
		kind = KIND_NORMAL;
	} else if (size <= old_size - extra_bytes && size >= old_size / 2) {
		/* It may grow again in place, and must then find zeros. */
		if (cells.kinds[kind].is_cleared)
			memset((char *)object + size, 0, old_size - size);
		return object;
	} else if (unlikely(old_size > MAX_SMALL_CELL) && size >= old_size &&
		   grow_in_place(cell, (uintptr_t)object - cell.start + min_size(size, MAX_CELL))) {
		return object;
	}

	void *copy = allocate_object(kind, size);

	if (copy) {
		memcpy(copy, object, min_size(size, old_size));
		free_cell(cell, cell_page_of(cell.start)->kind);
	}
	return copy;
}
