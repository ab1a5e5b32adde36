// SPDX-License-Identifier: MIT
#include "roots/hidden/torn_slots.h"

#include "base/options.h"
#include "heap/model.h"
#include "heap/slots.h"
#include "os/array.h"
#include "roots/scan.h"

struct torn_slot {
	uintptr_t address, value;
	enum slot_width width;
};

/* Mapped, because it holds addresses of objects. */
static ARRAY_OF(struct torn_slot) hidden;

int torn_slots_init(void)
{
	return array_reserve(&hidden.items, &hidden.bytes, 1) ?
		       0 :
		       fail(errno, "cannot map room for torn slots: %m");
}

/* The object of which this word is a pointer slot, or 0. */
static uintptr_t holder_of(uintptr_t address, enum slot_width width)
{
	/* The word's first byte is also just past whatever lies before. */
	uintptr_t object = object_model->around(address + 1);

	if (!object || address < object)
		return 0;

	uint64_t header = object_model->header(object);
	uintptr_t end = object + object_model->size(object);

	return !(header & HEADER_AMBIGUOUS) && is_slot_of(object, end, header, address, width) ?
		       object :
		       0;
}

static void hide(uintptr_t address, enum slot_width width, struct root_visitor *visitor)
{
	uintptr_t holder = holder_of(address, width), word = align_down(address, SLOT_WIDE);

	if (!holder)
		return;

	uintptr_t shown = slot_load(address, width), copy = ambiguous_load(word);

	torn_slots_reveal(&copy, slot_range(word, SLOT_WIDE));

	uintptr_t value = slot_load((uintptr_t)&copy + address - word, width);

	if (value == shown) {
		if (!points_into(heap_range(), value) ||
		    object_model->around(address_of(value)) == address_of(value))
			return;
		if (!array_append(hidden, (struct torn_slot){ address, value, width }))
			fatal("no memory for the slots that %zu threads have half written",
			      hidden.count);
		slot_store(address, width, holder);
	}
	/* The value may be a whole pointer after all, to the inside of a cell. */
	scan_values((uintptr_t[]){ holder, value }, 2, visitor);
}

void torn_slots_hide(uintptr_t address, struct root_visitor *visitor)
{
	if (!heap.is_paused || (object_model->traces_any_value && !options.verify) ||
	    !range_contains(heap_range(), address))
		return;
	hide(address, SLOT_WIDE, visitor);
	for (size_t half = 0; heap.is_narrow && half < SLOT_WIDE; half += SLOT_NARROW)
		hide(address + half, SLOT_NARROW, visitor);
}

void torn_slots_reveal(uintptr_t *copy, struct range memory)
{
	for (const struct torn_slot *slot = hidden.items; slot < hidden.items + hidden.count;
	     slot++)
		if (range_contains(memory, slot->address))
			slot_store((uintptr_t)copy + slot->address - memory.start, slot->width,
				   slot->value);
}

void torn_slots_restore(void)
{
	while (hidden.count) {
		const struct torn_slot *slot = &hidden.items[--hidden.count];

		slot_store(slot->address, slot->width, slot->value);
	}
}
