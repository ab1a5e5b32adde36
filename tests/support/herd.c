// SPDX-License-Identifier: MIT
#include "support/herd.h"

#include "cycle/relocation.h"
#include "cycle/sizing.h"

#include <stdlib.h>

/* Marks the card, for barrier=software. */
static void put(void *slot, void *value)
{
	pgc_copy_and_mark(slot, &value, 1);
}

static no_inline void add_members(const struct herd *herd, size_t holder_size)
{
	const size_t slots[] = { offsetof(struct holder, target.iov_base),
				 offsetof(struct holder, other) };
	const pgc_type *type = pgc_type_define("holder", holder_size, slots, ARRAY_SIZE(slots));

	for (size_t i = 0; i < herd->count; i++) {
		struct holder *holder = pgc_new(type);
		struct target *target = pgc_new_bytes(sizeof(*target));

		CHECK(holder && target);
		holder->target.iov_len = sizeof(*target);
		holder->futex = target->index = i;
		stamp(holder->stamp, sizeof(holder->stamp), i);
		stamp(target->stamp, sizeof(target->stamp), i);
		put(&holder->target.iov_base, target);
		put(&herd->holders[i], holder);
		put(&herd->targets[i], target);
	}
}

struct herd new_herd(size_t count, size_t holder_size)
{
	struct herd herd = { pgc_new_fixed_pointers(count), pgc_new_fixed_pointers(count),
			     calloc(count, sizeof(uintptr_t)), calloc(count, sizeof(uintptr_t)),
			     count };

	CHECK(herd.holders && herd.targets && herd.holders_were && herd.targets_were);
	add_members(&herd, holder_size);
	/* Promotion puts the targets, which have no pointers, in other regions than the holders. */
	policy.sizes.tenuring_threshold = 0;
	collect_young();
	note_places(&herd);
	return herd;
}

no_inline void check_member(const struct herd *herd, size_t index)
{
	const struct holder *holder = herd->holders[index];
	const struct target *target = holder->target.iov_base;

	CHECK(target == herd->targets[index] && holder->futex == index && target->index == index);
	CHECK(has_stamp(holder->stamp, sizeof(holder->stamp), index));
	CHECK(has_stamp(target->stamp, sizeof(target->stamp), index));
}

void check_herd(const struct herd *herd)
{
	for (size_t i = 0; i < herd->count; i++)
		check_member(herd, i);
}

void note_places(const struct herd *herd)
{
	for (size_t i = 0; i < herd->count; i++) {
		herd->holders_were[i] = (uintptr_t)herd->holders[i];
		herd->targets_were[i] = (uintptr_t)herd->targets[i];
	}
}

bool holder_has_moved(const struct herd *herd, size_t index)
{
	return herd->holders_were[index] != (uintptr_t)herd->holders[index];
}

bool target_has_moved(const struct herd *herd, size_t index)
{
	return herd->targets_were[index] != (uintptr_t)herd->targets[index];
}

size_t count_moved_targets(const struct herd *herd)
{
	size_t count = 0;

	for (size_t i = 0; i < herd->count; i++)
		count += target_has_moved(herd, i);
	return count;
}

bool plan_step(void)
{
	scrub_stack();
	cycle_hold_at(STEP_RELOCATE_START);
	(cycle_step() ? cycle_complete : pgc_collect_concurrently)();
	return cycle_step();
}

void take_step(void)
{
	cycle_hold_at(STEP_RELOCATE);
	scrub_stack();
	cycle_complete();
}
