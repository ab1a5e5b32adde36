// SPDX-License-Identifier: MIT
#include "roots/holds.h"

#include "os/os.h"
#include "os/peek.h"
#include "os/rebind.h"
#include "roots/narrow_values.h"
#include "roots/scan.h"
#include "roots/words.h"

#include <stdlib.h>

static struct tree tree = { .compare = compare_keys };
static bool was_used, has_missed_removal;

struct hold *hold_find(uintptr_t key)
{
	return tree_find(&tree, &(struct hold){ .key = key });
}

static struct hold *add(const struct hold *wanted, const void *first_value)
{
	KEEP_ERRNO;
	struct hold *hold = calloc(1, sizeof(*hold) + wanted->count * sizeof(hold->values[0]));

	if (!hold)
		return NULL;
	*hold = *wanted;
	ranges_lock();
	WRITE_ONCE(was_used, true);
	if (first_value)
		hold->values[0] = (uintptr_t)first_value;
	if (wanted->is_of_frame)
		*(struct hold **)wanted->key = hold;

	struct hold *left_over = tree_remove(&tree, hold);

	tree_add(&tree, hold);
	ranges_unlock();
	free(left_over);
	return hold;
}

/* The copy pins its object, and only then do the bounds count: a pause may move both. */
static size_t copy_word(uintptr_t value, uintptr_t *copies, size_t found, size_t limit)
{
	if (found < limit)
		WRITE_ONCE(copies[found], value);
	return found + may_point_into_heap(value);
}

reads_any_memory size_t copy_heap_words(const struct range *memory, size_t ranges,
					uintptr_t *copies, size_t limit)
{
	size_t found = 0;

	for (size_t i = 0; i < ranges; i++) {
		const struct range words = whole_words(memory[i]), halves = whole_halves(memory[i]);

		for (uintptr_t at = words.start; at < words.end; at += WORD)
			found = copy_word(word_at(at), copies, found, limit);
		for (uintptr_t at = halves.start; heap.is_narrow && at < halves.end;
		     at += HALF_WORD)
			found = copy_word((uintptr_t)half_word_at(at) << NARROW_SHIFT, copies,
					  found, limit);
	}
	return found;
}

bool hold_add(const struct hold *wanted, const struct range *memory, size_t ranges)
{
	if (mutator_is_borrowed())
		return true;

	struct hold sized = *wanted;

	for (struct hold *hold; (hold = add(&sized, NULL));) {
		const size_t found = copy_heap_words(memory, ranges, hold->values, sized.count);

		if (found <= sized.count)
			return true;
		sized.count = 2 * found;
	}
	return false;
}

void hold_value(uintptr_t key, const void *value)
{
	if (!may_point_into_heap((uintptr_t)value))
		return;
	for (unsigned int tries = 0; !add(&(struct hold){ .key = key, .count = 1 }, value);)
		if (!os_wait_for_memory(ENOMEM, &tries))
			fatal("no memory to keep an object that the C library was given");
}

uintptr_t hold_remove(uintptr_t key)
{
	/* Most programs never have one, and need not wait for pauses. */
	if (!READ_ONCE(was_used))
		return 0;
	if (mutator_is_borrowed()) {
		WRITE_ONCE(has_missed_removal, true);
		return 0;
	}
	ranges_lock();

	struct hold *hold = tree_remove(&tree, &(struct hold){ .key = key });
	uintptr_t value = hold && hold->count ? hold->values[0] : 0;

	ranges_unlock();
	free(hold);
	return value;
}

static void scan_hold(void *item, void *visitor)
{
	struct hold *hold = item;
	uintptr_t mapped = min_size(hold->memory.end, align_up(hold->memory.start, OS_PAGE_SIZE));

	/* Then the call that frees it may have slipped past. */
	if (rebind_is_used() || READ_ONCE(has_missed_removal))
		mapped = hold->memory.start;
	/* Its memory goes when a call has its frame at the same place. */
	if (hold->is_abandoned ||
	    (hold->is_of_frame && os_peek_word(hold->key) != (uintptr_t)hold)) {
		hold->is_abandoned = true;
		return;
	}
	scan_words(
		(struct range){ (uintptr_t)hold->values, (uintptr_t)(hold->values + hold->count) },
		visitor);
	scan_words((struct range){ hold->memory.start, mapped }, visitor);
	scan_words_warily((struct range){ mapped, hold->memory.end }, visitor);
	scan_words_warily(hold->unowned, visitor);
}

void scan_holds(struct root_visitor *visitor)
{
	scan_enter(PGC_ROOT_RUNTIME, 0, 0);
	tree_each(&tree, scan_hold, visitor);
}
