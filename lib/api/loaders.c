// SPDX-License-Identifier: MIT
/* Types, and the loaders that own them. */
#include "api/finalizers.h"
#include "api/objects.h"
#include "api/pressure.h"
#include "base/options.h"
#include "cycle/allocate.h"
#include "cycle/sizing.h"
#include "weak/weak.h"

#include <stdlib.h>

#define METASPACE_SLACK (4 * MIB)

struct pgc_loader default_loader_object = { .loader = &default_loader };

/* Returns NULL through fail(). */
static struct pgc_loader *accept_loader(const char *call, pgc_loader *loader)
{
	if (require_heap(call) || (loader && !is_own_object(call, loader, TYPE_LOADER)))
		return NULL;
	return loader ? loader : &default_loader_object;
}

static bool has_room(size_t bytes, bool is_type)
{
	return (!options.metaspace_max || metaspace_used() + bytes <= options.metaspace_max) &&
	       (!is_type || types_have_room());
}

/* Returns true with the heap lock held, or false through fail(). */
static bool lock_with_room(size_t size, bool is_type)
{
	static struct pressure pressure = { .cause = "Metadata GC Threshold" };
	size_t bytes = metaspace_cost(size);

	if (world_attach())
		return false;
	pressure_note(&pressure, left_of(metaspace_used(), READ_ONCE(default_loader.bytes)),
		      max_size(READ_ONCE(policy.sizes.capacity) / 16, METASPACE_SLACK));
	for (int collections = 0;; collections++) {
		heap_lock();
		if (has_room(bytes, is_type))
			return true;
		heap_unlock();
		if (collections == 2 || (!is_type && bytes > options.metaspace_max))
			break;
		/* An object that waits for its finalizer keeps its loader. */
		finalizers_catch_up();
		if (collections)
			collect_for((struct demand){ SCOPE_FULL,
						     "Metadata GC Clear Soft References",
						     .is_last_resort = true });
		else
			collect_now(SCOPE_FULL, "Metadata GC Threshold");
		finalizers_poll();
	}
	if (has_room(bytes, false))
		fail(ENOMEM, "Metaspace: there are %zu types already", MAX_TYPES - FIRST_FREE_TYPE);
	else
		fail(ENOMEM, "Metaspace: no room for %zu bytes within metaspace-max=%zuk", size,
		     options.metaspace_max / KIB);
	return false;
}

pgc_loader *pgc_loader_new(void (*unload)(void *data), void *data)
{
	pgc_loader *object = new_own_object(__func__, TYPE_LOADER);

	if (!object)
		return NULL;
	if (!(object->loader = malloc(sizeof(*object->loader))))
		return fail_null(ENOMEM, "Metaspace: the system has no memory for a loader");
	*object->loader =
		(struct loader){ .object = (uintptr_t)object, .unload = unload, .data = data };
	heap_lock();

	int result = weak_add_loader(object->loader);

	heap_unlock();
	PGC_KEEP_ALIVE(object);
	if (result)
		free(object->loader);
	return result ? NULL : object;
}

void **pgc_loader_slots(pgc_loader *loader, size_t count)
{
	struct pgc_loader *object = accept_loader(__func__, loader);
	void **slots = object ? pgc_new_fixed_pointers(count) : NULL;
	void **pair = slots ? pgc_new_pointers(2) : NULL;

	if (!pair)
		return NULL;
	HOLD_HEAP_LOCK;
	SET_SLOT(pair[0], slots);
	SET_SLOT(pair[1], object->slots);
	SET_SLOT(object->slots, pair);
	return slots;
}

void *pgc_loader_metadata(pgc_loader *loader, size_t size)
{
	struct pgc_loader *object = accept_loader(__func__, loader);

	if (object && size > MAX_OBJECT_SIZE)
		return fail_null(ENOMEM, "Metaspace: %zu bytes is over the limit of 16 TiB", size);
	if (!object || !lock_with_room(size, false))
		return NULL;

	void *block = metaspace_allocate(object->loader, size, NULL);

	heap_unlock();
	PGC_KEEP_ALIVE(object);
	return block;
}

const pgc_type *define_type(const char *call, enum slot_width width, pgc_loader *loader,
			    const struct pgc_layout *layout)
{
	if (width == SLOT_NARROW && require_narrow(call))
		return NULL;

	struct pgc_loader *object = accept_loader(call, loader);

	if (object && !layout)
		return fail_null(EINVAL, "%s: the layout is NULL", call);

	size_t bytes = object ? type_check(layout, width, object->loader) : 0;

	if (!bytes || !lock_with_room(bytes, true))
		return NULL;

	const pgc_type *type = type_define(layout, width, object->loader, bytes);

	heap_unlock();
	PGC_KEEP_ALIVE(object);
	return type;
}

const pgc_type *pgc_loader_define(pgc_loader *loader, const struct pgc_layout *layout)
{
	return define_type(__func__, SLOT_WIDE, loader, layout);
}

const pgc_type *pgc_narrow_loader_define(pgc_loader *loader, const struct pgc_layout *layout)
{
	return define_type("pgc_loader_define", SLOT_NARROW, loader, layout);
}

static const pgc_type *define_struct(enum slot_width width, const char *name, size_t size,
				     const size_t *offsets, size_t count)
{
	return define_type("pgc_type_define", width, NULL,
			   &(struct pgc_layout){ name, size, offsets, count, false, NULL, NULL });
}

const pgc_type *pgc_type_define(const char *name, size_t size, const size_t *pointer_offsets,
				size_t pointer_count)
{
	return define_struct(SLOT_WIDE, name, size, pointer_offsets, pointer_count);
}

const pgc_type *pgc_narrow_type_define(const char *name, size_t size, const size_t *pointer_offsets,
				       size_t pointer_count)
{
	return define_struct(SLOT_NARROW, name, size, pointer_offsets, pointer_count);
}

static const pgc_type *define_flexible(enum slot_width width, const char *name, size_t tail_offset,
				       const size_t *offsets, size_t count, const pgc_type *element)
{
	return define_type(
		"pgc_type_define_flexible", width, NULL,
		&(struct pgc_layout){ name, tail_offset, offsets, count, true, element, NULL });
}

const pgc_type *pgc_type_define_flexible(const char *name, size_t tail_offset,
					 const size_t *pointer_offsets, size_t pointer_count,
					 const pgc_type *element)
{
	return define_flexible(SLOT_WIDE, name, tail_offset, pointer_offsets, pointer_count,
			       element);
}

const pgc_type *pgc_narrow_type_define_flexible(const char *name, size_t tail_offset,
						const size_t *pointer_offsets, size_t pointer_count,
						const pgc_type *element)
{
	return define_flexible(SLOT_NARROW, name, tail_offset, pointer_offsets, pointer_count,
			       element);
}

const pgc_type *pgc_type_of(const void *object)
{
	uintptr_t address = (uintptr_t)object;

	if (!range_contains(heap_range(), address - HEADER_SIZE) ||
	    address % bit_mask(heap.granule_shift))
		return fail_null(EINVAL, "%s: %p is not an object", __func__, object);

	size_t index = header_type_index(object_model->header(address));

	return index < FIRST_FREE_TYPE ? NULL : type_table[index];
}

const char *pgc_type_name(const pgc_type *type)
{
	return is_type(__func__, type) ? type->name : NULL;
}

pgc_loader *pgc_type_loader(const pgc_type *type)
{
	return is_type(__func__, type) ? (pgc_loader *)type->loader->object : NULL;
}
