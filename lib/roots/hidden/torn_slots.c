// SPDX-License-Identifier: MIT
#include "roots/hidden/torn_slots.h"

#include "base/options.h"
#include "heap/model.h"
#include "heap/slots.h"
#include "os/os.h"
#include "roots/scan.h"

#include <errno.h>

struct torn_slot {
	uintptr_t address, value;
};

/* Mapped, because it holds addresses of objects. */
static struct torn_slot *hidden;
static size_t count, capacity;

int torn_slots_init(void)
{
	capacity = capacity ?: OS_PAGE_SIZE / sizeof(*hidden);
	hidden = hidden ?: os_map(capacity * sizeof(*hidden));
	return hidden ? 0 : fail(errno, "cannot map room for torn slots: %m");
}

static void note_slot(uintptr_t slot, void *found)
{
	(void)slot;
	*(bool *)found = true;
}

/* The object of which this word is a pointer slot, or 0. */
static uintptr_t holder_of(uintptr_t address)
{
	/* The word's first byte is also just past whatever lies before. */
	uintptr_t object = object_model->around(address + 1);

	if (!object || address < object)
		return 0;

	uint64_t header = object_model->header(object);
	bool is_slot = false;

	if (!(header & HEADER_AMBIGUOUS))
		each_slot_in(object, object + object_model->size(object), header,
			     (struct range){ address, address + sizeof(void *) }, note_slot,
			     &is_slot);
	return is_slot ? object : 0;
}

static void add(uintptr_t address, uintptr_t value)
{
	if (count == capacity) {
		hidden = os_remap(hidden, count * sizeof(*hidden), 2 * count * sizeof(*hidden));
		if (!hidden)
			fatal("no memory for the slots that %zu threads have half written", count);
		capacity *= 2;
	}
	hidden[count++] = (struct torn_slot){ address, value };
}

void torn_slots_hide(uintptr_t address, struct root_visitor *visitor)
{
	/* The marker of cells takes any value. */
	if ((object_model == &cell_model && !options.verify) || !heap.is_paused ||
	    !range_contains(heap_range(), address))
		return;

	uintptr_t holder = holder_of(address), value = holder ? *heap_word(address) : 0;
	const uintptr_t shown = value;

	torn_slots_reveal(&value, (struct range){ address, address + sizeof(value) });
	if (value == shown) {
		if (!points_into(heap_range(), value) ||
		    object_model->around(address_of(value)) == address_of(value))
			return;
		add(address, value);
		*heap_word(address) = holder;
	}
	/* The value may be a whole pointer after all, to the inside of a cell. */
	scan_values((uintptr_t[]){ holder, value }, 2, visitor);
}

void torn_slots_reveal(uintptr_t *copy, struct range memory)
{
	for (size_t i = 0; i < count; i++)
		if (range_contains(memory, hidden[i].address))
			copy[(hidden[i].address - memory.start) / sizeof(*copy)] = hidden[i].value;
}

void torn_slots_restore(void)
{
	for (; count; count--)
		*heap_word(hidden[count - 1].address) = hidden[count - 1].value;
}
